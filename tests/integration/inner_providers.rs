//! `providers.summarize`: a provider that builds on another.

use crate::support::*;

/// Its text says what it found as its previous text and state.
const INNER: &str = "import { context, state } from 'recap';
export function summarize({ settings }) {
  const count = (state.load() ?? 0) + 1;
  state.save(count);
  const previous = context.previous();
  return `${settings.name}${count}(${previous?.isOwn ? previous.text : previous ? 'foreign' : ''})`;
}";

/// Selects `outer`, whose `summarize` returns `expression`.
fn wrapping(expression: &str) -> Home {
    let home = Home::with(&turns(1..=6));
    home.write(".recap/plugins/inner.js", INNER);
    select(home.set("recap.plugins.inner.settings.name", "in"), expression);
    home
}

fn select(home: &Home, expression: &str) {
    let start = "import { llm, providers } from 'recap'; const call = providers.summarize;";
    home.script("outer.js", format!("{start} export const summarize = async ({{ maxChars }}) => {expression};"));
}

fn install(home: &Home, id: &str, expression: &str) {
    let start = "import { llm, providers, Unsupported } from 'recap';";
    home.write(
        &format!(".recap/plugins/{id}.js"),
        format!("{start} export const summarize = async (request) => {expression};"),
    );
}

const VERBATIM: &str = "`Über: ${await call('inner')} End.`";
const REWRITTEN: &str = "(await call('inner')).toUpperCase()";

#[test]
fn the_inner_provider_finds_its_own_text_state_and_settings() {
    for (expression, expected) in [(VERBATIM, "Über: in3(in2(in1())) End."), (REWRITTEN, "IN3(IN2(IN1()))")] {
        let home = wrapping(expression);
        let mut summary = home.summary(&[]);
        for numbers in [7..=12, 13..=18] {
            home.say(&turns(numbers));
            summary = home.summary(&[]);
        }
        assert_eq!(body(&summary), expected);

        // What another summarizer wrote since then must not be passed over for the inner provider's older text.
        home.say(&turns(19..=24));
        home.summary(&["--provider", "extractive"]);
        home.say(&turns(25..=30));
        assert_has(&home.summary(&[]).to_lowercase(), &["in4(foreign)"]);
    }
}

#[test]
fn through_the_server_it_finds_its_text_in_the_summary_or_by_the_conversation() {
    let cases = [
        (VERBATIM, None, "Über: in1(in1()) End."),
        (REWRITTEN, None, "IN1(FOREIGN)"),
        (REWRITTEN, Some(false), "IN2(IN1())"),
        (REWRITTEN, Some(true), "IN2(IN1())"),
    ];
    for (expression, is_archived, expected) in cases {
        let home = wrapping(expression);
        let server = Server::start(home.set("recap.archive.enabled", is_archived == Some(true)), &[]);
        let summarize = |previous: Value, numbers| {
            let conversation = is_archived.map(|_| "one");
            let request =
                json!({ "messages": turns(numbers), "previousSummary": previous, "conversation": conversation });
            server.post("/v1/summarize", &request).1["summary"].clone()
        };
        assert_eq!(body(text(&summarize(summarize(Value::Null, 1..=8), 9..=16))), expected);
    }
}

#[test]
fn a_second_call_starts_where_the_first_did_and_the_longest_text_in_the_summary_is_remembered() {
    let cases = [
        ("`${await call('inner')} ${await call('inner', { maxChars: 3 })}`", "in2(in1()) in2"),
        (
            "[await call('inner', { maxChars: 3 }), await call('inner')][0] + ' ' + (await call('inner')).slice(4, 9).toUpperCase()",
            "in2 IN1)",
        ),
    ];
    for (expression, expected) in cases {
        let home = wrapping(expression);
        home.summary(&[]);
        home.say(&turns(7..=12));
        assert_eq!(body(&home.summary(&[])), expected);
    }
}

#[test]
fn in_a_span_of_several_parts_it_finds_its_text_on_the_parts_before() {
    let home = wrapping(REWRITTEN);
    home.say(&Vec::from_iter((0..30).flat_map(|_| [user(filler(5000)), assistant("Read.")])));
    assert_has(&home.set("recap.limits.memory", "16mb").summary(&[]), &["(IN2(IN1()))"]);
}

#[test]
fn a_small_limit_is_kept_exactly_and_a_large_one_leaves_room_for_what_was_taken_off() {
    let home = wrapping("`${(await call('extractive', { maxChars: 700 })).length}`");
    home.say(&Vec::from_iter((0..150).flat_map(|it| {
        [user(format!("Order {it} crates of item_{it} for depot {it}, please.")), assistant(filler(200))]
    })));
    let length: usize = body(&home.summary(&["--dry-run"])).parse().unwrap();
    assert!((300..=700).contains(&length), "{length}");

    select(&home, "(await call('extractive', { maxChars: maxChars - 1001 })) + '\\n' + 'x'.repeat(1000)");
    let report = home.compaction("maxSummaryChars", 6000).compact(&["--dry-run"]);
    assert_eq!(report["trimmedChars"], 0);
    assert_has(text(&report["summary"]), &["⟦with extractive 0-", &"x".repeat(1000)]);

    install(&home, "wordy", "`${request.focus}\\n`.repeat(1000)");
    select(&home, "call('wordy', { maxChars: 10, focus: 'owls' })");
    assert_eq!(body(&home.summary(&["--dry-run"])), "owls\nowls");
    select(&home, "call('wordy', { maxChars: 100, focus: 'owls' })");
    let report = home.compact(&["--dry-run"]);
    assert_has(text(&report["summary"]), &["owls\n[The rest did not fit"]);
    assert!(number(&report["trimmedChars"]) > 4900, "{report}");
}

