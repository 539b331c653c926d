//! What people take back: a value, as in "no, 9090", or a whole request, as in "never mind".
//!
//! A stale value that is followed by its correction does less harm than a lost one, so in doubt nothing is taken back.

use std::sync::LazyLock;

use foldhash::HashSet;
use rayon::prelude::*;
use regex::Regex;

use super::{MIN_SHARE, Message, Origin, Retraction};
use crate::text::{head, keywords, pattern};

/// A longer message is mostly pasted, or about more than one thing.
const MAX_CORRECTION_BYTES: usize = 600;
/// The number of earlier messages that a correction is compared with, and the length that is scanned of each.
const MESSAGES_BACK: usize = 40;
const SCANNED_CHARS: usize = 3000;
/// Shorter values, such as `7`, mean too many things.
const MIN_VALUE_BYTES: usize = 3;

/// Words that a correction needs for its grammar, and that do not say what it is about.
const GLUE: &str = "a an the it its it's s is are was be to that this make use i meant mean should our my on at of for now please \
    instead rather der die das es ist auf le la c est el";

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"[0-9A-Za-z_\u{c0}-\u{52f}]";
    pattern(&format!(r"[#/]?{letter}+(?:[./:@-]+{letter}+|,[0-9]{{3}})*|[\u{{3040}}-\u{{d7af}}]"))
});
static CORRECTING: LazyLock<Regex> = LazyLock::new(|| {
    let opening = "no|nope|sorry|oops|wait|actually|correction|i meant?|nein|korrektur|non|pardon|perdón|não|нет";
    let inside = "make that|make it|instead|rather than|changed to|moved to|stattdessen|plutôt|en vez|вместо";
    pattern(&format!(r"^(?:{opening})(?:[ ,.!:]|$)|{inside}|不对|改成|改为|更正|いや|訂正|아니|정정"))
});
static ADDING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^| )(?:too|also|as well|and|auch|und|aussi|et|también|também|тоже)(?:[ ,.!]|$)|也|[?？]")
});
static DENYING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[ (])(?:not|instead of|rather than|nicht|statt|pas|вместо|не) $|不是$"));
static CANCELLING: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = "never ?mind|nvm|forget (?:about|it|that|the)|(?:cancel|scrap|scratch|drop) (?:it|that)|(?:cancel|scrap|scratch) the|don'?t bother|\
        vergiss (?:es|das)|lass es|laisse tomber|olvídalo|déjalo|esquece|lascia perdere|boş ver|забудь|отбой";
    pattern(&format!(
        r"^(?:[^ ]+ ){{0,2}}?(?:{phrases})(?: ([^,.!;]*)|[,.!;]|$)|^.{{0,4}}(?:算了|不用了|やっぱりいい|やっぱりやめ|됐어)"
    ))
});
pub(super) static PATTERNS: [&LazyLock<Regex>; 5] = [&WORD, &CORRECTING, &ADDING, &DENYING, &CANCELLING];

/// Fills in each message's retraction. `summary` covers what was said before `messages`.
pub fn mark(messages: &mut [Message], summary: &str) {
    let people = Vec::from_iter((0..messages.len()).filter(|&position| messages[position].origin == Origin::Person));
    let turns = people.par_iter().enumerate().with_min_len(MIN_SHARE);
    let found: Vec<_> = turns.map(|(turn, &at)| retraction(&messages[..=at], &people[..turn], summary)).collect();
    for (position, retraction) in people.into_iter().zip(found) {
        messages[position].retraction = retraction;
    }
}

/// Returns what the last of `messages` retracts. `people` has the positions of the earlier ones that a person wrote.
fn retraction(messages: &[Message], people: &[usize], summary: &str) -> Retraction {
    let Some((message, before)) = messages.split_last().filter(|(it, _)| it.text.len() <= MAX_CORRECTION_BYTES) else {
        return Retraction::default();
    };
    let earlier = people.iter().rev().take(MESSAGES_BACK).map(|&earlier| &before[earlier]);
    let own = earlier.clone().filter(|earlier| earlier.speaker == message.speaker);
    let own = own.map(|earlier| head(&earlier.text, SCANNED_CHARS));
    let speaks = |line: &&str| message.speaker.as_ref().is_none_or(|name| line.contains(name));
    let summarized = summary.lines().rev().filter(speaks).take(MESSAGES_BACK.saturating_sub(people.len()));
    let reply = before.last().filter(|reply| reply.origin == Origin::Agent).map(|it| head(&it.text, SCANNED_CHARS));
    // A bare "never mind" cannot cancel another person's request.
    let is_own_request = earlier.clone().next().is_none_or(|last| last.speaker == message.speaker);
    let requests = earlier.map(|earlier| head(&earlier.text, SCANNED_CHARS));
    let values = corrected_values(&message.text, own.chain(summarized), reply);
    Retraction {
        cancels: cancels(&message.text, is_own_request, requests.chain(summary.lines().rev()).take(3)),
        corrects: !values.is_empty() || CORRECTING.is_match(&message.text.trim().to_lowercase()),
        values,
    }
}

