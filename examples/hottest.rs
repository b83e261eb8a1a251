//! Prints a program's five hottest functions: `cargo run --example hottest -- EXE GMON...`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let (executable, profiles) = paths.split_first().ok_or("usage: hottest EXE GMON...")?;
    let profile = gmonr::Profile::open(executable, profiles)?;
    for function in profile.functions.iter().take(5) {
        println!("{:5.1}%  {}", function.percent, function.name);
    }
    for note in &profile.notes {
        eprintln!("{} {}", note.message, note.hint);
    }
    Ok(())
}
