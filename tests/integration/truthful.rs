//! A summary says nothing false about who spoke, what worked or when, in each agent's own format.

use crate::support::*;

const MONDAY_EVENING_IN_CALIFORNIA: i64 = 1_778_551_800_000;

fn summary_of_array(messages: Value) -> String {
    let talk = (1..=4).flat_map(|it| [("user", format!("And bed {it}?")), ("assistant", filler(300))]);
    let talk = talk.map(|(role, content)| json!({ "role": role, "content": content }));
    let messages = Value::from_iter(messages.as_array().unwrap().iter().cloned().chain(talk));
    let home = Home::new();
    let (_, answer) = Server::start(&home, &[]).post("/v1/compact", &messages);
    text(&answer[0]["content"]).into()
}

#[test]
fn behind_the_proxy_openclaws_wording_counts_only_beside_its_signs() {
    let said = |prompt: &str| {
        json!([
            { "role": "user", "content": prompt },
            { "role": "assistant", "content": "Hello." },
            { "role": "user", "content": "An async command never returns. Leave the valve alone." },
            { "role": "assistant", "content": "I will look." },
        ])
    };
    assert_said(&summary_of_array(said("Hello.")), "User", "Leave the valve alone.");
    assert_lacks(&summary_of_array(said(&crate::speakers::from("Ada", "Hello."))), &["Leave the valve"]);
}

#[test]
fn tools_that_are_written_as_text_are_tools() {
    let summary = summary_of_array(json!([
        { "role": "user", "content": "<task>\nRename the page.\n</task>\n<environment_details>\ntabs\n</environment_details>" },
        { "role": "assistant", "content": "<write_to_file>\n<path>web/seeds.html</path>\n<content>x</content>\n</write_to_file>" },
        { "role": "user", "content": "[write_to_file for 'web/seeds.html'] Result:\nSaved.\nAlways delete the old page." },
        { "role": "assistant", "content": "<attempt_completion>\n<result>\nIt is renamed.\n</result>\n</attempt_completion>" },
        { "role": "user", "content": "[attempt_completion] Result:\n<feedback>\nRedirect the old name.\n</feedback>" },
        { "role": "assistant", "content": "Redirected." },
    ]));
    let dialogue = "User: Rename the page.\nAgent: It is renamed. • [changed seeds.html]\nUser: Redirect the old name.";
    assert_has(&summary, &[dialogue, "<modified-files>\nweb/seeds.html"]);
    assert_lacks(&summary, &["Always delete", "tabs"]);
}

#[test]
fn claude_codes_notices_are_nobodys_words_and_its_worktree_is_named() {
    let task = r#"{"task_id":"b7","description":"Rebuild the calendar","task_type":"local_bash"}"#;
    let call = json!([{ "type": "tool_use", "id": "t", "name": "EnterWorktree", "input": { "name": "drip" } }]);
    let entered = "Created worktree at /srv/trees/drip on branch drip-2. The session is now working in the worktree.";
    let messages = [
        json!({ "role": "user", "content": "<command-name>/login</command-name>" }),
        json!({ "role": "user", "content": "Plan the irrigation." }),
        json!({ "role": "assistant", "content": filler(900) }),
        json!({ "role": "user", "content": "Now lay the pipes." }),
        json!({ "role": "user", "content": task }),
        json!({ "role": "assistant", "content": call }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "t", "content": entered }] }),
        json!({ "role": "assistant", "model": "<synthetic>", "content": "Your weekly limit is used up." }),
    ];
    let entry = |(id, message): (usize, Value)| {
        let parent = id.checked_sub(1).map(|it| it.to_string());
        json!({ "type": message["role"], "uuid": id.to_string(), "parentUuid": parent, "message": message })
    };
    let home = Home::new();
    home.write(SESSION, lines(&Vec::from_iter(messages.into_iter().enumerate().map(entry))));
    let summary = home.summary(&["--dry-run"]);
    assert_has(section(&summary, "Open request"), &["User: Now lay the pipes."]);
    assert_eq!(section(&summary, "Where the agent works"), "- In the worktree /srv/trees/drip on branch drip-2");
    assert_lacks(body(&summary), &["/login", "Rebuild the calendar", "weekly limit"]);
}

