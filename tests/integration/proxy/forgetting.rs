//! Which requests are one conversation in the archive, and that a forgotten one stays so.

use super::*;
use crate::archive::stored_bytes;

type Headers<'a> = &'a [(&'a str, &'a str)];

/// Each request meets a new server, which has only the archive. Returns the summary that the service got.
fn fold(home: &Home, headers: Headers, messages: &[Value], window: usize) -> String {
    let upstream = Upstream::start(usize::MAX);
    let server = before(&upstream.service, home.set("recap.archive.enabled", true), &[&format!("--window={window}")]);
    assert_ne!(post(&server, CHAT, headers, &json!({ "model": "m", "messages": messages })).action(), "");
    text_of(&upstream.last()["messages"][0])
}

/// Turns that start with a walrus, whose first replies have their thinking if `thinks`.
fn history(count: usize, thinks: bool) -> Vec<Value> {
    let mut messages =
        [vec![user("Remember the walrus."), assistant("I will.")], turns(1..=count), vec![user("Go on.")]].concat();
    for (number, reply) in messages.iter_mut().filter(|it| thinks && it["role"] == "assistant").enumerate().take(5) {
        reply["reasoning_content"] = format!("Thought {number}. {}", filler(350 * (number % 2))).into();
    }
    messages
}

fn listed(home: &Home) -> Vec<Value> {
    home.run(&["archive", "list", "--json"]).json().as_array().unwrap().clone()
}

#[test]
fn two_keys_or_two_sessions_with_one_template_are_two_conversations() {
    let pairs = ["authorization", "x-session-id", "session-id", "x-claude-code-session-id", "x-recap-conversation"];
    for header in pairs {
        let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
        let server = before(&upstream.service, home.set("recap.archive.enabled", true), &["--window=6000"]);
        let [one, other] = ["one", "other"].map(|value| {
            assert_eq!(post(&server, CHAT, &[(header, value)], &chat(20)).action(), "folded", "{header}");
            handle_in(&upstream.last().to_string())
        });
        assert_eq!(listed(&home).len(), 2, "{header}");
        home.run(&["archive", "forget", &one]).ok();
        assert_has(&home.run(&["recall", &other, "Change part 1"]).ok().stdout, &["← match"]);
    }
}

/// The same session under the key `key`.
fn fold_under(home: &Home, key: &str, id: &str) -> String {
    fold(home, &[("authorization", key), ("x-claude-code-session-id", id)], &history(20, false), 6000)
}

#[test]
fn a_session_is_forgotten_under_all_of_its_renewed_keys() {
    let id = "0b7c1f0e-52f4-4c6e-9a55-3d1c7f6e2a10";
    for by_id in [false, true] {
        let home = Home::new();
        let first = handle_in(&fold_under(&home, "first", id));
        let headers = [("authorization", "renewed"), ("x-claude-code-session-id", id)];
        let renewed = handle_in(&fold(&home, &headers, &history(20, false)[2..], 6000));
        assert_ne!(first, renewed, "an id alone must open nothing");
        home.run(&["archive", "forget", if by_id { id } else { &renewed }]).ok();
        assert_has(&fold_under(&home, "renewed-again", id), &["⟦recall, forgotten⟧"]);
        assert_lacks(&stored_bytes(&home), &["walrus", "foxes", id]);
    }
}

#[test]
fn an_id_that_two_callers_could_pick_is_forgotten_for_one_and_says_so() {
    let home = Home::new();
    let [one, other] = ["one", "other"].map(|key| handle_in(&fold_under(&home, key, "main")));
    assert_has(&home.run(&["archive", "forget", &one]).ok().stderr, &["still has 1 conversation with the same id"]);
    assert_eq!(handle_in(&fold_under(&home, "other", "main")), other);
}

#[test]
fn a_client_that_drops_its_old_thinking_is_archived_once() {
    for [first, second] in [[true, false], [false, true]] {
        let home = Home::new();
        fold(&home, &[], &history(20, first), 6000);
        let handle = handle_in(&fold(&home, &[], &history(30, second), 6000));
        assert_eq!((listed(&home).len(), crate::archive::count(&home, "entries WHERE text LIKE '%@a9 %'")), (1, 1));
        assert_has(&home.run(&["recall", &handle, "walrus"]).ok().stdout, &["> Remember the walrus."]);
    }
}

#[test]
fn a_forgotten_conversation_stays_forgotten_after_a_restart() {
    for headers in [&[][..], &[("x-session-id", "one")]] {
        let home = Home::new();
        let handle = handle_in(&fold(&home, headers, &history(20, true), 6000));
        home.run(&["archive", "forget", &handle]).ok();
        // The last has a longer tail, so its span is shorter than the one that was forgotten.
        for (count, thinks, tail) in [(20, true, 1200), (30, true, 1200), (30, false, 1200), (20, false, 2200)] {
            home.compaction("keepRecentTokens", tail);
            assert_has(&fold(&home, headers, &history(count, thinks), 6000), &["⟦recall, forgotten⟧"]);
        }
        assert_lacks(&stored_bytes(&home), &["walrus", "foxes"]);
        handle_in(&fold(&home, &[("authorization", "another")], &history(20, true), 6000));
    }
}

#[test]
fn a_forgotten_conversation_stays_forgotten_through_its_later_folds() {
    let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
    let server = before(&upstream.service, home.set("recap.archive.enabled", true), &["--window=6000"]);
    let fold = |count| {
        assert_eq!(ask(&server, &json!({ "model": "m", "messages": history(count, false) })).action(), "folded")
    };
    fold(20);
    home.run(&["archive", "forget", &handle_in(&upstream.last().to_string())]).ok();
    [40, 60].into_iter().for_each(fold);
    assert_lacks(&stored_bytes(&home), &["walrus", "foxes"]);
    assert_eq!(home.run(&["history", "--json"]).json()["totals"]["archiveFailures"], 0);
}
