//! Random profiles and options, given to both gmonr and the installed gprof.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::gmon::Gmon;
use crate::support::{Folder, elf, gprof, have};

const FLAGS: [&str; 22] = [
    "-p",
    "-q",
    "-P",
    "-Q",
    "-B",
    "-z",
    "-a",
    "-D",
    "-T",
    "-L",
    "-C",
    "-A",
    "-x",
    "-l",
    "-i",
    "-c",
    "-w 55",
    "-t 2",
    "-m 3",
    "--inline",
    "--no-demangle",
    "gmon.out",
];
const WITH_SYMSPEC: [&str; 14] =
    ["-p", "-P", "-q", "-Q", "-n", "-N", "-e ", "-E ", "-f ", "-F ", "-C", "-Z", "-A", "-J"];

/// `GMONR_SEEDS` asks for a longer search.
fn compare(case: &str, options: impl Fn(&mut StdRng, &[String]) -> String) {
    if !have(&[&gprof()]) {
        return;
    }
    let folder = Folder::with(case);
    let mut symspecs: Vec<_> = elf::functions(&folder.read("exe")).into_iter().map(|(name, _)| name).collect();
    symspecs.extend(["cycles.c", "cycles.c:ping", "cycles.c:15", "27", "nothing", "none.c"].map(String::from));
    for seed in 0..std::env::var("GMONR_SEEDS").map_or(150, |seeds| seeds.parse().unwrap()) {
        let mut random = StdRng::seed_from_u64(seed);
        folder.write("gmon.out", Gmon::random(case, &mut random).bytes());
        println!("seed {seed}");
        folder.assert_same_as_gprof(&format!("exe gmon.out {}", options(&mut random, &symspecs)));
    }
}

#[test]
fn random_profiles_of_c() {
    compare("cycles", |_, _| String::new());
}

#[test]
fn random_profiles_of_cpp() {
    compare("cpp", |_, _| String::new());
}

#[test]
fn random_options_and_symspecs() {
    compare("cycles", |random, symspecs| {
        let option = |_| {
            let [first, second] = [(); 2].map(|()| symspecs.choose(random).unwrap());
            match random.random_range(0..10) {
                0..5 => FLAGS.choose(random).unwrap().to_string(),
                5..9 => format!("{}{first}", WITH_SYMSPEC.choose(random).unwrap()),
                _ => format!("{}{first}/{second}", ["-k ", "-q", "-Q"].choose(random).unwrap()),
            }
        };
        (0..4).map(option).collect::<Vec<_>>().join(" ")
    });
}
