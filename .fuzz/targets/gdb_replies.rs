#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    gmonr::parse_replies(bytes);
});
