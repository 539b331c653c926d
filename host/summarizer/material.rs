//! A conversation as text for a model, in chunks that fit.

use std::fmt::Write;

use crate::base::text::{tagged, trim_middle};
use crate::compaction::cut::legal_cuts;
use crate::conversation::tokens::{self, estimate_tokens};
use crate::conversation::{Message, Role};

/// What is kept of a tool's output or arguments, which are most of a coding run's bulk.
const TOOL_CHARS: usize = 2000;
const THINKING_CHARS: usize = 600;
const CONTINUED: &str = "[continued] ";
/// The tags around a block, or the blank line after it.
const FRAMING_TOKENS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    PreviousSummary,
    Conversation,
    Notes,
}

/// Text that goes to the model in one piece if it can.
#[derive(Clone)]
pub struct Block {
    pub kind: Kind,
    pub text: String,
    pub tokens: usize,
}

impl Block {
    pub fn new(kind: Kind, text: String) -> Self {
        Self { kind, tokens: estimate_tokens(&text) + FRAMING_TOKENS, text }
    }

    /// Pieces of at most `max_tokens`, cut at lines where that is possible.
    fn split(self, max_tokens: usize) -> Vec<Self> {
        if self.tokens <= max_tokens {
            return vec![self];
        }
        let room = max_tokens.saturating_sub(FRAMING_TOKENS + estimate_tokens(CONTINUED) + 1).max(8);
        let mut pieces = Vec::new();
        let mut rest = self.text.as_str();
        while !rest.is_empty() {
            let fitting = tokens::head(rest, room);
            let after = |separator| fitting.rfind(separator).map(|at| at + 1).filter(|&end| end > fitting.len() / 2);
            let end = if fitting.len() == rest.len() { None } else { after('\n').or_else(|| after(' ')) };
            let (piece, later) = rest.split_at(end.unwrap_or(fitting.len()));
            pieces.push(Self::new(self.kind, format!("{}{piece}", if pieces.is_empty() { "" } else { CONTINUED })));
            rest = later;
        }
        pieces
    }
}

pub fn tokens(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.tokens).sum()
}

/// One block for each message, or for each call with its results.
pub fn conversation(messages: &[Message], chunk_tokens: usize) -> Vec<Block> {
    let shapes: Vec<_> = messages.iter().map(Message::pairing).collect();
    let legal = legal_cuts(&shapes.iter().collect::<Vec<_>>());
    let mut blocks = Vec::new();
    let mut start = 0;
    for end in (1..=messages.len()).filter(|&end| legal[end]) {
        let group = |tool_chars| {
            let texts: Vec<_> = messages[start..end].iter().map(|message| render(message, tool_chars)).collect();
            Block::new(Kind::Conversation, texts.join("\n"))
        };
        // Trimming harder is better than parting a call from its results.
        let fitting = [TOOL_CHARS, TOOL_CHARS / 4].into_iter().map(group).find(|block| block.tokens <= chunk_tokens);
        blocks.push(fitting.unwrap_or_else(|| group(TOOL_CHARS / 10)));
        start = end;
    }
    blocks
}

/// The message as the model reads it at best.
pub fn as_seen(message: &Message) -> String {
    render(message, TOOL_CHARS)
}

fn render(message: &Message, tool_chars: usize) -> String {
    let mut text = format!("[{}]", message.label());
    if !message.thinking.is_empty() {
        let _ = write!(text, " (thinking: {})", trim_middle(&message.thinking, THINKING_CHARS.min(tool_chars)));
    }
    let max_chars = if matches!(message.role, Role::Tool | Role::Shell) { tool_chars } else { usize::MAX };
    if !message.text.is_empty() {
        let _ = write!(text, " {}", trim_middle(&message.text, max_chars));
    }
    text += &" [image]".repeat(message.images.len());
    for call in &message.tool_calls {
        let _ = write!(text, "\n[Tool call] {} {}", call.name, trim_middle(&call.arguments, tool_chars));
    }
    text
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

/// The blocks that fit. The oldest are about to leave the context, so the newest give way.
pub fn within(blocks: Vec<Block>, max_tokens: usize) -> Vec<Block> {
    let pieces = blocks.into_iter().flat_map(|block| block.split(max_tokens / 4)).collect();
    chunks(pieces, max_tokens).into_iter().next().unwrap_or_default()
}

pub fn present(blocks: &[Block]) -> String {
    let sections = blocks.chunk_by(|a, b| a.kind == b.kind).map(|run| {
        let tag = match run[0].kind {
            Kind::PreviousSummary => "previous-summary",
            Kind::Conversation => "conversation",
            Kind::Notes => "notes",
        };
        tagged(tag, &run.iter().map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n\n"))
    });
    sections.collect::<Vec<_>>().join("\n\n")
}
