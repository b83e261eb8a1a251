//! `annotate --asm`: its decoding against objdump, its figures and its loops.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use crate::support::gmon::sampled;
use crate::support::{Folder, X86_64, assert_close, assert_has, fixture, have, named, number, rows, sum};

/// Each function is all that a test samples, so each has a loop that is hot. The samples of a division land on the next
/// instruction, so that is `digit`'s too.
const LOOPS: &str = r#"
#include <stdlib.h>
#include <time.h>
#define APART __attribute__((noipa))
double x[1024], y[1024];
APART void scale(double *restrict to, const double *restrict from) {
    for (int i = 0; i < 1024; i++) to[i] = to[i] * 0.5 + from[i];
}
APART double chain(double value) {
    for (int i = 0; i < 300; i++) value = value * 0.5 + x[i];
    return value;
}
static inline long digit(long number, long base) {
    return number % base ^ 1;
}
APART long digits(long base) {
    long sum = 0;
    for (long i = 0; i < 100; i++) sum += digit(sum + i, base);
    return sum;
}
int main(int count, char **words) {
    while (clock() < CLOCKS_PER_SEC * 0.4)
        for (int i = 0; i < 1000; i++) {
            scale(x, y);
            y[1] = chain(y[0]) + digits(count + 6);
        }
    if (!words) abort();
}
"#;

fn recorded(flags: &str) -> Folder {
    let folder = Folder::with("cycles");
    folder.write("a.c", LOOPS).shell(&format!("gcc -g -O3 {flags} a.c -o exe; $GMONR run -o saved -- ./exe")).bytes();
    folder
}

/// The words of each instruction by its address, without objdump's comments and names.
fn objdump(folder: &Folder, tool: &str) -> BTreeMap<String, Vec<String>> {
    let listing = folder.shell(&format!("{tool} -dwz --no-show-raw-insn exe")).text();
    let instructions = listing.lines().filter_map(|line| line.split_once(":\t"));
    instructions.map(|(address, text)| (format!("0x{}", address.trim()), words_of(text))).collect()
}