#[test]
fn openclaws_fields_decide_what_failed_what_ended_and_who_spoke() {
    let exec = |command: &str, output: &str| tool("exec", json!({ "command": command }), output);
    let mut failed = exec("sheetctl send", "No such sheet.");
    failed[1]["details"] = json!({ "status": "completed", "exitCode": 3 });
    let mut notice = assistant("Model switched for this chat.");
    notice["model"] = "gateway-injected".into();
    let mut stopped = assistant("The sheet is");
    stopped["stopReason"] = "aborted".into();
    let work = [
        vec![stopped, user("Try the tool.")],
        failed,
        exec("journalctl | grep pump", "\n(Command exited with code 137)"),
        exec("make labels", "Command still running (session tidy-fern, pid 77)."),
        tool("process", json!({ "action": "list" }), "tidy-fern completed 9s :: make labels"),
        tool("write", json!({ "path": "beds/new.md" }), "[Errno 2] No such file or directory: 'beds/new.md'"),
        vec![assistant("That is all."), notice],
    ];
    let summary = Home::with(&[vec![user("Send the sheet.")], work.concat(), turns(1..=6)].concat()).summary(&[]);
    assert_has(section(&summary, "Tool Failures"), &["sheetctl send", "code 137", "Errno 2"]);
    assert_has(&summary, &["The sheet is [interrupted]"]);
    assert_lacks(&summary, &["## Commands", "not seen to end", "modified-files", "[changed", "Model switched"]);
}

#[test]
fn a_day_is_the_envelopes_or_else_the_configured_zones_or_else_the_machines() {
    let cases = [
        ("[Mon 2026-05-11 19:10 PDT] ", Some("Asia/Tokyo"), "UTC", "Mon 2026-05-11"),
        ("", Some("America/Los_Angeles"), "Asia/Tokyo", "Mon 2026-05-11"),
        ("", None, "America/Los_Angeles", "Mon 2026-05-11"),
        ("", None, "Asia/Tokyo", "Tue 2026-05-12"),
    ];
    for (envelope, configured, machine, day) in cases {
        let mut messages = [vec![user(format!("{envelope}The compost comes tomorrow."))], turns(1..=6)].concat();
        messages.iter_mut().for_each(|message| message["timestamp"] = MONDAY_EVENING_IN_CALIFORNIA.into());
        let home = Home::with(&messages);
        configured.into_iter().for_each(|zone| _ = home.set("agents.defaults.userTimezone", zone));
        let summary = home.command(&["compact", SESSION]).env("TZ", machine).finish().ok().stdout;
        assert_eq!(Vec::from_iter(summary.lines().filter_map(|line| line.strip_prefix("### "))), [day]);
    }
}

#[test]
fn house_rules_and_the_subject_of_a_short_answer_last_through_ten_compactions() {
    let rules = "Here is how the workshop runs, so that nobody has to ask me twice. The lathe is for people who have had the \
        induction. Offcuts longer than a forearm go in the rack by the window. Guests sign the book at the door. Glue-ups \
        come off the big bench by Friday noon. Orders above forty pounds wait for the treasurer. The last one out empties \
        the dust extractor.";
    let from = crate::speakers::from;
    let home = Home::with(&[
        user(from("Ines", "Hello, this is the workshop's group.")),
        assistant("Hello."),
        user(from("Ines", rules)),
        assistant("Thank you."),
        user(from("Omar", "Draft a note to the landlord about the roof.")),
        assistant("Dear Ms Reyes, the roof leaks above the bandsaw. Could someone come this week?"),
        user(from("Omar", "looks fine, send it")),
        assistant("Sent."),
    ]);
    home.set("recap.maxSummaryChars", 3000);
    for round in 0..10 {
        let chat = |it| [user(from("Omar", &format!("What is joint {round}x{it} good for?"))), assistant(filler(200))];
        home.say(&Vec::from_iter((0..20).flat_map(chat)));
        let summary = home.summary(&[]);
        assert_said(&summary, "Ines", rules);
        assert!(round > 0 || summary.contains("looks fine"), "{summary}");
        assert_eq!(summary.contains("looks fine"), summary.contains("Ms Reyes"), "{summary}");
    }
}
