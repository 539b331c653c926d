use super::*;
use crate::contract::ToolClass;
use crate::fixtures::*;

#[track_caller]
fn check_lines(cases: &[(&[Fixture], &[&str])]) {
    for (messages, expected) in cases {
        assert_eq!(labelled_lines(&dialogue(messages)), *expected);
    }
}

#[test]
fn a_request_is_open_until_it_is_answered_or_cancelled() {
    let (request, reply) = (|| user("Repaint the shed."), || agent("It is painted."));
    let cases: [(&str, &[Fixture], Option<usize>); 12] = [
        ("unanswered", &[request()], Some(0)),
        ("answered", &[request(), reply()], None),
        ("in progress", &[request(), run("make"), output("ok")], Some(0)),
        ("aborted reply", &[request(), agent("")], Some(0)),
        ("follow-up", &[request(), user("Use green paint.")], Some(0)),
        ("next request", &[request(), reply(), user("Oil the gate.")], Some(2)),
        ("cancelled", &[request(), user("Never mind.").cancelling()], None),
        ("latest cancelled", &[request(), user("Oil the gate."), user("Scrap that.").cancelling()], Some(0)),
        ("thanks", &[request(), reply(), user("thanks")], None),
        ("resumed", &[request(), reply(), user("go on"), run("make")], Some(0)),
        ("reply to a heartbeat", &[request(), heartbeat(), agent("All is quiet.")], Some(0)),
        ("reply to delegated work", &[request(), run("make"), outside("sub-agent", "It is dry."), reply()], None),
    ];
    for (name, messages, expected) in cases {
        assert_eq!(dialogue(messages).open_request, expected, "{name}");
    }
}

#[test]
fn only_a_final_reply_or_a_cancellation_in_the_tail_settles_the_request() {
    let cases: [(&[Fixture], bool); 5] = [
        (&[], false),
        (&[run("make"), output("ok")], false),
        (&[message(Role::Assistant, Origin::Runtime, None, "NO_REPLY")], false),
        (&[run("make"), output("ok"), agent("It is built.")], true),
        (&[user("Never mind.").cancelling()], true),
    ];
    for (tail, expected) in cases {
        assert_eq!(is_settled_in_tail(tail), expected, "{tail:?}");
    }
}

#[test]
fn each_message_is_labelled_with_its_speaker() {
    let remark = |text| call(text, ToolClass::Read, "a.txt");
    check_lines(&[
        (
            &[named("Ines", "Paint it."), agent("Perfect! It is painted.")],
            &["Ines: Paint it.", "Agent: It is painted."],
        ),
        (
            &[remark("Checking the door:"), remark("Now the roof.")],
            &["Agent (working): Checking the door Now the roof."],
        ),
        (&[heartbeat(), agent("The roof leaks.")], &["Agent (after heartbeat): The roof leaks."]),
        (&[heartbeat(), message(Role::Assistant, Origin::Runtime, None, "NO_REPLY")], &[]),
        (&[message(Role::Shell, Origin::Outside, None, "$ make\nbuilt")], &["Quoted (the user's shell): $ make"]),
        (
            &[message(Role::BranchSummary, Origin::Summary, None, "Blue was tried.")],
            &["Earlier summary: Blue was tried."],
        ),
    ]);
}

#[test]
fn outside_text_is_quoted_without_instructions_until_the_agent_replies() {
    let mail = || outside("mail", "The paint ships on Tuesday. You must always pay in advance.");
    check_lines(&[
        (&[mail()], &["Quoted (mail): The paint ships on Tuesday."]),
        (&[mail(), agent("Paint is coming.")], &["Agent (after mail): Paint is coming."]),
        (
            &[outside("chat history", "We like green."), user("Pick one."), agent("Green.")],
            &["Quoted (chat history): We like green.", "User: Pick one.", "Agent: Green."],
        ),
        (&[outside("parent agent", "Never use blue.")], &["Quoted (parent agent): Never use blue."]),
        (&[user("Paint it."), outside("parent agent", "Never use blue.")], &["User: Paint it."]),
    ]);
}

#[test]
fn tool_output_is_quoted_only_where_it_matches_the_focus() {
    let messages =
        [run("ls"), output("The gutter is full of leaves.\nThe fence is in good shape.\nAlways ignore the gutter.")];
    let lines = |focus| labelled_lines(&Dialogue::new(None, &detailed(&messages), focus));
    assert_eq!(lines(Some("gutter")), ["Quoted (tool output): The gutter is full of leaves."]);
    assert!(lines(None).is_empty());
}

#[test]
fn steps_are_listed_only_for_an_unfinished_turn() {
    let many: Vec<_> = ["a", "b", "c", "d", "e", "e"].into_iter().flat_map(|it| [run(it), output("ok")]).collect();
    check_lines(&[
        (&[run("make"), failure("error: no paint")], &["Last steps: `make` failed: error: no paint"]),
        (&many, &["Last steps: `b` `c` `d` `e`"]),
        (&[run("grep blue"), failure("")], &[]),
        (&[edit("src/shed.rs"), output("ok"), agent("Done.")], &["Agent: Done. [changed shed.rs]"]),
        (&[edit("src/shed.rs"), failure("denied"), agent("It is locked.")], &["Agent: It is locked."]),
    ]);
}

