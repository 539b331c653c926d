//! `recap context`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::{Options, terminal};
use crate::Transcript;
use crate::message::Message;
use crate::text::printable;
use crate::transcript::system_prompt;

#[derive(clap::Args)]
pub struct Args {
    /// An OpenClaw or pi transcript
    file: PathBuf,
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let transcript = Transcript::open(&args.file)?;
    let context = transcript.context()?;
    transcript.warnings_in(&context).iter().for_each(|warning| terminal::warning(warning));

    // A message at a time, so that a context of any size takes little memory.
    let mut out = BufWriter::new(io::stdout().lock());
    if options.json {
        let rest = context.items.iter().map(|item| transcript.message_json(item));
        write!(out, "[")?;
        for (position, message) in context.leading_messages().into_iter().map(Ok).chain(rest).enumerate() {
            write!(out, "{}\n{}", if position == 0 { "" } else { "," }, message?)?;
        }
        writeln!(out, "\n]")?;
    } else {
        if let Some(system) = transcript.system_message(&context)? {
            write_block(&mut out, "System", &system_prompt(&system))?;
        }
        if let Some(summary) = context.summary() {
            write_block(&mut out, "Summary", summary)?;
        }
        for item in context.conversation() {
            let message = transcript.message(item)?;
            if !message.hidden {
                write_block(&mut out, &message.label(), &body(&message))?;
            }
        }
    }
    Ok(out.flush()?)
}

fn write_block(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{}\n{}\n", console::style(format!("── {} ──", printable(label))).bold(), printable(text).trim_end())
}

pub fn body(message: &Message) -> String {
    let thinking = (!message.thinking.is_empty()).then(|| format!("(thinking) {}", message.thinking));
    let text = (!message.text.is_empty()).then(|| message.text.clone());
    let images = message.images.iter().map(|media_type| format!("[image {media_type}]"));
    let calls = message.tool_calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments));
    thinking.into_iter().chain(text).chain(images).chain(calls).collect::<Vec<_>>().join("\n")
}
