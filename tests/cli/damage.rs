//! Damaged and hostile input, under a cap on memory and processor time.

use std::io::Write;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::gmon::Gmon;
use crate::support::{Folder, Ran, assert_has, elf, named, number};

const COMMANDS: [&str; 10] = [
    "exe",
    "exe -l -C -A -p -c",
    "exe --exact -z --format json",
    "top exe --by line",
    "inlines exe --all",
    "annotate exe",
    "diff exe gmon.out gmon.out",
    "export exe --format html",
    "export exe --format callgrind",
    "export exe --format pprof",
];

/// The caps stop a runaway. They are far above what the work needs, and measure no speed.
fn capped(folder: &Folder, arguments: &str) -> Ran {
    let ran = folder.shell(&format!("ulimit -d 1000000 -t 60; RAYON_NUM_THREADS=2 exec $GMONR {arguments}"));
    assert!(matches!(ran.0.status.code(), Some(0 | 1)), "{arguments}: {}: {}", ran.0.status, ran.stderr());
    ran
}

#[test]
fn a_profile_cut_at_any_byte_is_refused_unless_it_ends_between_records() {
    let (folder, original) = (Folder::with("cycles"), Gmon::of("cycles"));
    let profile = Gmon { bins: vec![1; 8], arcs: original.arcs[..2].into(), blocks: vec![[0x1200, 3]], ..original };
    for (bytes, whole) in [(profile.bytes(), &[77, 98, 119][..]), (profile.bsd_bytes(true), &[56, 80])] {
        for length in 0..bytes.len() {
            let status = folder.write("gmon.out", &bytes[..length]).gmonr("exe").0.status;
            assert_eq!(status.code(), Some(i32::from(!whole.contains(&length))), "cut at {length}");
        }
    }
}

#[test]
fn sizes_that_the_file_does_not_back_are_refused() {
    let folder = Folder::with("cycles");
    let mut wild_bins = folder.read("gmon.out");
    wild_bins[37..41].fill(0xff);
    let wild_blocks = [&folder.read("gmon.out")[..], &[2, 0xff, 0xff, 0xff, 0xff]].concat();
    for bytes in [wild_bins, wild_blocks] {
        capped(folder.write("wild", bytes), "exe wild").assert_fails(1, &["wild", "truncated"]);
    }
    capped(&folder, "exe /dev/zero").assert_fails(1, &["not a profile"]);
    capped(&folder, "exe -S /dev/zero").assert_fails(1, &["256 MiB"]);
    capped(&folder, "/dev/zero").assert_fails(1, &["not a regular file"]);
}

#[test]
fn wild_ranges_and_counts_give_a_report() {
    let (folder, original) = (Folder::with("cycles"), Gmon::of("cycles"));
    let huge_counts = Gmon {
        arcs: original.arcs.iter().chain(&original.arcs).map(|arc| [arc[0], arc[1], u64::MAX]).collect(),
        ..original.clone()
    };
    let ranges = [(0, u64::MAX), (u64::MAX - 8, u64::MAX), (0x1200, 0x1200)]
        .map(|(low, high)| Gmon { low, high, bins: vec![u16::MAX; 3], ..original.clone() }.bytes());
    for bytes in ranges.into_iter().chain([huge_counts.bsd_bytes(true), Gmon { bins: Vec::new(), ..original }.bytes()])
    {
        folder.write("gmon.out", bytes);
        COMMANDS.iter().for_each(|command| drop(capped(&folder, command).bytes()));
    }
}

#[test]
fn executables_with_random_damage_end_cleanly() {
    for case in ["work_tree_inline_g", "cycles_mingw64", "cycles_powerpc64"] {
        let folder = Folder::with(case);
        let (original, mut random) = (folder.read("exe"), StdRng::seed_from_u64(1));
        for round in 0..60 {
            let mut exe = original.clone();
            let reach = if round % 3 == 0 { 1000 } else { exe.len() };
            (0..reach / 150).for_each(|_| exe[random.random_range(0..reach)] = random.random());
            exe.truncate(if round % 10 == 0 { random.random_range(0..exe.len()) } else { exe.len() });
            capped(folder.write("exe", exe), COMMANDS[round % COMMANDS.len()]);
        }
    }
}

#[test]
fn a_section_as_large_as_the_address_space_is_survived() {
    let folder = Folder::with("cycles");
    folder.write("exe", elf::with_size(&folder.read("exe"), ".fini", u64::MAX));
    COMMANDS.iter().for_each(|command| drop(capped(&folder, command).bytes()));
}

