//! An agent with one tool, whose conversation compacts itself.
//!
//! `cargo run --example agent -- ollama/llama3.1:8b agent.jsonl "What time is it?"`

use recap::{ConfigSource, Recap, Tool};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [model, transcript, question] = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)))
        .map_err(|_| "usage: agent MODEL TRANSCRIPT QUESTION")?;
    let mut source = ConfigSource::default();
    source.model = Some(model);
    let mut session = Recap::watching(source)?.session(transcript).await?;
    session.set_tools(vec![Tool::new(
        "clock",
        "The time now",
        serde_json::json!({ "type": "object", "properties": {} }),
    )]);

    let mut reply = session.send(&question, |text| print!("{text}")).await?;
    while !reply.tool_calls.is_empty() {
        let results: Vec<_> =
            reply.tool_calls.into_iter().map(|call| (call, Ok(jiff::ZonedDateTime::now().to_string()))).collect();
        reply = session.send_tool_results(&results, |text| print!("{text}")).await?;
    }
    println!();
    Ok(())
}
