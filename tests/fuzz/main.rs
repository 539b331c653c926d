//! The one fuzzer. `RECAP_FUZZ` names its target.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match std::env::var("RECAP_FUZZ").unwrap().as_str() {
    "transcript" => recap::fuzzing::transcript(bytes),
    "arrays" => recap::fuzzing::arrays(bytes),
    "frame" => recap::fuzzing::frame(bytes),
    other => panic!("there is no target {other}"),
});
