//! Every byte of a function has the inline chain that LLVM's symbolizer gives it.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use crate::support::gmon::sampled;
use crate::support::{Folder, elf, have, pprof, rows};

const NANOSECONDS_PER_SAMPLE: i64 = 1_000_000;

/// Each frame's function and line, innermost first.
type Chain = Vec<(String, i64)>;
type BytesByChain = BTreeMap<Chain, i64>;

/// The two tools spell C++ names differently, so those are compared by their lines alone.
fn comparable(chain: Chain, case: &str) -> Chain {
    chain.into_iter().map(|(name, line)| (if case == "cpp" { String::new() } else { name }, line)).collect()
}

fn by_gmonr(folder: &Folder, case: &str, code: Range<u64>) -> BytesByChain {
    let one_for_each_byte: Vec<_> = code.clone().map(|address| (address, 1)).collect();
    folder.write("gmon.out", sampled(8, &[(code, &one_for_each_byte)]));
    let mut chains = BytesByChain::new();
    for stack in pprof::stacks(&folder.gmonr("export exe --format pprof").bytes()) {
        *chains.entry(comparable(stack.frames, case)).or_default() += stack.nanoseconds / NANOSECONDS_PER_SAMPLE;
    }
    chains
}

fn by_llvm(folder: &Folder, case: &str, code: Range<u64>) -> BytesByChain {
    folder.write("addresses", code.map(|address| format!("{address:#x}\n")).join(""));
    let mut chains = BytesByChain::new();
    for line in folder.shell("llvm-symbolizer --output-style=JSON --obj=exe <addresses").text().lines() {
        let answer: Value = serde_json::from_str(line).unwrap();
        let frame = |frame: &Value| (frame["FunctionName"].as_str().unwrap().into(), frame["Line"].as_i64().unwrap());
        let mut chain: Chain = rows(&answer["Symbol"]).iter().map(frame).collect();
        // GCC splits a function and inlines one part into the other. gmonr shows that as the one frame it was.
        chain.dedup_by(|outer, inner| outer.0 == inner.0);
        *chains.entry(comparable(chain, case)).or_default() += 1;
    }
    chains
}

#[test]
fn each_byte_has_the_chain_that_llvm_finds() {
    if !have(&["llvm-symbolizer"]) {
        return;
    }
    for case in ["work_tree_inline_g", "work_tree_clang", "work_tree_lto", "work_tree_zlib", "cpp"] {
        let folder = Folder::with(case);
        let main = elf::span_of(&folder.read("exe"), "main");
        let whole_bins = main.start..main.end - (main.end - main.start) % 2;
        let expected = by_llvm(&folder, case, whole_bins.clone());
        assert!(expected.keys().any(|chain| chain.len() >= 3), "{case} has no deep chain");
        assert_eq!(by_gmonr(&folder, case, whole_bins), expected, "{case}");
    }
}