#[test]
fn damaged_debug_information_costs_only_detail() {
    let folder = Folder::with("work_tree_pg_g");
    let (original, expected) = (folder.read("exe"), folder.gmonr("-p exe").text());
    let mut packer = flate2::write::ZlibEncoder::new(
        [&1u64.to_le_bytes()[..], &(1u64 << 40).to_le_bytes(), &[0; 8]].concat(),
        flate2::Compression::fast(),
    );
    packer.write_all(&vec![0; 1 << 20]).unwrap();
    let bomb = elf::with_section(&original, ".debug_info", &packer.finish().unwrap(), elf::COMPRESSED);
    let scribbled = [".debug_info", ".debug_abbrev", ".debug_line"].map(|section| {
        let (mut exe, range) = (original.clone(), elf::range_of(&original, section));
        exe[range.start + 12..range.end].fill(0xfe);
        exe
    });
    for exe in scribbled.into_iter().chain([bomb]) {
        let ran = capped(folder.write("exe", exe), "-p exe");
        assert_eq!(ran.text(), expected);
        assert_has(&ran.stderr(), &["damaged-debug-info"]);
        assert_eq!(named(&folder.json("top exe")["rows"], "leaf_accumulate")["calls"], 22);
    }
}

/// `main` with `depth` copies of a function inlined into each other. If `loops`, that function is its own origin.
fn nested(depth: usize, loops: bool) -> Folder {
    let folder = Folder::with("work_tree_inline_g");
    let exe = folder.read("exe");
    let code = [elf::address_of(&exe, "main").to_le_bytes(), 0x100u64.to_le_bytes()].concat();
    let (has_code, has_name, has_origin) = ([0x11, 0x01, 0x12, 0x07], [0x03, 0x08], [0x31, 0x13]);
    let abbreviation = |number, tag, children, attributes: &[&[u8]]| {
        [&[number, tag, children][..], &attributes.concat(), &[0, 0]].concat()
    };
    let abbreviations = [
        abbreviation(1, 0x11, 1, &[]),
        abbreviation(2, 0x2e, 0, &[&has_name, if loops { &has_origin } else { &[0x3b, 0x06] }]),
        abbreviation(3, 0x2e, 1, &[&has_name, &has_code]),
        abbreviation(4, 0x1d, 1, &[&has_origin, &has_code]),
        vec![0],
    ];
    let origin = 12u32.to_le_bytes();
    let copies = [&[4][..], &origin, &code].concat().repeat(depth);
    let unit =
        [&[4, 0, 0, 0, 0, 0, 8, 1][..], b"\x02deep\0", &origin, b"\x03main\0", &code, &copies, &vec![0; depth + 2]]
            .concat();
    let exe = elf::with_section(&exe, ".debug_abbrev", &abbreviations.concat(), 0);
    folder.write(
        "exe",
        elf::with_section(&exe, ".debug_info", &[&(unit.len() as u32).to_le_bytes()[..], &unit].concat(), 0),
    );
    folder
}

#[test]
fn deep_inlining_and_reference_loops_are_survived() {
    for (depth, loops, is_noted) in [(1000, false, false), (100_000, false, true), (3, true, true)] {
        let folder = nested(depth, loops);
        COMMANDS.iter().for_each(|command| drop(capped(&folder, command).bytes()));
        assert!(number(&named(&folder.json("top exe")["rows"], "deep")["percent"]) > 95.0);
        assert_eq!(folder.note_codes("top exe").contains(&"damaged-debug-info".into()), is_noted);
    }
}

#[test]
fn monstrous_names_stay_mangled() {
    let folder = Folder::with("work_tree_pg");
    let leaf = elf::address_of(&folder.read("exe"), "leaf_accumulate");
    let doubling: String =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|id| format!("S_IS{id}_S{id}_E")).collect();
    for name in [
        format!("_Z1f1AIiE{doubling}"),
        format!("_Z1f{}i", "P".repeat(60_000)),
        format!("_R{}C1a", "Nv".repeat(30_000)),
    ] {
        folder.write("symbols", format!("{leaf:x} T {name}\nffff T end\n"));
        assert_has(&capped(&folder, "-p -pnothing -S symbols exe").text(), &[&name]);
    }
}

#[test]
fn a_huge_cycle_and_a_deep_chain_need_no_stack() {
    let (folder, functions) = (Folder::with("work_tree_pg"), 50_000);
    let address = |function: u64| 0x10_0000 + 16 * function;
    folder.write(
        "symbols",
        (0..=functions).map(|function| format!("{:x} T f{function}\n", address(function))).collect::<String>(),
    );
    for closes in [false, true] {
        let arcs = (0..functions - u64::from(!closes))
            .map(|function| [address(function), address((function + 1) % functions), 1])
            .collect();
        let profile = Gmon {
            low: address(functions - 1),
            high: address(functions),
            bins: vec![25; 4],
            arcs,
            ..Gmon::of("work_tree_pg")
        };
        let graph = capped(folder.write("gmon.out", profile.bytes()), "-q -S symbols exe").text();
        assert_has(
            &graph,
            &[if closes {
                "1.00    0.00       1         f49999 <cycle 1>"
            } else {
                "100.0    0.00    1.00                 f0 ["
            }],
        );
    }
}
