//! An OpenMP region's time belongs to the function that holds it, and to that function's callers.

use bstr::ByteSlice;

use crate::support::{Folder, assert_close, have, named, number, rows};

/// Every function that starts with `step_` must have time, and together they have all that `main` has.
fn assert_steps_hold_the_time(compile: &str, steps: usize) {
    let folder = Folder::with("openmp");
    folder.shell(&format!("{compile} -pg -fopenmp -o exe && ./exe")).bytes();
    let top = folder.json("top exe");
    let lows: Vec<_> = (1..=steps)
        .map(|step| number(&named(&top["rows"], &format!("step_{step}"))["inclusive_low_seconds"]))
        .collect();
    assert!(lows.iter().all(|&low| low > 0.0), "{compile}: {lows:?}");
    assert_close(lows.iter().sum(), number(&top["total_seconds"]), 0.021);
}

#[test]
fn in_cpp_from_gcc() {
    if !have(&["g++"]) {
        return;
    }
    for flags in ["-O0 -g", "-O2", "-O2 -g -fno-pie -no-pie"] {
        assert_steps_hold_the_time(&format!("g++ {flags} programs/regions.cpp"), 4);
    }
}

#[test]
fn in_cpp_from_clang() {
    if have(&["clang++"]) {
        assert_steps_hold_the_time("clang++ -O2 -g programs/regions.cpp", 4);
    }
}

#[test]
fn in_fortran() {
    if have(&["gfortran"]) {
        assert_steps_hold_the_time("gfortran -O1 -fno-inline -g programs/regions.f90", 1);
    }
}

#[test]
fn in_c_by_its_code_or_else_by_its_name() {
    let folder = Folder::with("openmp");
    // With another opcode in place of `lea`, the code cannot be read, as on other machines.
    for exe in [folder.read("exe"), folder.read("exe").replace(b"\x48\x8d", b"\x48\x8b")] {
        let tree = folder.write("exe", exe).json("top exe --tree");
        let path: Vec<_> = rows(&tree["rows"]).iter().map(|row| row["name"].as_str().unwrap()).collect();
        assert_eq!(path, ["main", "stir"]);
        assert_eq!(tree["rows"][0]["inclusive_low_seconds"], tree["total_seconds"]);
    }
}