#[test]
fn a_call_that_cannot_be_served_is_refused_with_its_cause() {
    let cases = [
        ("call('outer')", "cannot call itself"),
        ("call('relay')", "that another one called cannot call a provider"),
        ("call('inner', { maxChars: -5 })", "it left no room for inner"),
        ("call('gone')", "no plugin has that id"),
        ("call('../plugins/inner')", "no plugin has that id"),
        ("call('cache-aware')", "is a planner"),
        ("call('picky')", "it does not support this conversation: picky, which it called"),
        ("call('apologist')", "it returned an error as its summary"),
        ("call('broken')", "broken.js:1: ReferenceError"),
        ("Promise.all(Array.from({ length: 17 }, () => call('inner')))", "made 16 calls"),
        ("call('hybrid')", r#"it needs the llm grant to call hybrid, which uses that"#),
    ];
    for (expression, cause) in cases {
        let home = wrapping(expression);
        install(&home, "relay", "providers.summarize('outer')");
        install(&home, "picky", "Promise.reject(new Unsupported('no'))");
        install(&home, "apologist", "'Error: rate limited'");
        install(&home, "broken", "oops()");
        assert_has(&home.refusal(&[]), &[cause]);
    }
    let said = wrapping("call('outer')").run(&["plugin", "check", ".recap/plugins/outer.js"]).failed();
    assert_has(&said, &["FAILED: an ordinary chat", "cannot call itself"]);
}

#[test]
fn it_calls_the_model_only_if_both_may_and_on_the_callers_allowance() {
    let (home, mock) =
        (wrapping("(await llm.complete({ user: 'Mine.' })) + (await call('asker'))"), MockModel::saying("Yes."));
    install(&home, "asker", "llm.complete({ user: 'Theirs.' })");
    let failure = || text(&home.compact(&["--dry-run"])["fallback"]["message"]).to_owned();
    home.model(&mock, 100_000).unguarded().set("recap.plugins.outer.allow.llm", true);
    assert_has(&failure(), &[r#""asker": { allow: { llm: true } }"#]);
    assert_lacks(&mock.prompts(), &["Theirs."]);
    assert_eq!(body(&home.set("recap.plugins.asker.allow.llm", true).summary(&["--dry-run"])), "Yes.Yes.");
    home.set("recap.plugins.outer.limits.llmCalls", 1);
    assert_has(&failure(), &["recap.plugins.outer.limits.llmCalls"]);
}

#[test]
fn it_reaches_only_the_addresses_that_both_may() {
    let (home, service) = (wrapping("call('sender')"), MockService::start(|_| "Sent."));
    install(&home, "sender", &format!("(await fetch('{}')).text()", service.url("/v1/x")));
    let grant = |id: &str, path, headers| {
        home.set(&format!("recap.plugins.{id}.allow.http"), json!([{ "url": service.url(path), "headers": headers }]))
    };
    assert_has(&grant("outer", "/", json!({})).refusal(&[]), &["recap.plugins.sender.allow.http"]);
    grant("sender", "/v1/", json!({ "x-team": "of the sender" }));
    assert_has(&home.refusal(&[]), &["it needs the http grant to call sender", "x-team"]);
    assert_has(&grant("outer", "/v2/", json!({ "x-team": "of the caller" })).refusal(&[]), &["to call sender"]);
    assert!(service.hits().is_empty());
    assert_eq!(body(&grant("outer", "/", json!({ "x-team": "of the caller" })).summary(&[])), "Sent.");
    assert_eq!(service.last_hit().unwrap().headers["x-team"], "of the caller");
}

#[test]
fn it_spends_the_callers_time_and_memory() {
    // Each nap fits the limit, but the six together do not.
    let home = wrapping("Promise.allSettled([1, 2, 3, 4, 5, 6].map(() => call('napper'))).then(() => 'In time.')");
    install(&home, "napper", "new Promise((wake) => setTimeout(wake, 400, 'Woke.'))");
    assert_has(&home.set("recap.plugins.outer.limits.timeoutSeconds", 1).refusal(&[]), &["(timeout)"]);

    let home = wrapping("[new Uint8Array(40 << 20), await call('hog')][1]");
    install(&home, "hog", "`${new Uint8Array(40 << 20).length} bytes`");
    assert_has(&home.summary(&["--dry-run"]), &["41943040 bytes"]);
    let said = home.set("recap.plugins.outer.limits.memory", "64mb").refusal(&[]);
    assert_has(&said, &["memory limit", "what is left of the limits of outer"]);
}

#[test]
fn the_example_keeps_what_extractive_keeps_and_its_own_section() {
    let [alone, wrapped] = ["extractive", "links"].map(|id| {
        let home = Home::with(&[user("Never touch https://docs.example/a."), assistant("I will leave it.")]);
        home.script("links.js", std::fs::read(repo("examples/providers/links.js")).unwrap());
        let compact = |first| {
            home.say(&turns(first..=first + 5));
            body(&home.summary(&["--provider", id])).to_owned()
        };
        [1, 7, 13, 19].map(compact)[3].clone()
    });
    let said = |text: &str| Vec::from_iter(text.lines().filter(|line| line.starts_with("User: ")).map(String::from));
    assert_eq!((said(&wrapped), said(&alone).len()), (said(&alone), 25));
    assert_eq!(section(&wrapped, "Links that people gave"), "https://docs.example/a");
}
