//! Callgrind counts the same instructions by other means.

use std::collections::BTreeMap;

use crate::support::{Folder, RECORDER, X86_64, have, number, rows};

/// How often each instruction of `app` ran.
fn by_callgrind(folder: &Folder) -> BTreeMap<String, u64> {
    let options = "--dump-instr=yes --dump-line=no --compress-pos=no --compress-strings=no --skip-plt=no";
    folder.shell(&format!("valgrind -q --tool=callgrind {options} --callgrind-out-file=out ./app")).bytes();
    let (mut counts, mut is_the_programs, mut is_a_call) = (BTreeMap::new(), false, false);
    for line in String::from_utf8_lossy(&folder.read("out")).lines() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_the_programs = object.ends_with("/app");
        } else if let Some((address, count)) = line.split_once(' ').filter(|_| line.starts_with("0x"))
            && is_the_programs
            && !is_a_call
        {
            *counts.entry(address.into()).or_default() += count.parse::<u64>().unwrap();
        }
        is_a_call = line.starts_with("calls=");
    }
    counts
}

#[test]
fn each_instruction_of_a_compiled_program_has_callgrinds_count() {
    let source = "#include <map>\n#include <regex>\n#include <string>
        int main() {
            std::map<std::string, int> seen;
            for (int number = 0; number < 300; number++)
                try { seen[std::regex_replace(std::to_string(number * 7919), std::regex(number % 9 ? \"([1-5])+|0\" : \"(\"), \"<$1>\")]++; }
                catch (const std::regex_error &) { seen[\"refused\"]++; }
            return seen.empty();
        }";
    if !have(&[RECORDER, X86_64, "g++", "valgrind"]) {
        return;
    }
    let folder = Folder::with("cycles");
    // Callgrind counts each round of a `rep` instruction.
    folder.write("a.cpp", source).shell("g++ -O1 -mstringop-strategy=libcall -no-pie a.cpp -o app").bytes();
    folder.record("--count ./app");
    let top = folder.json("top --by address");
    let ours: BTreeMap<_, _> = rows(&top["rows"])
        .iter()
        .filter(|row| row["module"] == "app")
        .map(|row| (row["address"].as_str().unwrap(), row))
        .collect();
    let theirs = by_callgrind(&folder);
    assert!(theirs.len() > 3000, "{}", theirs.len());
    for (address, &count) in &theirs {
        assert_eq!(number(&ours[address.as_str()]["self_value"]) as u64, count, "{}", ours[address.as_str()]["name"]);
    }
    // Callgrind gives only `.text` to the program.
    let is_in_text = |name: &&str| !["@plt", "<plt>", "_init", "_fini"].iter().any(|part| name.contains(part));
    let only_ours = ours.iter().filter(|(address, _)| !theirs.contains_key(**address));
    assert_eq!(only_ours.map(|(_, row)| row["name"].as_str().unwrap()).find(is_in_text), None);
}
