//! Any bytes are a transcript or an error, and never a panic or a hang.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = std::env::temp_dir().join(format!("recap-fuzz-{}.jsonl", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    if let Ok(transcript) = recap::Transcript::open(&path) {
        transcript.warnings();
        let _ = transcript.context_messages();
    }
});
