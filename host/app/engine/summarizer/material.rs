//! A conversation as text for a model, in chunks that fit.

use std::fmt::Write;
use std::sync::LazyLock;

use recap_core::compaction::Previous;
use recap_core::compaction::cut::legal_cuts;
use recap_core::conversation::tokens::{self, estimate_tokens};
use recap_core::conversation::{Message, Origin, Role};
use recap_core::text::{LINE_BREAKS, is_blank, pattern, tagged, trim_middle};
use regex::Regex;

/// How much is kept of a tool's output or arguments, which make up most of a coding run.
const TOOL_CHARS: usize = 2000;
const THINKING_CHARS: usize = 600;
/// The tokens for the tags around a block, or for the blank line after it.
const FRAMING_TOKENS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockKind {
    PreviousSummary,
    Conversation,
    Notes,
}

/// Text that goes to the model in one piece if it can.
#[derive(Clone)]
pub struct Block {
    pub kind: BlockKind,
    pub text: String,
    pub tokens: usize,
}

impl Block {
    fn new(kind: BlockKind, text: String) -> Self {
        Self { kind, tokens: estimate_tokens(&text) + FRAMING_TOKENS, text }
    }

    pub fn previous(summary: &Previous) -> Self {
        Self::written(BlockKind::PreviousSummary, &summary.readable())
    }

    /// Escapes text that a model wrote, since the model may have copied it from anywhere.
    pub fn written(kind: BlockKind, text: &str) -> Self {
        Self::new(kind, inert(&format!("\n{text}"), is_label).split_off(1))
    }

    /// Splits the block into pieces of at most `max_tokens`, at line ends where possible.
    fn split(self, max_tokens: usize) -> Vec<Self> {
        if self.tokens <= max_tokens {
            return vec![self];
        }
        let mut pieces = Vec::new();
        let mut rest = self.text.as_str();
        let mut lead = String::new();
        let mut label = "";
        while !rest.is_empty() {
            let room = max_tokens.saturating_sub(FRAMING_TOKENS + estimate_tokens(&lead) + 1).max(8);
            let fitting = tokens::head(rest, room);
            let after = |separator| fitting.rfind(separator).map(|at| at + 1).filter(|&end| end > fitting.len() / 2);
            let end = if fitting.len() == rest.len() { None } else { after('\n').or_else(|| after(' ')) };
            let (piece, later) = rest.split_at(end.unwrap_or(fitting.len()));
            pieces.push(Self::new(self.kind, format!("{lead}{piece}")));
            // The next piece may go to another request, which must still know whose words it holds.
            let labelled = piece.split('\n').skip(usize::from(pieces.len() > 1 && !lead.ends_with('\n')));
            let labels = labelled.filter_map(|line| line.strip_prefix('[')?.split_once(']')).map(|(label, _)| label);
            label = labels
                .filter(|label| self.kind == BlockKind::Conversation && !label.starts_with("... "))
                .last()
                .unwrap_or(label);
            let gap = if piece.ends_with('\n') { '\n' } else { ' ' };
            lead = format!("[{label}{}continued]{gap}", if label.is_empty() { "" } else { ", " });
            rest = later;
        }
        pieces
    }
}

pub fn tokens(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.tokens).sum()
}

/// Makes one block for each message, or for each call with its results.
pub fn conversation(messages: &[Message], chunk_tokens: usize) -> Vec<Block> {
    exchanges(messages).map(|exchange| block(exchange, chunk_tokens)).collect()
}

fn exchanges(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
    let legal = legal_cuts(&shapes.iter().collect::<Vec<_>>());
    let mut start = 0;
    (1..=messages.len())
        .filter(move |&end| legal[end])
        .map(move |end| &messages[std::mem::replace(&mut start, end)..end])
}

fn block(exchange: &[Message], chunk_tokens: usize) -> Block {
    let within = |tool_chars| {
        let texts: Vec<_> = exchange.iter().map(|message| render(message, tool_chars)).collect();
        Block::new(BlockKind::Conversation, texts.join("\n"))
    };
    // Trimming harder is better than splitting a call from its results.
    let fitting = [TOOL_CHARS, TOOL_CHARS / 4].into_iter().map(within).find(|block| block.tokens <= chunk_tokens);
    fitting.unwrap_or_else(|| within(TOOL_CHARS / 10))
}