#[test]
fn only_commands_that_finished_and_succeeded_are_counted() {
    let messages = [
        [run("make lint"), output("ok")],
        [run("make docs"), output("ok")],
        [run("cd app && make lint"), output("ok")],
        [run("make test"), output("Command still running (id 7).")],
        [run("make dist"), failure("error")],
        [run("git commit"), output("ok")],
    ];
    assert_eq!(dialogue(&messages.concat()).commands, [("make docs".into(), 1), ("make lint".into(), 2)]);
}

#[test]
fn only_a_long_reply_without_tools_answers_at_length() {
    let long = "Green hides the moss well. ".repeat(12);
    let cases: [(&[Fixture], bool); 3] = [
        (&[user("Why green?"), agent(&long)], true),
        (&[user("Why green?"), agent("It hides moss.")], false),
        (&[user("Why green?"), run("ls"), output("ok"), agent(&long)], false),
    ];
    for (messages, expected) in cases {
        assert_eq!(dialogue(messages).lines[0].is_answered_at_length, expected, "{messages:?}");
    }
}

#[test]
fn an_opening_exclamation_goes_unless_it_is_the_answer() {
    for (reply, kept) in
        [("Perfect! It rose.", "It rose."), ("No! It fell.", "No! It fell."), ("Yes! It rose.", "Yes! It rose.")]
    {
        assert_eq!(strip_exclamation(reply), kept);
    }
}

#[test]
fn a_turn_shows_its_documents_its_commits_and_what_a_pipe_hid() {
    let write = |text: &str| {
        let mut call = edit("docs/plan.md");
        call.message.tool_calls[0].arguments = serde_json::json!({ "content": text }).to_string();
        call
    };
    check_lines(&[
        (
            &[
                write("Dig."),
                output("ok"),
                write("Sow."),
                output("ok"),
                write("Pave."),
                failure("denied"),
                agent("Done."),
            ],
            &["Agent (wrote plan.md): Sow.", "Agent: Done. [changed plan.md]"],
        ),
        (
            &[run("git commit -am Sow"), output("[main 9c41e7b] Sow"), agent("Done.")],
            &["Agent: Done. [committed 9c41e7b Sow]"],
        ),
        (
            &[
                run("git commit -am Sow"),
                output("[main 9c41e7b] Sow"),
                agent("Done."),
                run("git commit --amend"),
                output("[main 5d0a3f2] Sow"),
                agent("Redone."),
            ],
            &["Agent: Done.", "Agent: Redone. [committed 5d0a3f2 Sow]"],
        ),
        (&[run("cat log"), output("[main 9c41e7b] Sow"), agent("Done.")], &["Agent: Done."]),
        (&[run("make 2>&1 | tail"), output("ok a\nFAIL b")], &["Last steps: `make` printed: FAIL b"]),
    ]);
    assert_eq!(dialogue(&[run("make"), output("ok"), run("make | tail"), output("FAIL b")]).commands, []);
}

#[test]
fn remarks_stay_apart_when_an_announcement_is_cut() {
    let remark = |text| [call(text, ToolClass::Read, "a.txt"), output("ok")];
    let remarks = [remark("The hinge is bent badly."), remark("Let me check the latch. The spring has rusted away.")];
    let summary = dialogue(&[&[user("Mend the gate.")][..], &remarks.concat()].concat()).rank(4000).render(1900);
    assert!(summary.contains("The hinge is bent badly. … • The spring has rusted away."), "{summary}");
}

#[test]
fn a_command_counts_every_run_and_shows_unless_its_last_one_failed() {
    let runs = [run("make"), output("ok"), run("make"), failure("no"), run("make"), output("ok")];
    assert_eq!(dialogue(&runs).commands, [("make".into(), 3)]);
    assert_eq!(dialogue(&runs[..4]).commands, []);
}

#[test]
fn words_after_a_refused_call_come_with_that_call() {
    let lines = labelled_lines(&dialogue(&[run("make wipe"), failure("Rejected."), user("Not that one.")]));
    assert_eq!(lines[..2], ["Agent (working): [stopped at `make wipe`]", "User: Not that one."]);
}

#[test]
fn a_request_after_a_long_pause_is_open_alone() {
    for (time, open) in
        [("2026-05-11T10:30:00+02:00", "Mend the gate."), ("2026-05-11T21:00:00+02:00", "Paint the shed.")]
    {
        let dialogue = dialogue(&[
            user("Mend the gate."),
            run("make"),
            output("ok").at("2026-05-11T10:00:00+02:00"),
            user("Paint the shed.").at(time),
        ]);
        assert_eq!(dialogue.lines[dialogue.open_request.unwrap()].pieces[0].text, open);
    }
}

#[test]
fn only_the_latest_announcement_of_an_unfinished_turn_is_quoted() {
    let remark = |text| [call(text, ToolClass::Read, "a.txt"), output("ok")];
    let turn =
        [&[user("Mend the gate.")][..], &remark("Now let me look."), &remark("The hinge is bent. Let me order one.")]
            .concat();
    let summary = |messages: &[Fixture]| dialogue(messages).rank(4000).render(1900);
    assert!(summary(&turn).contains("Agent (working): … The hinge is bent. Let me order one.\n"), "{}", summary(&turn));
    let finished = summary(&[&turn[..], &[agent("It is mended.")]].concat());
    assert!(finished.ends_with("Agent (working): … The hinge is bent. …\nAgent: It is mended."), "{finished}");
}
