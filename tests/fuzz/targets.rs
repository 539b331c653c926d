//! What must hold for any bytes. A build for fuzzing makes this a module of the library, to reach its readers.
#![allow(missing_docs)]

use std::sync::LazyLock;

use recap_core::compaction::frame::{self, Section};
use recap_core::compaction::recall::{Handle, Recall};
use recap_core::compaction::safeguard::{Layout, Safeguard, Suffix};
use recap_core::compaction::{MaskedSpan, Mode, Span, Unframed};
use recap_core::formats::array::Array;
use recap_core::formats::request::Document;
use recap_core::formats::wire::ARRAY_FORMATS;

use crate::config::{Config, ConfigSource};

fn scratch_file(bytes: &[u8]) -> std::path::PathBuf {
    let path = std::env::temp_dir().join(format!("recap-fuzz-{}.jsonl", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    path
}

/// They are a transcript or an error.
pub fn transcript(bytes: &[u8]) {
    if let Ok(transcript) = crate::Transcript::open(scratch_file(bytes)) {
        transcript.warnings();
        let _ = transcript.context_messages();
    }
}

/// An array that is read can be cut anywhere. The result is an array again, with its tail as it came.
pub fn arrays(bytes: &[u8]) {
    let Ok(document) = Document::parse(bytes) else { return };
    let named = ARRAY_FORMATS.map(Some);
    for format in [None, named[bytes.len() % named.len()]] {
        let Ok(array) = Array::read(&document, format) else { continue };
        let count = array.messages.len();
        for cut in [1, count / 2, count].into_iter().filter(|cut| (1..=count).contains(cut)) {
            let compacted = array.compacted(cut, "the summary");
            let text = compacted.applied_to(&document);
            let again = Document::parse(text.as_bytes()).expect("the result is JSON");
            assert_eq!(again.items.len(), compacted.items.len());
            Array::read(&again, format).expect("the result can be read");
            if cut < count && compacted.thinking_removed == 0 {
                assert_eq!(again.items.last().unwrap().json(), document.items.last().unwrap().json());
            }
        }
    }
}

/// They can be carried over as a summary. Inside a frame they come back as they went in, and forge no mark.
pub fn frame(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    carry_over(&text, if bytes.len().is_multiple_of(2) { Unframed::EndsInLists } else { Unframed::Unverified });

    // No fuzzer finds a frame's digest, so the bytes are also the parts of one.
    let mut parts = text.split('\0');
    let (author, body) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let all = [Section::Turns, Section::Work, Section::Failures, Section::Files, Section::Identifiers];
    let sections: Vec<_> = all.into_iter().zip(&mut parts).filter(|(_, text)| !text.is_empty()).collect();
    let after = parts.next().unwrap_or_default();
    let framed = frame::write(author, body, &sections) + after;
    let read = frame::read(&framed).expect("a frame is one");
    assert_eq!((read.body, read.after), (frame::without_marks(body).as_str(), Some(after)));
    let written = sections.iter().map(|(section, text)| (*section, frame::without_marks(text)));
    assert!(written.eq(read.sections.iter().map(|(section, text)| (*section, text.to_string()))));
    carry_over(&framed, Unframed::Unverified);

    assert!(read.recall.is_none());
    let recall = Recall::Archived(Handle([7; 16]));
    let linked = frame::with_recall(&frame::write(author, body, &sections), &recall) + after;
    let linked = frame::read(&linked).expect("a frame is one");
    assert!(linked.recall == Some(recall) && (linked.body, linked.after) == (read.body, read.after));
}

fn carry_over(summary: &str, unframed: Unframed) {
    const MAX_CHARS: usize = 2000;
    static CONFIG: LazyLock<Config> =
        LazyLock::new(|| Config::load(&ConfigSource::file(scratch_file(b"{}")), &mut Vec::new()).unwrap());
    let masked = MaskedSpan::new(
        Span { previous_summary: Some(summary.into()), unframed, ..Span::default() },
        None,
        &jiff::tz::TimeZone::UTC,
    );
    let body = masked.previous.readable();
    let layout = Layout { mode: Mode::Safeguard, suffix: Suffix::All, max_chars: MAX_CHARS, author: "next" };
    let next = Safeguard::new(masked.into(), &CONFIG.compaction, layout).assemble("next", &body, &[], usize::MAX);
    assert!(next.text.chars().count() <= MAX_CHARS);
    assert_eq!(frame::read(&next.text).expect("a frame is one").after, Some(""));
}
