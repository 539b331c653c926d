//! Splits the text of one message in the user's role by author.
//!
//! Text is read from its start, and what a marker covers is never searched again,
//! so a marker inside outside text counts for nothing. What no marker covers is the person's.

use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use regex::Regex;

use super::envelopes::{self, paragraph_end};
use super::markers::{ANYWHERE, Extent, LEADING, Marker};
use super::{AgentKind, Agents, Message, Origin, Role};
use crate::text::pattern;

const QUEUE: &str = "[Queued messages while agent was busy]";
/// No agent nests more envelopes than this, and each may cost a search of the whole text.
const MAX_ENVELOPES: usize = 32;

/// Splits `message` into the parts that others wrote, followed by the person's words.
pub fn split(message: &Message, agents: Agents) -> Vec<Message> {
    let mut reader = Reader::new(message, agents);
    let rest = reader.opening(&message.text);
    let queue = rest.strip_prefix(QUEUE).filter(|_| agents.may_have(AgentKind::Openclaw));
    let Some(queue) = queue else { return reader.finish(rest) };
    let mut parts = reader.parts;
    for (sender, text) in queued(queue, agents) {
        // The message's own sender is only that of the last item.
        let mut item = Reader::new(message, agents);
        item.sender = sender.map(String::from);
        let rest = item.opening(text);
        parts.extend(item.finish(rest));
    }
    parts
}

struct Reader {
    agents: Agents,
    is_from_person: bool,
    sender: Option<String>,
    time: Option<i64>,
    local_time: Option<DateTime>,
    parts: Vec<Message>,
    words: Vec<String>,
}

impl Reader {
    fn new(message: &Message, agents: Agents) -> Self {
        let (is_from_person, sender, time) = (message.is_from_person, message.speaker.clone(), message.time);
        Self { agents, is_from_person, sender, time, local_time: None, parts: Vec::new(), words: Vec::new() }
    }

    /// Reads everything before the person's first word, and returns the rest.
    fn opening<'a>(&mut self, mut text: &'a str) -> &'a str {
        let mut envelopes = 0;
        loop {
            text = text.trim_start();
            if let Some((envelope, rest)) =
                (envelopes < MAX_ENVELOPES).then(|| envelopes::read(text, self.agents)).flatten()
            {
                envelopes += 1;
                // The first envelope wins, since the agent wrote it. A later one may have been typed.
                self.sender = self.sender.take().or(envelope.sender);
                self.time = self.time.or(envelope.sent.and_then(|sent| sent.time));
                self.local_time = self.local_time.or(envelope.sent.map(|sent| sent.local));
                self.words.extend(envelope.words);
                if let Some((origin, source, text)) = envelope.other {
                    self.add(origin, &source, &text);
                }
                if let Some(source) = envelope.forwarded_from {
                    self.add(Origin::Outside, &format!("forwarded from {source}"), rest);
                    return "";
                }
                text = rest;
            } else if let Some((marker, end)) = self.leading_marker(text) {
                self.add(marker.origin, marker.source, &text[..end]);
                text = &text[end..];
            } else {
                return text;
            }
        }
    }

    fn leading_marker(&self, text: &str) -> Option<(&'static Marker, usize)> {
        // OpenClaw puts its own lines before the time that it adds to a person's words.
        let is_in_envelope =
            |marker: &Marker| self.sender.is_some() || self.local_time.is_some() && marker.opening == "System:";
        let applies = |marker: &&Marker| match marker.origin {
            // Whoever sent it, what they quote or forward is not their own.
            Origin::Outside if !marker.is_ambiguous => true,
            _ => marker.is_prefix || !(self.is_from_person || marker.is_ambiguous && is_in_envelope(marker)),
        };
        let mut markers = LEADING.iter().filter(applies).chain(ANYWHERE).filter(|marker| self.agents.uses(marker));
        markers.find_map(|marker| Some((marker, marker.end_in(text)?)))
    }

    fn finish(mut self, text: &str) -> Vec<Message> {
        let mut read = 0;
        for (marker, place) in marked(text, self.agents) {
            self.words.push(text[read..place.start].into());
            self.add(marker.origin, marker.source, &text[place.clone()]);
            read = place.end;
        }
        self.words.push(text[read..].into());
        let words: Vec<_> = self.words.iter().map(|words| words.trim()).filter(|words| !words.is_empty()).collect();
        let person = Message::new(Role::User, words.join("\n")).by(Origin::Person, &self.sender.unwrap_or_default());
        self.parts.push(person);
        self.parts.iter_mut().for_each(|part| (part.time, part.local_time) = (self.time, self.local_time));
        self.parts
    }

    fn add(&mut self, origin: Origin, source: &str, text: &str) {
        let part = Message::new(Role::Custom, text.trim()).by(origin, source);
        match self.parts.last_mut().filter(|last| last.origin == origin && last.speaker == part.speaker) {
            Some(last) => last.add_text(part.text),
            None => self.parts.push(part),
        }
    }
}

