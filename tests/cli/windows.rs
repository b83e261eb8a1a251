//! The Windows build, which `GMONR_COMMAND` starts under Wine. Its drive `Z:` is the root folder.

use crate::firmware::{CORTEX_M, build};
use crate::support::boards::Qemu;
use crate::support::{Folder, Ran, assert_has, in_project};

fn on_windows(folder: &Folder, arguments: &str) -> Ran {
    let line = std::env::var("GMONR_COMMAND").unwrap();
    let (wine, program) = line.split_once(' ').unwrap();
    Ran(folder.command(wine, &format!("{program} {arguments}")).env("LC_ALL", "C.UTF-8").output().unwrap())
}

#[track_caller]
fn assert_same(folder: &Folder, for_windows: &str, for_linux: &str) {
    assert_eq!(on_windows(folder, for_windows).text(), folder.gmonr(for_linux).text(), "{for_windows}");
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn every_command_prints_what_it_does_on_linux() {
    for case in ["cpp", "cycles_mingw64", "work_tree_split"] {
        let folder = Folder::with(case);
        for command in [
            "--exact exe",
            "top exe --format json",
            "top --tree exe",
            "inlines exe",
            "annotate exe",
            "diff exe gmon.out gmon.out",
            "export exe --format callgrind",
        ] {
            assert_same(&folder, command, command);
        }
    }
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn runs_that_were_saved_on_linux_open() {
    let folder = Folder::with("cycles");
    std::os::unix::fs::symlink(in_project("fixtures/stored/run-v1"), folder.path("old")).unwrap();
    folder.gmonr("run -o new ./exe").bytes();
    for saved in ["old", "new"] {
        assert_same(&folder, &format!("top {saved}"), &format!("top {saved}"));
    }
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn paths_lists_and_symspecs_may_have_a_drive_letter() {
    let folder = Folder::with("cycles");
    folder
        .shell("mkdir größe; cp programs/cycles.c größe; mv exe größe/ñ.exe; cp größe/ñ.exe exe; rm programs")
        .bytes();
    let home = format!("Z:{}", folder.path("größe").display()).replace('/', r"\");
    assert_same(&folder, &format!(r"'{home}\ñ.exe'"), "exe");
    assert_same(&folder, &format!(r"annotate exe -I 'C:\none;{home}'"), "annotate exe -I größe");
    assert_same(&folder, r"'-pC:\src\cycles.c' exe", "-pcycles.c exe");
    assert_same(&folder, "-pC:/src/cycles.c:burn exe", "-pburn exe");
    assert_same(&folder, r"-k 'C:/src/cycles.c:ping/D:\cycles.c:burn' exe", "-k ping/burn exe");
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn files_are_replaced_and_devices_are_written() {
    let folder = Folder::with("cycles");
    folder.write("old.folded", "old");
    on_windows(&folder, "export exe -o old.folded").bytes();
    assert_eq!(folder.read("old.folded"), folder.gmonr("export exe --format folded").bytes());
    on_windows(&folder, "export exe --format folded -o NUL").bytes();
    assert!(!folder.path("NUL").exists());
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn a_debug_link_is_followed() {
    let folder = Folder::with("work_tree_inline_g");
    folder.shell("objcopy --only-keep-debug exe symbols; objcopy --strip-all --add-gnu-debuglink=symbols exe").bytes();
    assert_has(&on_windows(&folder, "top exe").text(), &["leaf_accumulate"]);
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn recording_is_refused_with_the_way_round_it() {
    on_windows(&Folder::with("cycles"), "run -n 5 -- exe").assert_fails(2, &["only on Linux", "-pg"]);
}

#[test]
#[ignore = "run by .ci/other-systems"]
fn firmware_is_recorded_and_saved() {
    let folder = Folder::with("cycles");
    build(&folder, CORTEX_M, "arm-none-eabi-gcc -mcpu=cortex-m3 -O2", "exe");
    let qemu = Qemu::start(&folder, &format!("{} -kernel exe", CORTEX_M.0));
    on_windows(&folder, &format!("run --remote {} --duration 1 -o saved -- exe", qemu.address)).bytes();
    assert_same(&folder, "export --format folded saved", "export --format folded saved");
    assert_has(&folder.gmonr("export --format folded saved").text(), &["task;work"]);
}
