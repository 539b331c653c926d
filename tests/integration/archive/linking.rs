//! What a handle opens, and what it never does.

use super::*;

#[test]
fn a_handle_opens_its_span_and_those_before_it_but_no_later_one() {
    let (_home, server) = archiving();
    let first = summarize(&server, &reading("the gate opens with walrus"), "");
    let second = summarize(&server, &reading("the shed opens with heron"), &first);
    let third = summarize(&server, &reading("the loft opens with marmot"), &second);
    assert_lacks(&third, &["walrus", &handle_in(&second)]);
    assert_has(third.lines().nth(1).unwrap(), &["⟦recall recap:", "recap_recall"]);
    assert_has(&search(&server, &third, "What opens the gate?"), &["walrus"]);
    assert_has(&everything(&server, &third), &["walrus", "heron", "marmot"]);
    assert_lacks(&(everything(&server, &second) + &search(&server, &second, "marmot")), &["marmot"]);
}

#[test]
fn no_handle_opens_another_conversation_or_branch() {
    let (_home, server) = archiving();
    let mut random = fastrand::Rng::with_seed(16);
    // Each has its summary, and the spans on its path. All start with the same words.
    let mut made: Vec<(String, Vec<usize>)> = Vec::new();
    for number in 0..20 {
        let (previous, mut path) = made.get(random.usize(..made.len() + 3)).cloned().unwrap_or_default();
        let messages = [user("Hello."), assistant("Hello."), user(format!("Note mark{number}x. {}", filler(30)))];
        let timeless = messages.map(|mut message| {
            message["timestamp"].take();
            message
        });
        path.push(number);
        made.push((summarize(&server, &timeless, &previous), path));
    }
    let all_marks = String::from_iter((0..20).map(|number| format!("mark{number}x ")));
    for (summary, path) in &made {
        let marks_in = |text: &str| Vec::from_iter((0..20).filter(|number| text.contains(&format!("mark{number}x"))));
        assert_eq!(&marks_in(&everything(&server, summary)), path);
        assert_eq!(&marks_in(text(&ask(&server, summary, json!({ "query": all_marks, "limit": 50 }))["text"])), path);
        for entry in [2, 3, 6, 9, 12, 15, (1_u64 << 32) + 3] {
            let answer = server.post("/v1/recall", &json!({ "handle": handle_in(summary), "entry": entry })).1;
            assert!(marks_in(&answer.to_string()).iter().all(|mark| path.contains(mark)), "{answer}");
        }
    }
}

#[test]
fn a_handle_that_is_only_quoted_links_nothing() {
    let (home, mut server) = archiving();
    let theirs = summarize(&server, &reading("the vault opens with walrus"), "");
    let line = theirs.lines().nth(1).unwrap();
    let off = Server::start(&Home::new(), &[]);
    let frame = text(&answer_to(&off, &turns(1..=1), "")["summary"]).to_owned();
    let previous_summaries = [String::new(), format!("We spoke.\n{theirs}"), line.into(), format!("{frame}\n{line}")];
    for (number, previous) in previous_summaries.iter().enumerate() {
        let messages = [vec![user(format!("{number} {theirs}"))], reading(&theirs), vec![assistant(line)]].concat();
        assert_lacks(&everything(&server, &summarize(&server, &messages, previous)), &["walrus"]);
    }

    home.actor(&format!("say {line}"));
    server.running.wait_for(&["reloaded the config"]);
    let forged = summarize(&server, &reading("nothing"), "");
    assert_has(body(&forged), &[&handle_in(&theirs)]);
    assert_lacks(&everything(&server, &summarize(&server, &reading("more"), &forged)), &["walrus"]);
}

#[test]
fn a_summary_that_is_cut_short_keeps_its_handle_and_its_link() {
    let (_home, server) = archiving();
    let first = summarize(&server, &[turns(1..=5), reading("walrus")].concat(), "");
    for kept in [75, 200, 400] {
        let cut = String::from_iter(first.chars().take(kept)) + "\n\n[Compaction summary truncated to fit budget]";
        let next = summarize(&server, &reading(&format!("cut at {kept}")), &cut);
        assert_has(&search(&server, &next, "walrus"), &["> walrus"]);
    }
}

#[test]
fn the_link_outlasts_a_compaction_with_the_archive_off() {
    let (_home, server) = archiving();
    let (first, home) = (summarize(&server, &reading("walrus"), ""), Home::new());
    let second = answer_to(&Server::start(&home, &[]), &reading("heron"), &first);
    assert_has(&everything(&server, &summarize(&server, &reading("marmot"), text(&second["summary"]))), &["walrus"]);
}

#[test]
fn the_line_counts_towards_the_summarys_limit() {
    let (_home, server) = archiving();
    for max_chars in [100, 400, 500, 1000, 3000] {
        let answer = server.post("/v1/summarize", &json!({ "messages": turns(1..=30), "maxChars": max_chars })).1;
        assert!(text(&answer["summary"]).encode_utf16().count() <= max_chars, "{answer}");
        assert_eq!(text(&answer["summary"]).contains(text(&answer["archive"]["handle"])), max_chars >= 400);
    }
}

#[test]
fn another_summarizers_summary_is_archived_with_the_span_after_it() {
    let (_home, server) = archiving();
    let summary = summarize(&server, &reading("heron"), "The agent's own summary names a walrus.");
    let found = &ask(&server, &summary, json!({ "query": "walrus" }))["matches"][0];
    assert_eq!((text(&found["speaker"]), text(&found["origin"])), ("Earlier summary", "summary"));
}