fn words_of(text: &str) -> Vec<String> {
    let code = ["<", "//", "# ", "@"].iter().fold(text, |text, comment| text.split(comment).next().unwrap());
    code.split([' ', '\t', ',', '(', ')', '[', ']', '{', '}']).filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// Every function of the file `exe` must have objdump's instructions, with its names, registers and targets.
/// `spell` turns the words of either tool into those that both must have.
fn assert_decodes_as(folder: &Folder, tool: &str, least: usize, spell: fn(&[String]) -> Vec<String>) {
    // Without samples or calls, no function ranks before another, and all are listed.
    folder.write("gmon.out", &fixture("cycles/gmon.out")[..20]);
    let (theirs, document) = (objdump(folder, tool), folder.json("annotate --asm -f . exe"));
    let ours = rows(&document["functions"]).iter().flat_map(|function| rows(&function["instructions"])).collect_vec();
    assert!(ours.len() > least, "only {} instructions were listed", ours.len());
    for instruction in ours {
        let [address, text] = ["address", "text"].map(|key| instruction[key].as_str().unwrap());
        let expected = theirs.get(address).unwrap_or_else(|| panic!("objdump has no instruction at {address}"));
        if text.ends_with("// SVE") {
            let has_its_registers = expected[1..].iter().any(|word| word.starts_with(['z', 'p']));
            assert!(has_its_registers || ["cnt", "inc", "dec"].contains(&&expected[0][..3]), "{expected:?} is no SVE");
            continue;
        }
        assert_eq!(spell(&words_of(text)), spell(expected), "at {address}, `{text}` is not {expected:?}");
        // objdump puts the target of RISC-V's far jumps in a comment.
        let has_far_target = ["jalr", "jr"].contains(&expected[0].as_str());
        if let Some(target) = instruction["target"].as_str().filter(|_| !has_far_target) {
            assert_eq!(&target[2..], expected.last().unwrap(), "at {address}");
        }
    }
}

#[test]
fn x86_64_is_decoded_as_by_objdump() {
    if !have(&[X86_64, "gcc -static", "objdump"]) {
        return;
    }
    let folder = Folder::with("cycles");
    folder.write("a.c", LOOPS).shell("gcc -O3 -mavx2 -mfma -static a.c -o exe").bytes();
    assert_decodes_as(&folder, "objdump", 50_000, |words| {
        let is_prefix = |word: &&String| ["addr32", "data16", "cs", "rep", "repz"].contains(&word.as_str());
        // Either may add the operands' size to a name, or leave out a register that is repeated or implied.
        let name = words.iter().find(|word| !is_prefix(word)).unwrap().trim_end_matches(['b', 'w', 'l', 'q']);
        let registers = words.iter().filter(|word| word.starts_with('%') && !word.contains(':') && *word != "%st");
        registers.dedup().cloned().chain([name.into()]).collect()
    });
}

#[test]
fn aarch64_is_decoded_as_by_objdump() {
    if !have(&["aarch64-linux-gnu-gcc -static", "aarch64-linux-gnu-objdump"]) {
        return;
    }
    let folder = Folder::with("cycles");
    folder.write("a.c", LOOPS).shell("aarch64-linux-gnu-gcc -O3 -static a.c -o exe").bytes();
    assert_decodes_as(&folder, "aarch64-linux-gnu-objdump", 50_000, |words| {
        let name = match words[0].as_str() {
            "b.cs" => "b.hs",
            "b.cc" => "b.lo",
            "movz" | "dup" => "mov",
            "dc" => "sys",
            "bti" => "hint",
            name => name,
        };
        let is_register = |word: &&String| word.starts_with(['x', 'w', 'v', 'q']) || word.contains("xt");
        words[1..].iter().filter(is_register).cloned().chain([name.into()]).collect()
    });
}

const WHOLE_LIBRARY: &str = "-nostdlib -Wl,--unresolved-symbols=ignore-all,--noinhibit-exec,--whole-archive -o exe";

#[test]
fn thumb_is_decoded_as_by_objdump() {
    if !have(&["arm-linux-gnueabihf-gcc", "arm-linux-gnueabihf-objdump"]) {
        return;
    }
    let folder = Folder::with("cycles");
    folder.shell(&format!("arm-linux-gnueabihf-gcc -static {WHOLE_LIBRARY} -lm")).bytes();
    assert_decodes_as(&folder, "arm-linux-gnueabihf-objdump -M reg-names-std", 10_000, |words| {
        // The two choose different aliases, and only one writes ranges of registers.
        let aliases = "push pop ldm stm vpush vpop vldm vstm mov lsl lsr asr ror rrx neg rsb add adr it vmrs";
        if aliases.split(' ').any(|alias| words[0].starts_with(alias)) {
            return Vec::new();
        }
        let name = [("hs", "cs"), ("lo", "cc"), (".n", ""), (".w", "")];
        let name = name.iter().fold(words[0].clone(), |name, (ours, theirs)| name.replace(ours, theirs));
        let is_register = |word: &&String| word.starts_with(['r', 's']) || *word == "lr";
        words[1..].iter().filter(is_register).unique().cloned().chain([name]).collect()
    });
}

#[test]
fn risc_v_is_decoded_as_by_objdump() {
    if !have(&["riscv64-unknown-elf-objdump"]) {
        return;
    }
    for target in ["-march=rv32imafc -mabi=ilp32f", "-march=rv64imac -mabi=lp64"] {
        let folder = Folder::with("cycles");
        folder.shell(&format!("riscv64-unknown-elf-gcc {target} {WHOLE_LIBRARY} -lgcc")).bytes();
        assert_decodes_as(&folder, "riscv64-unknown-elf-objdump", 10_000, |words| {
            // Older versions of objdump write `add` for `addi`.
            let operands = words[1..].iter().map(|word| word.trim_start_matches("0x").into());
            operands.chain([words[0].replace('i', "")]).collect()
        });
    }
}

#[test]
fn thumb_and_risc_v_loops_are_found_past_early_returns_and_constants() {
    let source = "float x[99]; void scale(int n) { if (n) for (int i = 0; i < 99; i++) x[i] = x[i] * 0.3f; }";
    for (tools, flags) in [
        ("arm-none-eabi", "-mcpu=cortex-m4 -mfloat-abi=hard"),
        ("riscv64-unknown-elf", "-march=rv32imafc -mabi=ilp32f"),
    ] {
        if have(&[&format!("{tools}-nm")]) {
            let folder = Folder::with("cycles");
            let script =
                format!("{tools}-gcc {flags} -O2 -g -nostdlib -e scale a.c -o exe; nm -S exe | grep ' scale$'");
            let symbol = folder.write("a.c", source).shell(&script).text();
            let [start, size] = [0, 1].map(|at| u64::from_str_radix(symbol.split(' ').nth(at).unwrap(), 16).unwrap());
            let code = start & !1..(start & !1) + size;
            let hits = code.clone().step_by(2).map(|address| (address, 10)).collect_vec();
            let listing = folder.write("gmon.out", sampled(4, &[(code, &hits)])).gmonr("annotate --asm exe").text();
            assert_has(&listing, &["Loop 1 (a.c:1)", "Scalar float arithmetic."]);
            assert!(!listing.contains("Loop 2"), "{listing}");
        }
    }
}

#[test]
fn aarch64_loops_tell_neon_and_sve_from_scalar_code() {
    if !have(&["aarch64-linux-gnu-gcc"]) {
        return;
    }
    let folder = Folder::with("cycles");
    for (flags, expected) in [
        ("-O1", "Scalar double arithmetic."),
        ("-O3", "Vector arithmetic, 128 bits wide (2 × double)."),
        ("-O3 -march=armv8.2-a+sve", "Vector arithmetic, as wide as the processor's vector registers (double)."),
    ] {
        let script = format!("aarch64-linux-gnu-gcc -g {flags} a.c -o exe; nm -S exe | grep ' scale$'");
        let symbol = folder.write("a.c", LOOPS).shell(&script).text();
        let [start, size] = [0, 1].map(|word| u64::from_str_radix(symbol.split(' ').nth(word).unwrap(), 16).unwrap());
        folder.write("gmon.out", one_sample_in_each_word(start, size));
        assert_has(&folder.gmonr("annotate --asm -f ^scale$ exe").text(), &["Loop 1 (a.c:7)", expected]);
    }
}

fn one_sample_in_each_word(start: u64, size: u64) -> Vec<u8> {
    let mut bytes = fixture("cycles/gmon.out")[..21].to_vec();
    bytes.extend([start, start + size].map(u64::to_le_bytes).concat());
    bytes.extend([size as u32 / 4, 100].map(u32::to_le_bytes).concat());
    bytes.extend(b"seconds\0\0\0\0\0\0\0\0s");
    bytes.extend([1, 0].repeat(size as usize / 4));
    bytes
}

fn hottest_loop<'d>(document: &'d Value, function: &str) -> &'d Value {
    &named(&document["functions"], function)["loops"][0]
}

