#![no_main]

mod commands;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let fixture = match bytes {
        [b'M', b'Z', ..] => "cycles_mingw64",
        [_, _, _, _, 1, 2, ..] => "cycles_powerpc",
        _ if bytes.len() > 40_000 => "cpp",
        _ => "work_tree_inline_g",
    };
    commands::run(bytes, "EXE", &format!("{}/{fixture}/gmon.out", commands::FIXTURES));
});
