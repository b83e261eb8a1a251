#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    gmonr::collect_after_writes(bytes);
});
