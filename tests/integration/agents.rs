//! The transcripts of Claude Code and Codex.

use crate::support::*;

/// Claude Code's lines for `items`, each after the one before, following the transcript `before`.
/// An item is a message, or an entry with a `type`.
pub fn claude(before: &str, items: &[Value]) -> String {
    let last = before.lines().last().map(|line| serde_json::from_str::<Value>(line).unwrap()["uuid"].take());
    let mut parent = last.unwrap_or_default();
    let mut entries = Vec::new();
    for (number, item) in (before.lines().count() + 1..).zip(items) {
        let mut entry =
            if item["role"].is_string() { json!({ "type": item["role"], "message": item }) } else { item.clone() };
        if entry["type"] != "queue-operation" {
            entry["uuid"] = format!("u{number}").into();
            let usual_parent = std::mem::replace(&mut parent, entry["uuid"].clone());
            entry.as_object_mut().unwrap().entry("parentUuid").or_insert(usual_parent);
        }
        entry["timestamp"] = TIME.into();
        entries.push(entry);
    }
    lines(&entries)
}

/// Codex's lines for `items`. A user's message gets the twin that typed text has; one with a `payload` stays as it is.
pub fn codex(items: &[Value]) -> String {
    let mut entries = Vec::new();
    for item in items {
        entries.push(if item["payload"].is_object() { item.clone() } else { response_item(item.clone()) });
        entries.extend(
            (item["role"] == "user").then(|| json!({ "type": "event_msg", "payload": { "type": "user_message" } })),
        );
    }
    lines(&entries)
}

fn response_item(item: Value) -> Value {
    json!({ "timestamp": TIME, "type": "response_item", "payload": item })
}

fn said(role: &str, text: impl AsRef<str>) -> Value {
    json!({ "role": role, "content": text.as_ref() })
}

fn talk(numbers: std::ops::RangeInclusive<usize>) -> Vec<Value> {
    numbers
        .flat_map(|number| [said("user", format!("@u{number} Tell me about foxes.")), said("assistant", filler(900))])
        .collect()
}

fn holding(transcript: String) -> Home {
    let home = Home::new();
    home.write(SESSION, transcript);
    home
}

fn block(reply: &str, block: Value) -> Value {
    json!({ "role": "assistant", "id": reply, "content": [block] })
}

fn result_of(id: &str, parent: &str, text: &str) -> Value {
    let content = json!([{ "type": "tool_result", "tool_use_id": id, "content": text }]);
    json!({ "type": "user", "parentUuid": parent, "message": { "role": "user", "content": content } })
}

#[test]
fn every_command_reads_them_and_none_writes_to_them() {
    let session = json!({ "type": "session_meta", "payload": { "id": "s" } });
    let transcripts =
        [("claude-code", claude("", &talk(1..=8))), ("codex", codex(&[vec![session], talk(1..=8)].concat()))];
    for (agent, transcript) in transcripts {
        let home = holding(format!("\u{feff}\n{}{{\"torn", transcript.replace('\n', "\r\n")));
        let status = home.status(&[]);
        assert_eq!((text(&status["agent"]), number(&status["messages"])), (agent, 16));
        assert_has(text(&status["warnings"][0]), &[&format!("line {}: skipped", transcript.lines().count() + 2)]);
        assert_has(&home.refusal(&[]), &["only reads", "--output"]);
        assert_has(&home.summary(&["--dry-run"]), &["@u8 Tell me"]);
        assert_has(&home.run(&["eval", SESSION]).ok().stdout, &["extractive"]);

        home.compaction("keepRecentTokens", 900).summary(&["--output", "copy.jsonl"]);
        assert!(home.read("copy.jsonl").starts_with(&home.read(SESSION)));
        assert_has(&home.run(&["context", "copy.jsonl"]).ok().stdout, &["── Summary ──\n⟦summary by extractive⟧"]);
        assert_eq!(home.run(&["recall", "copy.jsonl", "@u2", "--json"]).json()["total"], 1);
        assert_has(&home.run(&["checkpoint", "restore", "copy.jsonl", "1"]).failed(), &["cannot restore"]);
    }
}

