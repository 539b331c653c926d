//! Removes outdated rules and values from earlier lines when a person corrects them.
//!
//! A stale line followed by its correction does less harm than a lost line, so doubtful cases keep both.

use crate::cues::Cues;
use crate::dialogue::{Speaker, SummaryLine};
use crate::text::{is_unspaced, keywords, sentences};

const CORRECTED_MARK: &str = "[corrected below]";
const GENERAL_VERBS: &str = "run check add update";
/// A correction is compared with this many earlier lines. Older lines stay, and the correction still follows them.
const MAX_LINES_BACK: usize = 120;
const MAX_CORRECTION_LENGTH: usize = 400;

/// Replaces the rules and values in `earlier` that `correction` supersedes. Returns whether it replaced a rule or was
/// given a stale value.
pub fn apply(correction: &SummaryLine, stale_values: &[String], earlier: &mut [SummaryLine]) -> bool {
    let start = earlier.len().saturating_sub(MAX_LINES_BACK);
    let earlier = &mut earlier[start..];
    let mut has_replaced = false;
    if correction.weighted_length() <= MAX_CORRECTION_LENGTH {
        let all_sentences = correction.pieces.iter().flat_map(|piece| sentences(&piece.text));
        for sentence in all_sentences.filter(|sentence| Cues::of(sentence).may_correct()) {
            // Where people have names, each corrects only their own rules.
            for line in earlier.iter_mut().filter(|line| line.speaker == correction.speaker) {
                has_replaced |= replace_rules(sentence, line);
            }
        }
    }
    for value in stale_values {
        replace_stale_value(value, earlier);
    }
    has_replaced || !stale_values.is_empty()
}

/// Replaces `value` with a mark in the last line where a person stated it, and in all later lines.
fn replace_stale_value(value: &str, earlier: &mut [SummaryLine]) {
    // A value does not end at a dot that joins it to more, as `1.2` is joined in `1.2.3`.
    let is_edge = |outward: &mut dyn Iterator<Item = char>| match outward.next() {
        Some('.') => !outward.next().is_some_and(|c| c.is_ascii_digit()),
        next => next.is_none_or(|c| !c.is_ascii_alphanumeric()),
    };
    let find = |text: &str| {
        let mut found = text.match_indices(value).map(|(at, _)| at);
        found.find(|&at| is_edge(&mut text[..at].chars().rev()) && is_edge(&mut text[at + value.len()..].chars()))
    };
    let states_value = |line: &SummaryLine| {
        matches!(line.speaker, Speaker::Person(_) | Speaker::EarlierSummary(_))
            && line.pieces.iter().any(|it| find(&it.text).is_some())
    };
    let start = earlier.iter().rposition(states_value).unwrap_or(earlier.len().saturating_sub(1));
    for piece in earlier[start..].iter_mut().flat_map(|line| &mut line.pieces) {
        while let Some(at) = find(&piece.text) {
            piece.text.replace_range(at..at + value.len(), CORRECTED_MARK);
        }
    }
}

fn replace_rules(correction: &str, line: &mut SummaryLine) -> bool {
    let (cues, correction_keywords) = (Cues::of(correction), keywords(correction));
    let is_replaced = |rule: &str| {
        let mut earlier = keywords(&rule.replace(|c: char| c.is_ascii_digit(), " "));
        let count = earlier.len();
        earlier.retain(|keyword| correction_keywords.contains(keyword));
        let (shared, changes_number) = (earlier.len(), has_digit(correction) && has_digit(rule));
        let is_enough = shared * 2 >= count || shared >= 2 && shared * 3 >= count && changes_number;
        // A long correction shares a word with almost anything short.
        if shared == 0 || !is_enough || shared * 5 < correction_keywords.len() || Cues::of(rule).rule_weight() == 0.0 {
            return false;
        }
        // Two rules that share only such a verb are about different things.
        if shared < count && earlier.iter().all(|keyword| keywords(GENERAL_VERBS).contains(keyword)) {
            return false;
        }
        // One shared word must be what the rule opens with: "send the invoices" corrects no "review the invoices".
        let opening = || rule.split(' ').map(keywords).find(|found| !found.is_empty()).unwrap_or_default();
        if shared == 1 && count > 1 && !changes_number && !opening().contains(&earlier[0]) {
            return false;
        }
        if changes_number && !counts_the_same_thing(rule, &correction_keywords) {
            return false;
        }
        let is_rule = cues.rule_weight() > 0.0;
        match Cues::of(rule).is_ban() {
            true => cues.is_explicit_correction() && shared == count || is_rule && changes_number,
            false => cues.is_explicit_correction() || is_rule || changes_number,
        }
    };
    let mut has_replaced = false;
    for piece in &mut line.pieces {
        let replaced: Vec<_> = sentences(&piece.text).filter(|rule| is_replaced(rule)).map(String::from).collect();
        for rule in replaced {
            piece.text = piece.text.replace(&rule, CORRECTED_MARK);
            has_replaced = true;
        }
    }
    has_replaced
}