/// Returns the values that were retracted and that no person has given again since.
pub fn stale_values<'a>(messages: impl Iterator<Item = &'a Message>) -> HashSet<&'a str> {
    let mut stale = HashSet::default();
    for message in messages.filter(|message| message.origin == Origin::Person) {
        if !stale.is_empty() {
            words(head(&message.text, SCANNED_CHARS)).for_each(|word| _ = stale.remove(word));
        }
        stale.extend(message.retraction.values.iter().map(String::as_str));
    }
    stale
}

/// Returns whether `text` cancels a request. "Never mind the typos" does so only if a recent one was about typos.
fn cancels<'a>(text: &str, is_own_request: bool, mut requests: impl Iterator<Item = &'a str>) -> bool {
    let text = text.trim().to_lowercase().replace('’', "'");
    let Some(found) = CANCELLING.captures(&text) else { return false };
    let objects: Vec<_> = keywords(found.get(1).map_or("", |clause| clause.as_str())).collect();
    let objects: Vec<_> =
        objects.iter().filter(|word| !["that", "this", "then", "about"].contains(&&***word)).collect();
    objects.is_empty() && is_own_request
        || requests.any(|request| keywords(request).any(|word| objects.contains(&&word)))
}

/// Returns the values that `text` replaces. `earlier` is what the same person said, newest first.
fn corrected_values<'a>(
    text: &str,
    earlier: impl Iterator<Item = &'a str> + Clone,
    reply: Option<&'a str>,
) -> Vec<String> {
    let mut stale = Vec::new();
    for sentence in text.split(['\n', '。']).flat_map(|line| line.split(". ")).map(str::trim) {
        let values: Vec<_> = words(sentence).filter(|word| is_value(word)).collect();
        let lower = sentence.to_lowercase();
        if values.is_empty() || ADDING.is_match(&lower) {
            continue;
        }
        let before = |value: &str| sentence[..value.as_ptr().addr() - sentence.as_ptr().addr()].to_lowercase();
        let (denied, given): (Vec<&str>, Vec<_>) = values.iter().partition(|value| DENYING.is_match(&before(value)));
        let is_replaced = |old: &&str| given.iter().any(|new| are_alike(old, new));
        if !denied.is_empty() {
            stale.extend(denied.into_iter().filter(is_replaced).map(String::from));
            continue;
        }
        if !CORRECTING.is_match(&lower) {
            continue;
        }
        for new in given {
            // The word before a value labels it. A value with no label refers to what was said last.
            let lead = before(new);
            let lead = CORRECTING.replace_all(&lead, " ");
            let label = words(&lead).filter(|word| !GLUE.split(' ').any(|glue| glue == *word)).last();
            let old = match label {
                Some(label) => earlier.clone().find_map(|said| only_like(new, said, Some(label))),
                None => {
                    let offers = |reply: &&str| {
                        reply.trim_end().ends_with(['?', '？'])
                            || words(reply).any(|it| is_value(it) && are_alike(it, new))
                    };
                    reply.filter(offers).or_else(|| earlier.clone().next()).and_then(|said| only_like(new, said, None))
                }
            };
            stale.extend(old.filter(|old| !values.contains(old)).map(String::from));
        }
    }
    stale
}

/// Returns the value in `said` that is like `new` and closely follows `label`, if there is exactly one.
fn only_like<'a>(new: &str, said: &'a str, label: Option<&str>) -> Option<&'a str> {
    let words: Vec<_> = words(said).collect();
    let is_labelled = |at: usize| {
        label.is_none_or(|label| {
            words[at.saturating_sub(4)..at].iter().any(|word| word.to_lowercase().starts_with(label))
        })
    };
    let mut alike = (0..words.len()).filter(|&at| is_value(words[at]) && are_alike(words[at], new) && is_labelled(at));
    let first = words[alike.next()?];
    alike.all(|at| words[at] == first).then_some(first)
}

/// Splits `text` into words, keeping paths and numbers whole. A character of an unspaced script is a word.
fn words(text: &str) -> impl Iterator<Item = &str> {
    WORD.find_iter(text).map(|word| word.as_str())
}

fn is_value(word: &str) -> bool {
    word.len() >= MIN_VALUE_BYTES && word.contains(|c: char| c.is_ascii_digit() || "./@_".contains(c))
}