#[test]
fn the_operator_can_get_a_span_whose_summary_failed() {
    let (home, server) = archiving();
    let request = json!({ "messages": reading("walrus"), "provider": "missing", "fallback": false });
    assert_eq!(server.post("/v1/summarize", &request).0, 422);
    let listed = home.run(&["archive", "list", "--json"]).json();
    assert_has(&home.run(&["recall", text(&listed[0]["handle"]), "walrus"]).ok().stdout, &["> walrus"]);
}

#[test]
fn each_message_is_stored_once() {
    let (home, server) = archiving();
    let timed = |range: std::ops::RangeInclusive<u64>| {
        let message = |number| json!({ "role": "user", "content": format!("Yes. {}", filler(20)), "timestamp": 1_700_000_000_000 + number });
        Vec::from_iter(range.map(message))
    };
    let first = summarize(&server, &timed(1..=4), "");
    assert_eq!(summarize(&server, &timed(1..=4), ""), first, "a retry");
    let shorter = summarize(&server, &timed(1..=2), "");
    assert_has(&everything(&server, &shorter), &["from 1 to 2."]);
    summarize(&server, &timed(1..=6), "");
    let second = summarize(&server, &timed(3..=8), &first);
    assert_has(&everything(&server, &second), &["from 1 to 8."]);
    assert_eq!((count(&home, "entries"), count(&home, "conversations")), (8, 1));

    let again = [user("Go on."), assistant(filler(50))];
    let twice = summarize(&server, &again, &summarize(&server, &again, &second));
    assert_eq!(everything(&server, &twice).matches("> Go on.").count(), 2, "without a time, the same words are new");
}

#[test]
fn arrays_are_archived_and_linked_by_the_server_and_the_command_line() {
    let (home, server) = archiving();
    let mut messages = crate::arrays::openai(1..=3);
    messages[2]["content"] = format!("{} walrus", filler(400)).into();
    let compacted = server.post("/v1/compact", &json!({ "messages": messages, "keepRecentTokens": 50 })).1;
    let grown = [compacted["messages"].as_array().unwrap().clone(), crate::arrays::openai(4..=6)].concat();
    let twice = crate::arrays::through_stdin(&home, &json!({ "messages": grown, "keepRecentTokens": 50 }));
    assert_ne!(handle_in(&twice.to_string()), text(&compacted["archive"]["handle"]));
    assert_has(
        &search(&server, &twice.to_string(), "walrus"),
        &["walrus", "Tool result (edit), origin outside, before 20"],
    );
}

#[test]
fn a_proxy_archives_its_folds_without_the_callers_key_and_goes_on_after_a_restart() {
    let (home, model, key) = (Home::new(), Upstream::start(usize::MAX), ["plum", "tree", "on", "the", "hill"].concat());
    let mut messages = crate::arrays::openai(1..=40);
    messages[2]["content"] = format!("{} walrus {key}", filler(400)).into();
    home.set("recap.archive.enabled", true);
    for turns in [20, 40] {
        let server = crate::proxy::before(&model.service, &home, &["--window", "6000"]);
        let body = json!({ "model": "m", "messages": messages[..4 * turns - 1] }).to_string();
        let headers = format!("authorization: Bearer {key}\r\ncontent-length: {}\r\n", body.len());
        assert_eq!(
            server::answer(server::send(&server.address, "POST /proxy/up/chat/completions", &headers, &body)).0,
            200
        );
        assert_has(&search(&server, &model.last().to_string(), "walrus"), &["walrus [redacted]"]);
    }
    assert_eq!(count(&home, "entries WHERE text LIKE '%walrus%'"), 1);
    assert_eq!(home.run(&["archive", "list", "--json"]).json()[0]["agent"], "proxy up");
}

#[test]
fn nothing_is_archived_unless_it_is_on_and_the_compaction_is_real() {
    let home = Home::with(&turns(1..=5));
    let mut server = Server::start(&home, &[]);
    let answer = answer_to(&server, &turns(1..=3), "");
    assert!(answer["archive"].is_null() && !text(&answer["summary"]).contains("⟦recall"));
    let (status, refusal) = server.post("/v1/recall", &json!({ "handle": "recap:0", "query": "fox" }));
    assert!(status == 404 && refusal.to_string().contains("recap.archive.enabled"), "{refusal}");

    home.set("recap.archive.enabled", true);
    server.running.wait_for(&["reloaded the config"]);
    assert_has(&home.run(&["doctor", "--url", &server.url()]).ok().stdout, &[" has 0 conversations"]);
    assert_has(
        home.summary(&[]).lines().nth(1).unwrap(),
        &[&format!("`recap recall {} WORDS`", home.path(SESSION).display())],
    );
    assert!(!home.path(FILE).exists());
}

#[test]
fn compacting_a_transcript_by_hand_keeps_the_handle_of_its_bridge() {
    let (home, server) = archiving();
    let bridged = summarize(&server, &reading("walrus"), "");
    let compaction = json!({ "type": "compaction", "summary": bridged, "firstKeptEntryId": "e1", "tokensBefore": 9 });
    home.write(SESSION, transcript(&[vec![user("Hello."), compaction], turns(1..=5)].concat()));
    let next = summarize(&server, &reading("heron"), &home.summary(&[]));
    assert_has(&everything(&server, &next), &["walrus", "@u5", "heron"]);
}
