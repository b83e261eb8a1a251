//! Profiles from other writers than the runtime of `-pg`: debuggers, the dynamic loader and pspsdk.

use serde_json::Value;

use crate::support::gmon::sampled;
use crate::support::{Folder, assert_has, elf, have, named, number, rows};

const FIRMWARE: &str = "volatile int r;
    void first(void) { r = 1; r = 2; }
    void idle(void) { for (;;); }
    void driver(void) { __asm__ volatile(\".rept 3000\\n nop\\n .endr\"); }
    void _start(void) { first(); idle(); }";

/// Thumb code for bare metal, with the addresses of `first`, `idle` and `driver`.
fn firmware() -> (Folder, [u64; 3]) {
    let folder = Folder::with("cycles");
    let build = "arm-linux-gnueabihf-gcc -O1 -g -mthumb -nostdlib -static -fno-pie -fno-inline -fno-toplevel-reorder \
                 -Wl,--build-id=none,-Ttext=0x08000100 firmware.c -o exe";
    folder.write("firmware.c", FIRMWARE).shell(build).bytes();
    let addresses = ["first", "idle", "driver"].map(|name| elf::address_of(&folder.read("exe"), name) & !1);
    (folder, addresses)
}

fn samples(top: &Value, function: &str) -> f64 {
    number(&named(&top["rows"], function)["self_samples"])
}

#[test]
fn a_debuggers_samples_stay_on_their_instruction() {
    if have(&["arm-linux-gnueabihf-gcc"]) {
        let (folder, [first, idle, driver]) = firmware();
        for last in [driver, driver + 100, driver + 5000] {
            let profile = sampled(4, &[(first + 2..last + 1, &[(first + 2, 10), (idle, 900), (last, 90)])]);
            let top = folder.write("gmon.out", profile).json("top exe");
            assert_eq!(["first", "idle", "driver"].map(|name| samples(&top, name)), [10.0, 900.0, 90.0]);
            assert_eq!(rows(&top["notes"]), [] as [Value; 0]);
        }
    }
}

#[test]
fn a_debuggers_samples_in_rom_get_no_names() {
    if have(&["arm-linux-gnueabihf-gcc"]) {
        let (folder, _) = firmware();
        folder.write("gmon.out", sampled(4, &[(0x1fff_0a10..0x1fff_1802, &[(0x1fff_0a10, 900), (0x1fff_1800, 100)])]));
        assert_eq!(samples(&folder.json("top exe"), "<unattributed>"), 1000.0);
        assert_eq!(folder.note_codes("top exe"), ["outside-code"]);
        assert_has(&folder.gmonr("exe").stderr(), &["100%", "0x1fff0a10", "0x1fff1802"]);
    }
}

#[test]
fn a_debuggers_captures_add_up_except_in_gprofs_report() {
    if have(&["arm-linux-gnueabihf-gcc"]) {
        let (folder, [.., driver]) = firmware();
        let halted = (0xffff_ffff..0x1_0000_0001, &[(0xffff_ffff, 7)][..]);
        folder.write("one", sampled(4, &[(driver..driver + 20, &[(driver, 50), (driver + 18, 50)]), halted]));
        folder.write("two", sampled(4, &[(driver + 10..driver + 41, &[(driver + 10, 50), (driver + 40, 50)])]));
        let top = folder.json("top exe one two");
        assert_eq!([samples(&top, "driver"), samples(&top, "<unattributed>")], [200.0, 7.0]);
        assert_has(&folder.gmonr("--exact exe one two").text(), &["driver"]);
        folder.gmonr("exe one two").assert_fails(1, &["two", "an earlier one covers", "gmonr top"]);
    }
}

#[test]
fn the_loaders_profile_is_read_against_its_library() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = Folder::with("cycles");
    folder.write(
        "work.c",
        "void step(void) { for (volatile int i = 0; i < 3000000; i++); }\nvoid crunch(void) { step(); }",
    );
    folder.write("host.c", "void crunch(void);\nint main(void) { for (int i = 0; i < 100; i++) crunch(); }");
    let script = "gcc -g -fPIC -shared -Wl,-soname,libwork.so,-z,lazy work.c -o libwork.so
        gcc host.c -L. -lwork -Wl,-z,lazy -o host; LD_LIBRARY_PATH=. LD_PROFILE=libwork.so LD_PROFILE_OUTPUT=. ./host";
    folder.shell(script).bytes();
    let top = folder.json("top libwork.so libwork.so.profile");
    assert!(number(&named(&top["rows"], "step")["percent"]) > 80.0);
    let report = folder.json("libwork.so libwork.so.profile");
    for function in ["step", "crunch"] {
        assert_eq!(
            [&named(&top["rows"], function)["calls"], &named(&report["functions"], function)["calls"]],
            [100; 2]
        );
    }
    assert!(folder.note_codes("top libwork.so libwork.so.profile").iter().all(|code| code == "few-samples"));
    assert_eq!(folder.note_codes("top exe libwork.so.profile"), ["mismatched-binary"]);
}

#[test]
fn pspsdks_wide_counters_go_to_the_function_that_was_entered() {
    if !have(&["arm-linux-gnueabihf-gcc"]) {
        return;
    }
    let (folder, addresses) = firmware();
    let [first, _, driver] = addresses.map(|address| (address - addresses[0]) as u32);
    let mut counters = vec![0u32; 1600];
    (counters[(first as usize + 8) / 4], counters[(driver as usize + 8) / 4]) = (60_000, 200_000);
    let header = [0, 6400, 32 + 6400, 0x51879, 1000, 0, 0, 0];
    let arcs = [driver + 100, first + 8, 3, first + 12, driver + 8, 5];
    let words = header.iter().chain(&counters).chain(&arcs);
    let top = folder.write("gmon.out", words.flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).json("top exe");
    assert_eq!([samples(&top, "first"), samples(&top, "driver")], [60_000.0, 200_000.0]);
    assert_eq!([&named(&top["rows"], "driver")["calls"], &top["total_seconds"]], [&Value::from(5), &260.0.into()]);
    assert_eq!(rows(&top["notes"]), [] as [Value; 0]);
    assert_eq!(folder.note_codes("exe"), ["wide-counters", "relocated"]);
}
