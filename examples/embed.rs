//! Compacts a transcript from your own program, without changing it.
//!
//! `cargo run --example embed -- examples/session.jsonl`

use recap::{CompactOptions, ConfigSource, Event, Recap};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let transcript = std::env::args().nth(1).ok_or("usage: embed TRANSCRIPT")?;
    let recap = Recap::new(ConfigSource::default())?;
    recap.subscribe(|event| {
        if let Event::ProviderFailed(failure) = event {
            eprintln!("{failure}");
        }
    });

    let mut options = CompactOptions::default();
    options.dry_run = true;
    let report = recap.compact(transcript, &options).await?;
    println!("{}", report.summary.or(report.reason).unwrap_or_default());
    println!("{} tokens became {}", report.tokens_before, report.tokens_after);
    Ok(())
}
