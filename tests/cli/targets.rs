//! What depends on the target's machine code or on its toolchain.

use serde_json::Value;

use crate::support::gmon::sampled;
use crate::support::{Folder, elf, have, named, rows};

const CALLS_A_LIBRARY: &str = "#include <stdio.h>\n#include <stdlib.h>
    int main(int count, char **words) { puts(words[0]); return atoi(words[count - 1]) + rand(); }";

#[test]
fn stubs_are_named_as_objdump_names_them() {
    for (target, pointer_bytes, options) in [
        ("x86_64-linux-gnu", 8, ["", "-Wl,-z,ibtplt", "-Wl,-z,now -no-pie"]),
        ("i686-linux-gnu", 4, ["", "-Wl,-z,ibtplt", "-fno-pie -no-pie -Wl,-z,ibtplt"]),
        ("aarch64-linux-gnu", 8, ["", "-Wl,-z,force-bti -no-pie", "-Wl,-z,force-bti,-z,pac-plt"]),
    ] {
        if !have(&[&format!("{target}-gcc")]) {
            continue;
        }
        for option in options {
            let folder = Folder::with("cycles");
            let script = format!("{target}-gcc -pg {option} stubs.c -o exe; {target}-objdump -d exe | grep '@plt>:$'");
            let listing = folder.write("stubs.c", CALLS_A_LIBRARY).shell(&script).text();
            let stubs: Vec<_> =
                listing.lines().map(|line| line.trim_end_matches(">:").split_once(" <").unwrap()).collect();
            let hits: Vec<_> =
                stubs.iter().zip(1..).map(|(stub, count)| (u64::from_str_radix(stub.0, 16).unwrap(), count)).collect();
            let (low, high) = (hits[0].0, hits[hits.len() - 1].0 + 2);
            let top = folder.write("gmon.out", sampled(pointer_bytes, &[(low..high, &hits)])).json("top exe");
            assert!(stubs.len() >= 3);
            for ((_, name), (_, count)) in stubs.iter().zip(hits) {
                assert_eq!(named(&top["rows"], name)["self_samples"], f64::from(count), "{target} {option}");
            }
        }
    }
}

#[test]
fn lines_of_assembly_are_named_as_gprof_names_them() {
    if have(&["arm-linux-gnueabihf-gcc", "gprof"]) {
        let folder = Folder::with("cycles");
        let source =
            ".global _start\n_start: nop\nldr r0, =0x12345678\n.ltorg\nnop\ninner: nop\nnop\nlast: nop\nend: nop\n";
        folder
            .write("a.s", source)
            .shell("arm-linux-gnueabihf-gcc -g -nostdlib -static -Wl,-Ttext=0x8000 a.s -o exe")
            .bytes();
        folder.write("gmon.out", sampled(4, &[(0x8000..0x8020, &[(0x800c, 3), (0x8014, 5)])]));
        folder.assert_same_as_gprof("-p -l -z exe");
    }
}

#[test]
fn static_labels_without_an_underscore_are_dropped_in_32_bit_pe_as_gprof_does() {
    if have(&["gprof"]) {
        let folder = Folder::with("cycles_mingw32");
        folder.write("exe", elf::renamed(&folder.read("exe"), "_pre_c_init", b"pre_c_init"));
        folder.assert_same_as_gprof("-z exe");
        assert!(!folder.gmonr("-z exe").text().contains("pre_c_init"));
    }
}

/// As gprof 2.46 does. Version 2.40 finds it, so the installed gprof cannot judge this.
#[test]
fn a_call_in_a_functions_last_bytes_is_found_only_under_exact() {
    if have(&["gcc"]) {
        let source = r#"__asm__(".text; .globl last, padded, target; last: call target; padded: call target; nop; target: ret");
            void counted(void) {} int main(void) { counted(); }"#;
        let folder = Folder::built("gcc -pg", source);
        let callers = |options: &str| -> Vec<Value> {
            let report = folder.json(&format!("-c -z {options} exe"));
            let id_of = |name| &named(&report["functions"], name)["id"];
            let calls_it = |name: &&'static str| {
                rows(&report["arcs"])
                    .iter()
                    .any(|arc| [&arc["caller"], &arc["callee"]] == [id_of(name), id_of("target")])
            };
            ["last", "padded"].into_iter().filter(calls_it).map(Value::from).collect()
        };
        assert_eq!(callers(""), ["padded"]);
        assert_eq!(callers("--exact"), ["last", "padded"]);
    }
}