/// Checks that the correction repeats the words before the rule's number, which say what it counts: "keep logs for 7
/// days" is not about backups.
fn counts_the_same_thing(rule: &str, correction: &[u32]) -> bool {
    let lead = rule.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    lead.contains(is_unspaced) || keywords(lead).iter().all(|keyword| correction.contains(keyword))
}

/// Whether a correction has changed `text`.
pub fn is_corrected(text: &str) -> bool {
    text.contains(CORRECTED_MARK)
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    /// Returns the first message's line after the later messages have been applied to it.
    fn first_line(messages: &[Fixture]) -> String {
        labelled_lines(&dialogue(messages)).remove(0)
    }

    #[test]
    fn a_correction_replaces_the_rule_that_it_is_about() {
        let cases = [
            ("Always indent with tabs.", "Actually, indent with two spaces instead."),
            ("Our budget is 5000 euros without flights.", "Actually, our budget is 6500 euros, my aunt is helping."),
            ("Keep logs for 7 days.", "Actually, keep logs for 30 days."),
            ("Never deploy on Fridays.", "I changed my mind, deploy on Fridays."),
            ("预算是8000元。", "预算改成6000元。"),
            ("预算必须控制在两千元以内。", "更正：预算必须控制在五千元以内。"),
            ("Das Budget muss unter 2000 Euro bleiben.", "Korrektur: Das Budget muss unter 3500 Euro bleiben."),
        ];
        for (rule, correction) in cases {
            let dialogue = dialogue(&[user(rule), user(correction)]);
            assert_eq!(labelled_lines(&dialogue), [format!("User: {CORRECTED_MARK}"), format!("User: {correction}")]);
            assert!(dialogue.lines[1].corrects, "{correction}");
        }
    }

    #[test]
    fn a_remark_a_question_or_an_addition_replaces_nothing() {
        let cases = [
            ("I am allergic to peanuts.", "Oh, and I am allergic to shellfish too."),
            ("Never delete the production database.", "Wait, the production database is slow."),
            ("Always run the tests.", "Sorry, the tests are in src/it."),
            ("Always run the tests.", "Actually, always run the linter."),
            ("Always review the invoices.", "Send the invoices to Omar instead."),
            ("Never push to main.", "Actually, push the branch now."),
            ("Keep logs for 7 days.", "Actually, keep backups for 30 days."),
            ("Never book night flights.", "Book the flights for Tuesday instead."),
            ("Always indent with tabs.", "Should we indent with spaces instead?"),
            ("The files indent with tabs.", "Indent with spaces instead."),
        ];
        for (rule, remark) in cases {
            let dialogue = dialogue(&[user(rule), user(remark)]);
            assert_eq!(labelled_lines(&dialogue)[0], format!("User: {rule}"));
            assert!(!dialogue.lines[1].corrects, "{remark}");
        }
    }

    #[test]
    fn only_the_corrected_sentence_is_replaced() {
        let messages = [user("Always use Java 17. Never log cards."), user("Actually, use Java 21.")];
        assert_eq!(first_line(&messages), "User: [corrected below] Never log cards.");
    }

    #[test]
    fn only_its_author_can_correct_a_rule() {
        let (rule, correction) = ("Always indent with tabs.", "Indent with spaces instead.");
        let cases = [
            (named("Ines", correction), true),
            (named("Omar", correction), false),
            (agent(correction), false),
            (outside("mail", correction), false),
        ];
        for (message, expected) in cases {
            assert_eq!(is_corrected(&first_line(&[named("Ines", rule), message.clone()])), expected, "{message:?}");
        }
    }

    #[test]
    fn a_retracted_value_is_replaced_only_as_a_whole_word() {
        let cases = [
            ("Serve on 8081.", "Serve on [corrected below]."),
            ("端口是8081。", "端口是[corrected below]。"),
            ("Serve on 18081 or 8081b.", "Serve on 18081 or 8081b."),
            ("Serve 8081.3 or 2.8081 now.", "Serve 8081.3 or 2.8081 now."),
        ];
        for (text, expected) in cases {
            assert_eq!(first_line(&[user(text), user("No, 9090.").retracting("8081")]), format!("User: {expected}"));
        }
    }

    #[test]
    fn a_retracted_value_stays_in_lines_before_its_last_statement() {
        let messages = [
            user("The wiki is on 8081."),
            user("Serve the shop on 8081."),
            agent("It is on 8081."),
            user("No, 9090.").retracting("8081"),
        ];
        let expected = [
            "User: The wiki is on 8081.",
            "User: Serve the shop on [corrected below].",
            "Agent: It is on [corrected below].",
            "User: No, 9090.",
        ];
        assert_eq!(labelled_lines(&dialogue(&messages)), expected);
    }
}
