//! `recap context`.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use recap_core::conversation::Agents;
use recap_core::planning::pruning::prune;
use recap_core::planning::{Outline, Situation};
use recap_core::text::{count, printable, thousands};

use super::{GlobalOptions, terminal};
use crate::storage::transcript::{Context, Transcript};

#[derive(clap::Args)]
pub struct Args {
    /// A transcript of OpenClaw, pi, Claude Code or Codex
    file: PathBuf,
    /// Trim old tool results as contextPruning would
    #[arg(long)]
    pruned: bool,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let transcript = options.open_context(&args.file)?;
    let context = transcript.context()?;
    transcript.warnings_in(&context).iter().for_each(|warning| terminal::warning(warning));

    let pruned = if args.pruned { pruned_texts(&transcript, &context, options).await? } else { HashMap::new() };

    // Messages are written one at a time, so that a context of any size takes little memory.
    let mut out = BufWriter::new(io::stdout().lock());
    if options.json {
        let rest = context.items.iter().map(|item| {
            let mut message = transcript.message_json(item)?;
            if let Some(text) = pruned.get(&item.entry) {
                recap_core::formats::pi::messages::replace_content(&mut message, text);
            }
            recap_core::Result::<_>::Ok(message)
        });
        write!(out, "[")?;
        for (position, message) in context.leading_messages().into_iter().map(Ok).chain(rest).enumerate() {
            write!(out, "{}\n{}", if position == 0 { "" } else { "," }, message?)?;
        }
        writeln!(out, "\n]")?;
    } else {
        if let Some(system) = transcript.system_prompt(&context)? {
            write_block(&mut out, "System", &system)?;
        }
        if let Some(summary) = context.summary().filter(|summary| !summary.is_empty()) {
            write_block(&mut out, "Summary", summary)?;
        }
        for item in context.conversation() {
            let message = transcript.message(item)?;
            if !message.hidden {
                write_block(
                    &mut out,
                    &transcript.label(&message),
                    &pruned.get(&item.entry).cloned().unwrap_or_else(|| message.body()),
                )?;
            }
        }
    }
    Ok(out.flush()?)
}

/// The new text of each entry that pruning changes.
async fn pruned_texts(
    transcript: &Transcript,
    context: &Context,
    options: &GlobalOptions,
) -> anyhow::Result<HashMap<usize, String>> {
    let setup = options.recap()?.setup_for(&transcript.scope());
    let (config, window) = (&setup.config.live.pruning, setup.models.conversation_window().await.tokens);
    let items: Vec<_> = context.conversation().collect();
    let messages = transcript.messages(&items)?;
    let outline = Outline::of(&messages, Agents::named(transcript.scope().kind()));
    let (mut changed, mut after) = (HashMap::new(), context.tokens());
    for (position, stub) in prune(&outline, &Situation::at_rest(after, context.summary_tokens(), window), config) {
        let (result, outlined) = (&messages[position], &outline.messages()[position]);
        let stubbed = result.with_stub(&stub.text(result, &outlined.tools[0], None));
        after = (after + stubbed.tokens()).saturating_sub(outlined.tokens());
        changed.insert(items[position].entry, stubbed.text);
    }
    let (before, after) = (thousands(context.tokens()), thousands(after));
    let state =
        if config.enabled { "" } else { " It is off until agents.defaults.contextPruning.mode is \"cache-ttl\"." };
    terminal::note(&format!(
        "Pruning trims {}: {before} → {after} tokens.{state}",
        count(changed.len(), "tool result")
    ));
    Ok(changed)
}

fn write_block(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{}\n{}\n", console::style(format!("── {} ──", printable(label))).bold(), printable(text).trim_end())
}
