//! Links the unwinder into the executable. Loading it as `libgcc_s.so` is a twentieth of a small program's report.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") && has_static_unwinder() {
        println!("cargo::rustc-link-arg-bins=-Wl,--whole-archive,-l:libgcc_eh.a,--no-whole-archive");
    }
}

fn has_static_unwinder() -> bool {
    let linker = std::env::var("RUSTC_LINKER").unwrap_or("cc".into());
    let found = std::process::Command::new(linker).arg("-print-file-name=libgcc_eh.a").output();
    found.is_ok_and(|found| found.stdout.starts_with(b"/"))
}