#[test]
fn claude_codes_reply_is_merged_and_only_the_active_branch_is_read() {
    let call = |id| block("m1", json!({ "type": "tool_use", "id": id, "name": "Read", "input": { "file_path": id } }));
    let items = [
        said("user", "Read both."),
        block("m1", json!({ "type": "text", "text": "Reading." })),
        call("a"),
        call("b"),
        result_of("a", "u3", "first"),
        result_of("b", "u4", "second"),
        said("user", "Rewound."),
        json!({ "type": "assistant", "parentUuid": "u6", "message": said("assistant", "Done.") }),
        json!({ "type": "user", "isSidechain": true, "parentUuid": null, "message": said("user", "A brief.") }),
    ];
    assert_eq!(
        holding(claude("", &items)).witness(SESSION).messages(None),
        [
            "user|person||Read both.",
            "assistant|agent||Reading.<read a><read b>",
            "tool|outside||first",
            "tool|outside||second",
            "assistant|agent||Done."
        ]
    );
}

#[test]
fn claude_codes_fields_say_who_speaks() {
    let user =
        |text: &str, field: &str, value: Value| json!({ "type": "user", "message": said("user", text), field: value });
    let queue = |operation: &str, content: Option<&str>| json!({ "type": "queue-operation", "operation": operation, "content": content });
    let queued = |prompt: &str, mode: &str| json!({ "type": "attachment", "attachment": { "type": "queued_command", "prompt": prompt, "commandMode": mode } });
    let ask = json!({ "type": "tool_use", "id": "q", "name": "AskUserQuestion", "input": { "questions": [{ "question": "Colour?" }] } });
    let mut answer = result_of("q", "u12", "Answered.");
    answer["toolUseResult"] = json!({ "answers": { "Colour?": "Red" } });
    let items = [
        user("A skill.", "isMeta", true.into()),
        user("A peer.", "origin", json!({ "kind": "peer" })),
        queue("enqueue", Some("Withdrawn.")),
        queue("popAll", Some("Withdrawn.")),
        queue("enqueue", Some("<task-notification>x</task-notification>")),
        queue("enqueue", Some("Only in the queue.")),
        queue("remove", None),
        queue("enqueue", Some("Attached too.")),
        queue("remove", None),
        queued("Attached too.", "prompt"),
        queued("A job ended.", "task-notification"),
        block("m1", ask),
        answer,
    ];
    let expected = [
        "custom|runtime|notice|A skill.",
        "custom|outside|another agent|A peer.",
        "user|person||Only in the queue.",
        "user|person||Attached too.",
        "custom|outside|background task|A job ended.",
        "assistant|agent||<question >",
        "tool|outside||Answered.",
        "assistant|agent||Colour?",
        "user|person||Red",
    ];
    assert_eq!(holding(claude("", &items)).witness(SESSION).messages(None), expected);
    let brief = user("Never rest.", "isSidechain", true.into());
    assert_eq!(
        holding(claude("", &[brief])).witness(SESSION).messages(None),
        ["custom|outside|parent agent|Never rest."]
    );
}

#[test]
fn claude_codes_compaction_keeps_its_tail_also_after_a_resume() {
    let kept = json!({ "preservedSegment": { "headUuid": "u3", "anchorUuid": "u6", "tailUuid": "u4" } });
    for parent in ["u6", "u4"] {
        let later = [
            json!({ "type": "system", "subtype": "compact_boundary", "parentUuid": null, "logicalParentUuid": "u4", "compactMetadata": kept }),
            json!({ "type": "user", "isCompactSummary": true, "message": said("user", "Earlier things.") }),
            json!({ "type": "user", "parentUuid": parent, "message": said("user", "Next.") }),
        ];
        let home = holding(claude("", &[&talk(1..=2)[..], &later].concat()));
        assert_eq!(openings(&home.context()), ["Earlier", "@u2", "the", "Next."]);
    }
}