/// Returns each range of `text` that a marker covers, in order.
fn marked(text: &str, agents: Agents) -> Vec<(&'static Marker, Range<usize>)> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let openings: Vec<_> = ANYWHERE.iter().map(|marker| regex::escape(marker.opening)).collect();
        pattern(&openings.join("|"))
    });
    let mut found = Vec::new();
    // A marker that has no closing tag from here on has none later either, so it is not searched again.
    let mut unclosed = Vec::new();
    let mut read = 0;
    while let Some(opening) = OPENING.find_at(text, read) {
        read = opening.end();
        if opens_code(&text[..opening.start()]) || unclosed.contains(&opening.as_str()) {
            continue;
        }
        let mut markers = ANYWHERE.iter().filter(|marker| agents.uses(marker));
        match markers.find_map(|marker| Some((marker, marker.end_in(&text[opening.start()..])?))) {
            Some((marker, length)) => {
                read = opening.start() + length;
                found.push((marker, opening.start()..read));
            }
            None => unclosed.push(opening.as_str()),
        }
    }
    found
}

/// Returns the sender and the text of each item in OpenClaw's queue.
fn queued(queue: &str, agents: Agents) -> Vec<(Option<&str>, &str)> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?mR)^---\r?\nQueued #([0-9]+)(?: \(from (.*)\))?$"));
    let mut covered = marked(queue, agents).into_iter().map(|(_, place)| place).peekable();
    let mut items = Vec::new();
    let (mut sender, mut start) = (None, 0);
    for item in ITEM.captures_iter(queue) {
        let place = item.get_match().range();
        while covered.next_if(|covered| covered.end <= place.start).is_some() {}
        let is_covered = covered.peek().is_some_and(|covered| covered.contains(&place.start));
        if !is_covered && item[1].parse() == Ok(items.len() + 1) {
            items.push((sender, &queue[start..place.start]));
            (sender, start) = (item.get(2).map(|name| name.as_str()), place.end);
        }
    }
    items.push((sender, &queue[start..]));
    items
}

/// Whether `before` ends in a backtick that opens inline code, in which a person only mentions a marker.
fn opens_code(before: &str) -> bool {
    let closes_code =
        before.trim_end_matches('`').ends_with(|c: char| c.is_ascii_graphic() && !"([{\"'*/:".contains(c));
    before.ends_with('`') && !closes_code
}

impl Marker {
    /// Returns the end of the text that this marker covers, if `text` starts with the marker.
    fn end_in(&self, text: &str) -> Option<usize> {
        let inside = text.strip_prefix(self.opening)?;
        let after = |sign: &str, found: Option<usize>| found.map(|at| at + sign.len());
        let length = match self.extent {
            Extent::Message => inside.len(),
            Extent::Line => inside.find('\n').unwrap_or(inside.len()),
            Extent::Paragraph => {
                let line_end = inside.find('\n').map_or(inside.len(), |at| at + 1);
                line_end + paragraph_end(&inside[line_end..])
            }
            Extent::Through(sign) => after(sign, inside.rfind(sign)).unwrap_or(inside.len()),
            Extent::Before(sign) => inside.find(sign)?,
            Extent::LastClosing(tag) => after(tag, inside.rfind(tag))?,
            Extent::Closing(tag) => {
                let first = inside.find(tag)?;
                let next_opening = inside[first..].find(self.opening).map_or(inside.len(), |at| first + at);
                after(tag, inside[..next_opening].rfind(tag))?
            }
            Extent::MatchingId(closing) => {
                let id = inside.split_inclusive(">>>").next().unwrap_or_default();
                let closing_tag = format!("{closing}{id}");
                after(&closing_tag, inside.find(&closing_tag)).unwrap_or(inside.len())
            }
        };
        inside[..length].contains(self.with).then_some(self.opening.len() + length)
    }
}
