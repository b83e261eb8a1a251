#![no_main]

mod commands;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| commands::run(bytes, "GMON", &format!("{}/cycles/exe", commands::FIXTURES)));