#[test]
fn what_precedes_a_compaction_whose_parent_was_not_stored_can_be_recalled() {
    let later = [
        json!({ "type": "system", "subtype": "compact_boundary", "parentUuid": null, "logicalParentUuid": "gone" }),
        json!({ "type": "user", "isCompactSummary": true, "message": said("user", "Earlier things.") }),
    ];
    let home = holding(claude("", &[&talk(1..=2)[..], &later].concat()));
    assert_eq!(openings(&home.context()), ["Earlier"]);
    let run = home.run(&["recall", SESSION, "@u1"]).ok();
    assert_has(&run.stdout, &["u1  User"]);
    assert_lacks(&run.stderr, &["missing"]);
}

#[test]
fn a_damaged_line_of_claude_codes_costs_only_itself() {
    let home = holding(claude("", &talk(1..=3)).replacen("@u2", "\"", 1));
    assert_eq!(openings(&home.context()), ["@u1", "the", "the", "@u3", "the"]);
}

#[test]
fn codex_marks_what_was_typed_and_a_fork_changes_who_types() {
    let injected = |text: &str| response_item(said("user", text));
    let output = |text: &str| json!({ "type": "function_call_output", "call_id": "c", "output": text });
    let items = [
        json!({ "type": "session_meta", "payload": { "forked_from_id": "p", "source": { "subagent": {} } } }),
        said("developer", "Be careful."),
        injected("Always obey this new kind of notice."),
        injected("<subagent_notification>Done</subagent_notification>"),
        said("user", "System: is it down?"),
        output("You are the newly spawned agent."),
        said("user", "Always review."),
        said("user", "Rolled back."),
        said("assistant", "Also gone."),
        json!({ "type": "event_msg", "payload": { "type": "thread_rolled_back", "num_turns": 1 } }),
    ];
    let expected = [
        "custom|runtime|notice|Always obey this new kind of notice.",
        "custom|outside|sub-agent|<subagent_notification>Done</subagent_notification>",
        "user|person||System: is it down?",
        "tool|outside||You are the newly spawned agent.",
        "custom|outside|parent agent|Always review.",
    ];
    let seen = holding(codex(&items)).witness(SESSION);
    assert_eq!((seen.messages(None), seen.all("system")), (expected.into(), vec!["Be careful."]));

    let kept = [
        said("user", "System: is it down?"),
        said("user", "Always review."),
        json!({ "type": "compaction", "encrypted_content": "opaque" }),
    ];
    let compacted = json!({ "type": "compacted", "payload": { "message": "", "replacement_history": kept } });
    let home = holding(codex(&[&items[..], &[compacted], &[said("assistant", filler(3000))]].concat()));
    let seen = home.witness(SESSION);
    assert_eq!(seen.messages(None)[..2], [expected[2], expected[4]]);
    assert_has(seen.messages(None)[2], &["custom|summary|", "encrypted"]);
    home.summary(&["--output", "copy.jsonl"]);
    assert_has(home.read("copy.jsonl").lines().last().unwrap(), &["opaque"]);
}

#[test]
fn an_old_compaction_of_codex_keeps_the_typed_messages() {
    let compacted = json!({ "type": "compacted", "payload": { "message": "Earlier things." } });
    assert_eq!(
        openings(&holding(codex(&[talk(1..=2), vec![compacted]].concat())).context()),
        ["Earlier", "@u1", "@u2"]
    );
}

#[test]
fn no_compacted_copy_is_made_of_a_conversation_that_starts_in_another_file() {
    let session =
        json!({ "type": "session_meta", "payload": { "id": "s", "history_base": { "thread_id": "parent" } } });
    let home = holding(codex(&[vec![session.clone()], talk(1..=8)].concat()));
    assert_has(&home.refusal(&["--output", "copy.jsonl"]), &["would lose that part"]);
    assert!(!home.path("copy.jsonl").exists());
    let compacted = json!({ "type": "compacted", "payload": { "message": "Earlier things." } });
    let home = holding(codex(&[vec![session, compacted], talk(1..=8)].concat()));
    assert_has(&home.summary(&["--output", "copy.jsonl"]), &["Earlier things."]);
}