/// Returns whether one value could replace the other, as two ports, two times or two paths can.
fn are_alike(old: &str, new: &str) -> bool {
    let form = |value: &str| {
        let has_letters = value.contains(char::is_alphabetic);
        let signs = ['@', '/', ':', '#'].map(|sign| value.contains(sign));
        (has_letters, signs, value.contains('.'), !has_letters || value.contains(|c: char| c.is_ascii_digit()))
    };
    form(old) == form(new) && (form(old).0 || old.len().abs_diff(new.len()) <= 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    /// Marks a dialogue whose lines start with their speaker. The speaker `Agent` is the agent.
    fn marked(lines: &[&str], summary: &str) -> Vec<Message> {
        let message = |line: &&str| match line.split_once("> ") {
            Some(("Agent", text)) => assistant(text),
            Some((name, text)) => user(text).by(Origin::Person, name),
            None => user(*line),
        };
        let mut messages = Vec::from_iter(lines.iter().map(message));
        mark(&mut messages, summary);
        messages
    }

    fn last(lines: &[&str]) -> Retraction {
        marked(lines, "").pop().unwrap().retraction
    }

    #[test]
    fn a_correction_retracts_only_the_value_that_it_replaces() {
        let cases: &[(&[&str], &str)] = &[
            (&["Serve on port 8080.", "No, 9090."], "8080"),
            (&["Use 9090, not 8080."], "8080"),
            (&["Port 8080, and a budget of only 5000.", "Actually, the port is 9090."], "8080"),
            (&["Write to out/a.csv.", "Sorry, I meant out/b.csv"], "out/a.csv"),
            (&["Book a table.", "Agent> Is 19:30 fine?", "No, 20:00"], "19:30"),
            (&["Das Budget ist 2000 Euro.", "Korrektur: Das Budget ist 3500 Euro."], "2000"),
            (&["预算是8000元。", "预算改成6000元。"], "8000"),
            (&["Ada> The budget is 500.", "Ada> Actually, the budget is 900."], "500"),
            (&["Ada> The budget is 500.", "Ben> Actually, the budget is 900."], ""),
            (&["Serve on port 8080.", "Actually, port 9090 too."], ""),
            (&["Serve on port 8080.", "Wait, port 9090?"], ""),
            (&["Keep logs for 100 days.", "Actually, keep backups for 300 days."], ""),
            (&["Keep logs for 100 days.", "Actually, keep logs for 300 days."], "100"),
            (&["Serve on port 8080.", "Metrics use port 9090."], ""),
            (&["Serve on port 8080.", "No, out/b.csv"], ""),
            (&["Serve on 8080 or 8081.", "No, 9090."], ""),
            (&["Serve on port 8080.", "Actually, the budget is 9090."], ""),
        ];
        for (lines, stale) in cases {
            assert_eq!(last(lines).values.join(" "), *stale, "{lines:?}");
        }
        assert_eq!(marked(&["Actually, port 9090."], "User: Serve on port 8080.")[0].retraction.values, ["8080"]);
    }

    #[test]
    fn a_remark_or_an_addition_retracts_nothing() {
        let cases = [
            ["I am allergic to peanuts.", "Oh, and I am allergic to shellfish too."],
            ["Never delete the production database.", "Wait, the production database is slow."],
            ["Always run the tests.", "Sorry, the tests are in src/it."],
            ["Never push to main.", "Actually, push the branch now."],
            ["Keep logs for 7 days.", "Actually, keep backups for 30 days."],
            ["Never book night flights.", "Book the flights for Tuesday instead."],
        ];
        for lines in cases {
            assert!(last(&lines).values.is_empty() && !last(&lines).cancels, "{lines:?}");
        }
    }

    #[test]
    fn corrections_and_cancellations_are_recognized_by_their_wording() {
        let pasted = format!("Never mind. {}", "log ".repeat(200));
        assert_separates(
            |text| last(&["Ada> Translate the brochure.", text]).cancels,
            &["Ada> Never mind.", "Ada> ok, scrap that", "Ada> Don’t bother", "Ada> 算了", "Ben> Forget the brochure."],
            &[
                "Ben> Never mind.",
                "Ada> Never mind the typos.",
                "Ada> I would really never mind.",
                &format!("Ada> {pasted}"),
                "Agent> Never mind.",
            ],
        );
        assert_separates(
            |text| last(&[text]).corrects,
            &["No, the red one.", "Use tabs instead."],
            &["Nobody knows.", "Go on."],
        );
    }

    #[test]
    fn a_value_is_stale_until_a_person_gives_it_again() {
        let is_stale =
            |line: &str| stale_values(marked(&["Port 8080.", "No, 9090.", line], "").iter()).contains("8080");
        assert_separates(is_stale, &["Go on.", "Agent> It was 8080."], &["Back to 8080."]);
    }
}
