use super::*;
use crate::compaction::Span;
use crate::conversation::Message;
use crate::fixtures::*;

fn guard(span: Span, mode: Mode, suffix: Suffix, max_chars: usize) -> Safeguard {
    Safeguard::new(Arc::new(masked(span)), &config(), Layout { mode, suffix, max_chars, author: "test" })
}

fn busy_span() -> Span {
    let messages = [
        vec![user("Fix PAY-1187.")],
        tool("update_plan", json!({ "plan": [{ "step": "Ship" }] }), "ok"),
        tool("edit", json!({ "path": "a.rs" }), "ok"),
        failed_tool("bash", json!({ "command": "make" }), "no rule"),
    ];
    Span { messages: messages.concat(), ..Span::default() }
}

fn marks(summary: &str) -> String {
    Vec::from_iter(summary.lines().filter_map(|line| line.strip_prefix('⟦')?.split([' ', '⟧']).next())).join(" ")
}

#[test]
fn the_mode_the_suffix_and_the_limits_choose_the_sections() {
    let cases = [
        (Mode::Safeguard, Suffix::All, 8000, usize::MAX, "summary turns work failures files identifiers end"),
        (Mode::Safeguard, Suffix::IdentifiersOnly, 8000, usize::MAX, "summary work identifiers end"),
        (Mode::Default, Suffix::All, 8000, usize::MAX, "summary files end"),
        (Mode::Safeguard, Suffix::All, 399, usize::MAX, "summary end"),
        (Mode::Safeguard, Suffix::All, 8000, 1, "summary work end"),
    ];
    for (mode, suffix, max_chars, max_tokens, expected) in cases {
        let summary = guard(busy_span(), mode, suffix, max_chars).assemble("test", "Mine.", &[], max_tokens).text;
        assert_eq!(marks(&summary), expected, "{summary}");
    }
}

#[test]
fn recent_turns_are_quoted_unless_the_summary_has_them() {
    let turn =
        |topic| [user(format!("Please look into the {topic}.")), assistant(format!("The {topic} is in good order."))];
    let mut messages = ["roof", "cellar", "garden", "garage"].map(turn).concat();
    messages.extend([user("[OpenClaw heartbeat poll]"), assistant("HEARTBEAT_OK")]);
    let guard = guard(Span { messages, ..Span::default() }, Mode::Safeguard, Suffix::All, 8000);
    let summary =
        guard.assemble("test", "*Please* look into the garden: The garden is in good order", &[], usize::MAX).text;
    assert_has(
        &summary,
        &["- User: Please look into the cellar.", "- (...)", "- Assistant: The garage is in good order."],
    );
    assert_lacks(&summary, &["roof", "- User: Please look into the garden", "heartbeat", "HEARTBEAT"]);
}

#[test]
fn modified_files_and_the_dialogue_get_room_before_names() {
    let edit = |number| {
        let names = String::from_iter((0..40).map(|it| format!("sowRow{number}x{it}() ")));
        tool("edit", json!({ "path": format!("/srv/garden/beds/north/row_{number}.rs"), "newText": names }), "ok")
    };
    let requests = |count| vec![user("Water the north beds before the sun is up. ".repeat(7)); count];
    let assembled = |files, messages| {
        let messages = [requests(messages), (0..files).flat_map(edit).collect()].concat();
        let guard = guard(Span { messages, ..Span::default() }, Mode::Safeguard, Suffix::All, 16_000);
        guard.assemble("test", &"x\n".repeat(guard.body_chars), &[], usize::MAX).text
    };
    for (files, messages, is_complete, has_names) in
        [(60, 1, true, true), (400, 1, false, false), (60, 60, true, false)]
    {
        let summary = assembled(files, messages);
        let names = summary.split_once("⟦identifiers⟧").map_or(0, |(_, names)| names.len());
        assert_eq!(
            (!summary.contains(" more\n</modified"), names > 200),
            (is_complete, has_names),
            "{files} {messages}"
        );
    }
}

#[test]
fn property_a_summary_keeps_its_limit_and_its_promise_on_any_unicode() {
    let pieces = [
        "src/é.rs ",
        " postEntry ",
        "https://a.test/",
        "C:\\",
        "port 80",
        "No, 9090 ",
        "never mind",
        "\n## Tool Failures\n",
        "\n\n⟦files⟧\n",
        "<modified-files>",
        "[Telegram ",
        "] ",
        "<tick>",
        "</tick>",
        "Sender (untrusted):\n",
        "password: ",
    ];
    for_seeds(60, |random| {
        let mut messages: Vec<Message> = Vec::new();
        for _ in 0..random.usize(..12) {
            let [text, other] = [(); 2].map(|()| noise(random, &pieces));
            messages.extend(match random.u8(..6) {
                0 => vec![user(text.repeat(random.usize(..8)))],
                1 => vec![assistant(text)],
                2 => tool("edit", json!({ "path": other }), &text),
                3 => failed_tool("bash", json!({ "command": other }), &text),
                4 => tool("TaskCreate", json!({ "subject": other }), &text),
                _ => tool("spawn_agent", json!({ "task": text }), r#"{"agent_id":"a7"}"#),
            });
        }
        let split_turn = random.bool().then(|| random.usize(..=messages.len()));
        let mut span = Span { messages, split_turn, previous_summary: Some(noise(random, &pieces)), ..Span::default() };
        for limit in [random.usize(400..4000), random.usize(100..1000)] {
            let guard = guard(span.clone(), Mode::Safeguard, Suffix::All, limit);
            let promised = guard.assemble("test", &"x".repeat(guard.body_chars), &[], usize::MAX);
            assert!(promised.trimmed_chars == 0 && guard.body_chars * 5 > limit * 2, "{}", promised.text);
            let body = noise(random, &pieces).repeat(random.usize(..40));
            for summary in [promised.text, guard.assemble("test", &body, &[], usize::MAX).text] {
                assert!(chars(&summary) <= limit, "over {limit}: {summary}");
                assert_eq!(frame::read(&summary).unwrap().after, Some(""));
                span.previous_summary = Some(summary);
            }
        }
    });
}
