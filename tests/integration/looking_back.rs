//! The filters of `recap history`, one compaction opened, the search of all conversations, and `/v1/last`.

use crate::archive::{archiving, reading, stored_bytes};
use crate::support::server::{json_answer, send};
use crate::support::*;

const HISTORY: &str = ".recap/history.jsonl";

fn post_as(agent: &str, server: &Server, route: &str, body: Value) -> Value {
    let (token, body) = (&server.token, body.to_string());
    let headers =
        format!("authorization: Bearer {token}\r\nx-recap-agent: {agent}\r\ncontent-length: {}\r\n", body.len());
    let (status, answer) = json_answer(send(&server.address, &format!("POST /v1/{route}"), &headers, &body));
    assert_eq!(status, 200, "{answer}");
    answer
}

/// Compacts in the session `id` of `agent`, which works in `project`, and returns the summary.
fn compact(server: &Server, [agent, id, project]: [&str; 3], messages: &[Value], previous: &str) -> String {
    let request = json!({ "messages": messages, "conversation": id, "project": project, "previousSummary": previous });
    text(&post_as(agent, server, "summarize", request)["summary"]).into()
}

#[test]
fn the_history_and_its_totals_go_by_agent_project_and_day() {
    let home = Home::new();
    let (server, shop) = (Server::start(&home, &[]), home.path("shop").display().to_string());
    for session in
        [["pi", "a", &shop], ["claude-code", "b", &format!("{shop}/api")], ["pi", "c", &format!("{shop}ping")]]
    {
        compact(&server, session, &turns(1..=3), "");
    }
    let times = ["2026-03-08T23:30:00Z", "2026-03-09T12:00:00Z", "2026-03-10T00:00:00Z"];
    let dated = |(line, time): (&str, &str)| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        record["time"] = time.into();
        record
    };
    home.write(HISTORY, lines(&Vec::from_iter(home.read(HISTORY).lines().zip(times).map(dated))));
    home.write(".openclaw/openclaw.json", "{ agents: { list: [{ id: 'main' }] } }");
    let cases: [(&[&str], &str, &str); 9] = [
        (&["--agent", "pi"], "UTC", "ac"),
        (&["--agent", "codex"], "UTC", ""),
        (&["--project", "shop"], "UTC", "ab"),
        (&["--project", "api"], "UTC", "b"),
        (&["--project", "."], "UTC", "abc"),
        (&["--since", "2026-03-09"], "UTC", "bc"),
        (&["--since", "2026-03-09", "--until", "2026-03-09"], "UTC", "b"),
        (&["--until", "2026-03-08"], "CET-1", ""),
        (&["--agent", "pi", "--since", "today"], "UTC", ""),
    ];
    for (filters, zone, expected) in cases {
        let found = home.command(&[&["history", "--json"], filters].concat()).env("TZ", zone).finish().json();
        let ids = found["compactions"].as_array().unwrap().iter().map(|record| text(&record["conversation"]));
        assert_eq!(
            (String::from_iter(ids), number(&found["totals"]["compactions"])),
            (expected.into(), expected.len()),
            "{filters:?}"
        );
    }
    assert_has(&home.run(&["history", "--since", "monday"]).stderr, &["expected a day such as"]);
    assert_has(
        &home.run(&["history", "last"]).failed(),
        &["extractive summarized 6 messages", "recap.archive.enabled"],
    );
}