#[test]
fn each_hot_loop_says_whether_it_is_vector_and_how_wide() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = recorded("");
    let document = folder.json("annotate --asm saved");
    let (scale, chain) = (hottest_loop(&document, "scale"), hottest_loop(&document, "chain"));
    assert_eq!([&scale["arithmetic"], &scale["vector_element"], &chain["arithmetic"]], ["vector", "double", "scalar"]);
    assert_eq!([&scale["vector_bits"], &scale["line"], &chain["line"]], [128, 7, 10]);
    let of_main = folder.json("annotate --asm -f ^main$ saved");
    assert!(number(&hottest_loop(&of_main, "main")["inclusive_percent"]) > 90.0);

    let top = folder.json("top --by symbol saved");
    for name in ["scale", "chain", "digits"] {
        let own = number(&named(&top["rows"], name)["self_seconds"]);
        assert_close(sum(&named(&document["functions"], name)["instructions"], "self_seconds"), own, 1e-9);
        assert!(number(&hottest_loop(&document, name)["self_value"]) > 0.6 * own);
    }
    let table = folder.gmonr("annotate --asm saved").text();
    assert_has(&table, &["Vector arithmetic, 128 bits wide (2 × double).", "Scalar double arithmetic.", "┌>", "└─"]);
    assert_eq!(table.matches("just after the slow instruction").count(), 1);
}

#[test]
fn instructions_name_their_line_their_inlined_function_and_their_callee() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = recorded("");
    let inlined = folder.gmonr("annotate --asm -f ^digit$ saved").text();
    assert_has(&inlined, &["digits (a.c:16)", "a.c:14 in digit  return number % base ^ 1;", "div"]);
    let document = folder.json("annotate --asm -f ^main$ saved");
    let instructions = rows(&document["functions"][0]["instructions"]);
    let call_to = |name: &str| instructions.iter().find(|it| it["target_name"] == name).unwrap();
    assert_eq!([&call_to("clock@plt")["line"], &call_to("abort@plt")["line"]], [22, 27]);
    let of_chain = number(&named(&folder.json("top saved")["rows"], "chain")["inclusive_seconds"]);
    assert_close(number(&call_to("chain")["called_value"]), of_chain, 1e-9);
    assert_has(&folder.gmonr("annotate --asm --format csv saved").text(), &["function,address,bytes,text", ",digit,"]);
}

#[test]
fn a_bin_is_shared_by_the_instructions_that_start_in_it() {
    let folder = Folder::with("work_tree_inline_g");
    let cost_at = |address: &str| {
        let document = folder.json("annotate --asm exe");
        let row = rows(&document["functions"][0]["instructions"]).iter().find(|it| it["address"] == address).unwrap();
        assert!(row["called_value"].is_null());
        (number(&row["self_seconds"]), row["is_estimate"] == true)
    };
    // The bin from 0x10a2 holds the last byte of the first, and the start of the second.
    assert_eq!([cost_at("0x10a0"), cost_at("0x10a3")], [(0.0, false), (0.6, false)]);

    folder.write("gmon.out", one_sample_in_each_word(0x10a0, 8));
    assert_eq!(
        [cost_at("0x10a0"), cost_at("0x10a3"), cost_at("0x10a7")],
        [(0.005, true), (0.005, true), (0.01, false)]
    );
    assert_has(&folder.gmonr("annotate --asm exe").text(), &["~25.0%", "~ marks equal parts of a bin"]);
}

#[test]
fn another_processor_is_an_error_that_names_a_way_out() {
    let ran = Folder::with("cycles_powerpc64").gmonr("annotate --asm -f . exe");
    ran.assert_fails(1, &["exe: its instructions are not those of", "top --by address"]);
}
