//! Compiles the library that `gmonr run` preloads, on the targets that it is written for. gmonr embeds it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGETS: [&str; 2] = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"];

fn main() {
    println!("cargo::rerun-if-changed=src/record/runtime");
    println!("cargo::rerun-if-changed=src/record/layout.rs");
    println!("cargo::rerun-if-changed=src/support/fingerprint.rs");
    println!("cargo::rerun-if-changed=src/record/stack_hash.rs");
    println!("cargo::rerun-if-changed=src/arch/runtime");
    println!("cargo::rerun-if-changed=src/arch/translation/layout.rs");
    println!("cargo::rerun-if-changed=src/record/sources/counts/protocol.rs");
    println!("cargo::rustc-check-cfg=cfg(has_runtime, can_count, fuzzing)");
    // Windows gives the main thread 1 MiB of stack, and the limits on recursion assume the usual 8.
    if variable("CARGO_CFG_TARGET_OS") == "windows" {
        let option = if variable("CARGO_CFG_TARGET_ENV") == "msvc" { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={option}{}", 8 << 20);
    }
    if TARGETS.iter().any(|&target| variable("TARGET") == target) {
        // Relocating the executable would take a sixth of the time of a small report.
        if !variable("CARGO_CFG_TARGET_FEATURE").to_string_lossy().contains("crt-static") {
            println!("cargo::rustc-link-arg-bins=-no-pie");
        }
        compile_runtime("lib.rs", "runtime.so", &[]);
        // Only this one defines `malloc`, so that a program whose heap is not recorded pays nothing for it.
        compile_runtime("lib.rs", "runtime-heap.so", &["--cfg=heap"]);
        println!("cargo::rustc-cfg=has_runtime");
    }
    if variable("TARGET") == TARGETS[0] {
        compile_runtime("counting.rs", "runtime-counting.so", &[]);
        println!("cargo::rustc-cfg=can_count");
    }
}

fn variable(name: &str) -> OsString {
    env::var_os(name).expect("Cargo sets it")
}

/// Linking with this makes a runtime start after the C library, and ties it to no version of any symbol. It must need
/// no other library: a program with a glibc of its own would get the system's copy of that one, and fail to start.
fn empty_libc() -> PathBuf {
    let library = Path::new(&variable("OUT_DIR")).join("empty-libc.so");
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    linker.args(["-shared", "-nostdlib", "-Wl,-soname,libc.so.6", "-xassembler", "/dev/null", "-o"]).arg(&library);
    assert!(linker.status().is_ok_and(|status| status.success()), "the linker did not run");
    library
}

fn compile_runtime(root: &str, file: &str, options: &[&str]) {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(Path::new("src/record/runtime").join(root));
    rustc.args(["--crate-name=gmonr_runtime", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(options).arg("--target").arg(variable("TARGET"));
    // Without LTO, `core` would bring in its need for an unwinder.
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto=fat", "-Cstrip=debuginfo"]);
    rustc.arg("-Clink-args=-nostartfiles -Wl,--no-as-needed").arg(format!("-Clink-arg={}", empty_libc().display()));
    // It takes the addresses of its own functions, and writes to its own table of symbols.
    rustc.arg("-Clink-args=-Wl,-Bsymbolic-functions,-z,separate-code");
    rustc.args(["-Cforce-unwind-tables", "-o"]).arg(Path::new(&variable("OUT_DIR")).join(file));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "the runtime did not compile");
}