#[test]
fn a_row_opens_to_its_summary_and_what_that_dropped_until_it_is_forgotten() {
    let (home, session) = (Home::new(), ["pi", "a", "/work/gatehouse"]);
    home.write(
        ".recap/plugins/short.js",
        "export const summarize = () => 'User: The gate closes at nine each night.';",
    );
    let server = Server::start(home.set("recap.archive.enabled", true).compaction("provider", "short"), &[]);
    let said = user("The gate closes at nine each night. The heron \u{1b}[2J nests by the weir.");
    let first = compact(&server, session, &[vec![said], reading("walrus")].concat(), "");
    compact(&server, session, &[user("The marmot sleeps until April."), assistant(filler(400))], &first);

    let id = text(&home.run(&["history", "--json"]).json()["compactions"][0]["id"]).to_owned();
    assert_has(line_with(&home.run(&["history"]).ok().stdout, &id), &["gatehouse"]);
    let opened = home.run(&["history", &id, "--json"]).json();
    assert_eq!(opened["summary"], first);
    assert_has(text(&opened["dropped"][0]["text"]), &["nests by the weir"]);
    assert_lacks(&opened["dropped"].to_string(), &["closes at nine", "marmot"]);
    assert_eq!(opened["others"]["Tool result (read)"], 1);
    let latest = home.run(&["history", "last"]).ok().stdout;
    assert_has(&latest, &["> User: The gate closes", "> The marmot sleeps until April"]);
    assert_lacks(&latest, &["heron"]);

    home.run(&["archive", "forget", "a"]).ok();
    assert_has(&home.run(&["history", &id]).failed(), &["may have been forgotten"]);
    assert_lacks(
        &stored_bytes(&home).replace(&home.read(".recap/plugins/short.js").to_lowercase(), ""),
        &["closes at nine", "gatehouse"],
    );
    assert_has(&home.run(&["history", "0123456789"]).failed(), &["no such compaction"]);
}

#[test]
fn the_terminal_searches_every_conversation_and_a_handle_only_its_own() {
    let (home, server) = archiving();
    assert_has(&home.run(&["archive", "search", "heron"]).ok().stdout, &["No archived message"]);
    let of_pi = compact(&server, ["pi", "a", "/a"], &reading("a heron stood in the reeds"), "");
    let of_claude = compact(&server, ["claude-code", "b", "/b"], &reading("the grey heron has flown"), "");
    let search = |args: &[&str]| {
        let found = home.run(&[&["archive", "search", "--json"], args].concat()).json();
        Vec::from_iter(found["matches"].as_array().unwrap().iter().map(|it| text(&it["handle"]).to_owned()))
    };
    let handles = [&of_claude, &of_pi].map(|summary| handle_in(summary));
    assert_eq!(search(&["grey", "herons"]), handles);
    assert_eq!(search(&["heron", "--agent", "pi"]), handles[1..]);
    let printed = home.run(&["archive", "search", "reeds"]).ok().stdout;
    let opens = Vec::from_iter(line_with(&printed, "recap recall").split(' ').skip(1));
    assert_has(&home.run(&opens).ok().stdout, &["a heron stood"]);
    assert_lacks(&crate::archive::search(&server, &of_pi, "grey heron"), &["has flown"]);
}

#[test]
fn a_bridge_is_told_the_last_compaction_of_its_own_session_alone() {
    let (_home, server) = archiving();
    let last = |agent, id: &str| post_as(agent, &server, "last", json!({ "conversation": id }));
    let summary = compact(&server, ["pi", "a", "/a"], &turns(1..=3), "");
    post_as("pi", &server, "summarize", json!({ "messages": turns(4..=8), "conversation": "a", "subAgent": "helper" }));
    assert_eq!(last("pi", "a")["summary"], summary);
    assert_has(text(&last("pi", "a")["text"]), &["extractive summarized 6 messages", "`recap history "]);
    for other in [last("pi", "b"), last("opencode", "a")] {
        assert_eq!(other, json!({ "text": "recap has not compacted this session yet.", "summary": null }));
    }
    assert_eq!(server.post("/v1/last", &json!({ "conversation": " " })).0, 400);
}

#[test]
fn a_summary_that_version_5_of_the_archive_stored_opens() {
    let (home, stored) =
        (Home::new(), |name| std::fs::read(repo(&format!("tests/fixtures/archives/5.{name}"))).unwrap());
    home.write(crate::archive::FILE, stored("sqlite"));
    home.write(HISTORY, stored("history.jsonl"));
    let opened = home.run(&["history", "last", "--project", "/work/shop", "--json"]).json();
    assert_eq!(text(&opened["summary"]).as_bytes(), stored("txt"));
    assert_eq!(opened["others"]["Tool result (read)"], 1);
}
