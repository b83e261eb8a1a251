//! Debug information is read wherever the toolchain has put it.

use serde_json::Value;

use crate::support::{Folder, assert_has, have, named, rows};

/// `work_tree.c`, built by `script` as `exe` and run.
fn built(script: &str) -> Folder {
    let folder = Folder::with("work_tree_inline_g");
    folder.shell(&format!("cp programs/work_tree.c .; {script}; ./exe")).bytes();
    folder
}

#[test]
fn a_relative_build_folder_stands_once_except_in_gprofs_report() {
    if have(&["gcc", "gprof"]) {
        let folder = built("gcc -O2 -gdwarf-5 -pg -fdebug-prefix-map=$PWD=build work_tree.c -o exe");
        assert_eq!(named(&folder.json("top exe")["rows"], "leaf_accumulate")["file"], "build/work_tree.c");
        folder.assert_same_as_gprof("-p -L --inline-file-names exe");
    }
}

#[test]
fn companions_are_found_beside_the_file_that_a_link_leads_to() {
    if have(&["gcc", "dwp"]) {
        let folder = built(
            "mkdir real bin; gcc -O2 -gdwarf-4 -gsplit-dwarf -pg -fdebug-prefix-map=$PWD=. work_tree.c -o exe
             dwp *work_tree.dwo -o real/app.dwp; rm *.dwo; cp exe real/app; mv work_tree.c real; ln -s ../real/app bin/tool",
        );
        assert_eq!(folder.json("top bin/tool")["rows"][0]["name"], "leaf_accumulate");
        assert!(!folder.note_codes("annotate bin/tool").iter().any(|code| code.starts_with("missing")));
    }
}

#[test]
fn the_supplementary_file_of_dwz_is_read() {
    if !have(&["dwz", "objcopy"]) {
        return;
    }
    for case in ["cpp", "work_tree_inline_g"] {
        for options in ["-M /usr/lib/debug/.dwz/common", "-r", "-r --dwarf-5"] {
            let folder = Folder::with(case);
            let reports = || {
                ["top exe --format csv", "inlines exe --format csv", "-l exe"].map(|words| {
                    let ran = folder.shell(&format!("GMONR_DEBUG_DIR=root $GMONR {words}"));
                    (ran.text(), ran.stderr())
                })
            };
            let before = reports();
            let split = format!(
                "mkdir -p root/.dwz; objcopy --only-keep-debug exe exe.debug; cp exe.debug twin.debug
                 dwz -m root/.dwz/common {options} exe.debug twin.debug
                 objcopy --strip-debug --keep-file-symbols --add-gnu-debuglink=exe.debug exe"
            );
            folder.shell(&split).bytes();
            assert_eq!(reports(), before, "{case} {options}");

            folder.shell("rm root/.dwz/common").bytes();
            let stderr = folder.gmonr("top exe").stderr();
            assert_has(&stderr, &["[missing-dwo]", ".dwz/common"]);
            assert!(!stderr.contains("damaged"), "{stderr}");
        }
    }
}

#[test]
fn folded_functions_go_by_one_name_everywhere() {
    if !have(&["gcc", "ld.gold", "ld.lld", "gprof"]) {
        return;
    }
    let folder = Folder::with("cycles");
    let source = "volatile int sink;
        __attribute__((noipa)) static void first(void) { sink++; }
        __attribute__((noipa)) static void second(void) { sink++; }
        __attribute__((noipa)) static void third(void) { sink--; }
        int main(void) { first(); second(); third(); }";
    folder.write("folded.c", source);
    for linker in ["lld", "gold"] {
        let build = format!("gcc -O1 -g -pg -fuse-ld={linker} -ffunction-sections -Wl,--icf=all folded.c -o exe");
        folder.shell(&format!("{build}; ./exe")).bytes();
        folder.assert_same_as_gprof("exe");
        folder.assert_same_as_gprof("--inline-file-names exe");
        // With only the folded function to look up, its first sequence seems to answer everything.
        folder.assert_same_as_gprof("-pfirst -psecond --inline-file-names exe");
    }
    let called_twice = |list: &Value| rows(list).iter().find(|row| row["calls"] == 2).unwrap()["name"].clone();
    for (command, list) in [("--exact", "functions"), ("top", "rows"), ("annotate -f .", "functions")] {
        assert_eq!(called_twice(&folder.json(&format!("{command} exe"))[list]), "first", "{command}");
    }
}

#[test]
fn a_dwp_package_stands_in_for_the_dwo_files() {
    if !have(&["g++", "clang++", "dwp", "llvm-dwp"]) {
        return;
    }
    // GNU's dwp reads only DWARF 4.
    for (compiler, packer) in [("g++ -gdwarf-4", "dwp"), ("clang++ -gdwarf-5", "llvm-dwp")] {
        let folder = Folder::with("cpp");
        let build = format!(
            "echo 'int other(void) {{ return 1; }}' > other.cpp
             {compiler} -O2 -gsplit-dwarf -pg -c other.cpp programs/shapes.cpp; {compiler} -pg other.o shapes.o -o exe; ./exe"
        );
        folder.shell(&build).bytes();
        let reports = || ["top exe", "inlines exe"].map(|command| folder.json(command));
        let from_dwo_files = reports();
        assert!(!rows(&from_dwo_files[1]["inlined"]).is_empty(), "{compiler}");

        folder.shell(&format!("{packer} other.dwo shapes.dwo -o package; rm *.dwo")).bytes();
        assert!(folder.note_codes("top exe").contains(&"missing-dwo".into()), "{compiler}");
        folder.shell("mv package exe.dwp").bytes();
        assert_eq!(reports(), from_dwo_files, "{compiler}");
    }
}