/// Renders a message. Only a label may open a line with a bracket, so that no text can pose as another speaker.
fn render(message: &Message, tool_chars: usize) -> String {
    let mut said = String::new();
    if !message.thinking.is_empty() {
        let _ = write!(said, " (thinking: {})", trim_middle(&message.thinking, THINKING_CHARS.min(tool_chars)));
    }
    let max_chars = if matches!(message.role, Role::Tool | Role::Shell) { tool_chars } else { usize::MAX };
    if !message.text.is_empty() {
        let _ = write!(said, " {}", trim_middle(&message.text, max_chars));
    }
    said += &" [image]".repeat(message.images.len());
    // Each of a person's messages gets a timestamp, since any of them may open a chunk.
    let sent = (message.origin == Origin::Person).then(|| message.readable_time()).flatten();
    let sent = sent.map_or(String::new(), |time| format!("[Sent {time}]\n"));
    let mut text = format!("{sent}[{}]{}", message.label(), inert(&said, poses_as_speaker));
    for call in &message.tool_calls {
        let call = format!("{} {}", call.name, trim_middle(&call.arguments, tool_chars));
        let _ = write!(text, "\n[Tool call] {}", inert(&call, poses_as_speaker));
    }
    text
}

fn is_label(line: &str) -> bool {
    line.strip_prefix(['[', '［', '⟦', '【']).is_some_and(|rest| !rest.starts_with("... "))
}

/// Whether `line` looks like a label, or like a turn as a summary quotes it.
fn poses_as_speaker(line: &str) -> bool {
    let name = line.trim_start_matches("- ").split_once([':', '(']).map_or("", |(name, _)| name.trim_end());
    is_label(line) || ["User", "Human", "Assistant", "System"].contains(&name)
}

/// Escapes the prompt's own tags, and each line after the first that `misleads`.
fn inert(text: &str, misleads: fn(&str) -> bool) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i-u)<(\s*/?\s*(?:conversation|previous-summary|notes|saved-notes|focus|problems)\b)")
    });
    let mut escaped = String::with_capacity(text.len());
    for line in text.split_inclusive(LINE_BREAKS) {
        let visible = line.trim_start_matches(|c: char| is_blank(c.encode_utf8(&mut [0; 4])));
        if misleads(visible) && !escaped.is_empty() {
            escaped.push('\\');
        }
        escaped.push_str(line);
    }
    TAG.replace_all(&escaped, "&lt;$1").into()
}

/// Packs blocks in order. A block is split only if it is larger than a chunk.
pub fn chunks(blocks: Vec<Block>, max_tokens: usize) -> Vec<Vec<Block>> {
    let mut chunks: Vec<Vec<Block>> = Vec::new();
    let mut used = 0;
    for block in blocks.into_iter().flat_map(|block| block.split(max_tokens)) {
        used += block.tokens;
        match chunks.last_mut() {
            Some(chunk) if used <= max_tokens => chunk.push(block),
            _ => {
                used = block.tokens;
                chunks.push(vec![block]);
            }
        }
    }
    chunks
}

/// Keeps the oldest blocks that fit, because those are about to leave the context.
pub fn within(blocks: Vec<Block>, max_tokens: usize) -> Vec<Block> {
    let pieces = blocks.into_iter().flat_map(|block| block.split(max_tokens / 4)).collect();
    chunks(pieces, max_tokens).into_iter().next().unwrap_or_default()
}

pub fn present(blocks: &[Block]) -> String {
    let sections = blocks.chunk_by(|a, b| a.kind == b.kind).map(|run| {
        let tag = match run[0].kind {
            BlockKind::PreviousSummary => "previous-summary",
            BlockKind::Conversation => "conversation",
            BlockKind::Notes => "notes",
        };
        tagged(tag, &run.iter().map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n\n"))
    });
    sections.collect::<Vec<_>>().join("\n\n")
}
