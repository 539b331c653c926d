//! Turns, edits, restarts and compactions in a random order lose no message, and bring back none that was removed.

use super::*;

/// It lists the marks of all that it is given, once its model has answered.
const LISTS_MARKS: &str = "async ({ previousSummary, messages }) => {
  await llm.complete({ user: 'Wait.' });
  const texts = [previousSummary, ...messages.map((message) => message.text)];
  return [...new Set(texts.join(' ').match(/@\\d+/g))].join(' ');
}";

#[derive(Default)]
struct Agent {
    conversation: String,
    summary: Option<String>,
    /// The marks of the messages that the summary has replaced.
    replaced: Vec<String>,
    messages: Vec<Value>,
    marks: usize,
    /// A request to prepare, and the prompt that it waits for.
    preparing: Option<(Exchange, Value)>,
}

fn marks_in(messages: &[Value]) -> Vec<String> {
    messages.iter().map(|message| text_of(message).split(' ').next().unwrap().into()).collect()
}

impl Agent {
    fn step(&mut self, random: &mut fastrand::Rng) {
        self.marks += 1;
        let (mark, last) = (format!("@{}", self.marks), self.messages.last().cloned().unwrap_or_default());
        let words = format!("{mark} {}", filler(random.usize(150..300)));
        self.messages.push(match (last["role"].as_str(), last["content"][1]["id"].as_str()) {
            (_, Some(call)) => result(call, words),
            (Some("assistant") | None, _) => user(words),
            _ if random.bool() => assistant(words),
            _ => {
                let mut call = calls(&[(&mark, "read", json!({}))]);
                call["content"].as_array_mut().unwrap().insert(0, json!({ "type": "text", "text": words }));
                call
            }
        });
    }

    fn request(&self) -> Value {
        json!({ "messages": self.messages, "previousSummary": self.summary, "conversation": self.conversation, "tail": "cut" })
    }

    fn start_preparing(&mut self, server: &Server) {
        if self.preparing.is_none() {
            let exchange = Exchange::begin(server, "prepare", &self.request());
            self.preparing = exchange.prompt(server).map(|prompt| (exchange, prompt));
        }
    }

    fn finish_preparing(&mut self, server: &Server) {
        if let Some((exchange, prompt)) = self.preparing.take() {
            exchange.reply(server, &prompt, "Go.");
            exchange.finish(server, "Go.");
        }
    }

    /// Returns how the summary came about.
    fn compact(&mut self, server: &Server) -> &'static str {
        let committing = Exchange::begin(server, "commit", &self.request());
        self.finish_preparing(server);
        let (how, answer) = match committing.answer() {
            (200, answer) => ("prepared", answer),
            (404, refusal) => {
                let how = if refusal.to_string().contains("has changed") { "stale" } else { "unprepared" };
                (how, Exchange::begin(server, "summarize", &self.request()).finish(server, "Go.").0)
            }
            other => panic!("{other:?}"),
        };
        let summary = answer["summary"].as_str().unwrap_or_else(|| panic!("{answer}"));
        let cut = self.messages.len() - number(&answer["messagesKept"]);
        self.replaced.extend(marks_in(&Vec::from_iter(self.messages.drain(..cut))));
        assert_eq!(body(summary), self.replaced.join(" "), "{}, {how}", self.conversation);
        assert!(self.messages.first().is_none_or(|first| first["role"] != "toolResult"), "{}", self.conversation);
        self.summary = Some(summary.into());
        how
    }
}

#[test]
fn each_message_is_either_in_the_summary_or_in_the_tail() {
    let home = providing(LISTS_MARKS);
    let mut server = Server::start(home.compaction("keepRecentTokens", 600), &[]);
    let mut outcomes = Vec::new();
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut agent = Agent { conversation: format!("seed {seed}"), ..Agent::default() };
        for _ in 0..200 {
            let count = agent.messages.len();
            match random.u8(..100).saturating_add(if count < 12 { 100 } else { 0 }) {
                0..30 => agent.start_preparing(&server),
                30..38 => agent.finish_preparing(&server),
                38..52 => outcomes.push(agent.compact(&server)),
                52..56 => agent.messages.truncate(count - random.usize(1..6)),
                // The bridge dies.
                56..58 => agent.preparing = None,
                58 => {
                    server.running.signal(rustix::process::Signal::KILL).end();
                    (server, agent.preparing) = (Server::start(&home, &[]), None);
                }
                _ => agent.step(&mut random),
            }
        }
    }
    for how in ["prepared", "stale", "unprepared"] {
        assert!(outcomes.iter().filter(|&&it| it == how).count() >= 3, "too few were {how}: {outcomes:?}");
    }
}
