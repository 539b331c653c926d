//! Providers in one file. Each test runs for JavaScript, and with the peers for Python.

use crate::fallback::{assert_falls_back, home_with_fallback};
use crate::reload::Host;
use crate::support::*;

macro_rules! in_both_languages {
    ($($test:ident),* $(,)?) => {
        mod javascript {
            $(#[test] fn $test() { super::$test("js") })*
        }
        mod python {
            $(#[test] #[ignore = "needs Python: tests/run --all"] fn $test() { super::$test("py") })*
        }
    };
}

in_both_languages![
    a_hostile_script_is_contained_and_replaced,
    a_flood_of_output_harms_nothing,
    a_script_sees_the_request_and_the_context_and_has_hooks,
    a_script_may_be_async_and_may_cut_an_emoji,
    a_mistake_names_its_file_line_and_remedy,
    a_script_builds_on_a_provider_and_sees_why_that_fails,
    a_file_as_editors_save_it_works,
    state_lasts_over_three_compactions_and_a_bridge_has_none,
    a_batch_is_under_way_together_and_keeps_its_order,
    fetch_needs_its_grant_and_runs_together,
    the_context_answers_while_requests_are_under_way,
    the_scaffold_passes_check_and_carries_its_summary_over,
    dev_shows_errors_changes_and_scores_on_each_save,
];

fn a_hostile_script_is_contained_and_replaced(language: &str) {
    let exit = if language == "js" { ("exit", "error", "without Node") } else { ("exit", "trap", "with status 1") };
    for (act, kind, cause) in [
        ("spin", "timeout", "limits.timeoutSeconds"),
        ("sleep", "timeout", "time limit of 3s"),
        ("allocate", "memory", "256.00 MiB"),
        ("recurse", "trap", &format!("actor.{language}:")),
        exit,
        ("hang", "error", "that nothing will"),
        ("bytes 2000000", "output-too-large", "1 MiB"),
        ("bytes 10000000", "output-too-large", "1 MiB"),
        ("nothing", "empty", "returned nothing"),
        ("number", "error", "must return text, not 42"),
        ("decline", "error", "does not support this conversation: not my kind"),
        ("complain", "error", "refused its settings: set the tone"),
        ("hoard 262144", "error", "over the limit of 256 KiB"),
        ("ask", "denied", r#"plugins: { "actor": { allow: { llm: true } } }"#),
    ] {
        let (home, _mock) = home_with_fallback();
        if kind == "timeout" {
            home.set("recap.limits.timeoutSeconds", 3);
        }
        assert_falls_back(home.script_actor(language, act), kind, &[cause]);
    }
}

fn a_flood_of_output_harms_nothing(language: &str) {
    let run = Home::with(&turns(1..=6)).script_actor(language, "flood").run(&["compact", SESSION, "--json", "-v"]);
    assert_has(&run.stderr, &["[actor] flood flood", "past the limit of 64 KiB"]);
    assert!(run.stderr.len() < 100_000 && !run.stderr.contains('\x1b'));
    assert_eq!(run.json()["summarizer"], "actor");
}

fn a_script_sees_the_request_and_the_context_and_has_hooks(language: &str) {
    let home = Home::with(&[vec![user("Look.")], tool("read", json!({ "path": "a.rs" }), "x"), turns(1..=6)].concat());
    let run = home.script_actor(language, "show").run(&["compact", SESSION, "--focus", "foxes"]).ok();
    assert_has(&run.stdout, &["manual strict 1 foxes read tool read person read counted first 0"]);
    assert_has(&run.stderr, &["[actor] actor summarized 15"]);
}

fn a_script_may_be_async_and_may_cut_an_emoji(language: &str) {
    let home = Home::with(&turns(1..=6));
    assert_eq!(body(&home.script_actor(language, "nap").summary(&["--dry-run"])), "woke 1 30");
    assert_has(&home.script_actor(language, "halve").summary(&["--dry-run"]), &["half of "]);
}

fn a_script_builds_on_a_provider_and_sees_why_that_fails(language: &str) {
    let javascript = "import { providers, Unsupported } from 'recap';
        const call = (id) => providers.summarize(id, { maxChars: 99.5, focus: 'owls' })
          .catch((error) => (error instanceof Unsupported ? 'declined' : error.kind));
        export const summarize = async () => (await Promise.all(['echo', 'picky', 'hybrid', 'gone'].map(call))).join(' ');";
    let python = "from recap import HostError, Unsupported, providers
def call(id):
    try: return providers.summarize(id, max_chars=99.5, focus='owls')
    except Unsupported: return 'declined'
    except HostError as error: return error.kind
def summarize(request): return ' '.join(map(call, ['echo', 'picky', 'hybrid', 'gone']))";
    let home = Home::with(&turns(1..=6));
    home.script("echo.js", "export const summarize = ({ maxChars, focus }) => `${maxChars} ${focus}`;");
    home.script(
        "picky.js",
        "import { Unsupported } from 'recap'; export function summarize() { throw new Unsupported(); }",
    );
    home.script(&format!("mine.{language}"), if language == "js" { javascript } else { python });
    assert_eq!(body(&home.summary(&[])), "99 owls declined denied other");
}

fn a_mistake_names_its_file_line_and_remedy(language: &str) {
    let javascript: [(&str, &[&str]); 9] = [
        ("\nexport function summarize( {\n  return 1;", &["mine.js:3: SyntaxError"]),
        (
            "const f = (x) => x.y.z;\nexport function summarize() {\n return `${f({})}`; }",
            &["mine.js:1: TypeError", "called from mine.js:3"],
        ),
        ("\nimport fs from 'node:fs';", &["mine.js:2: cannot import \"node:fs\"", "has no files"]),
        ("import _ from 'lodash';", &["mine.js:1: cannot import \"lodash\"", "recap plugin new NAME --lang ts"]),
        ("import { lm } from 'recap';", &["'lm'", "recap.d.ts"]),
        ("module.exports = {};", &["mine.js:1: ReferenceError", "export function summarize"]),
        ("export default { summarize() {} };", &["it must have: export function summarize"]),
        (
            "export async function summarize() {\n await fetch('https://api.invalid/v1/x?k=1'); }",
            &["mine.js:2: it needs the http grant", r#"http: [{ url: "https://api.invalid/v1/" }]"#],
        ),
        (
            "export const summarize = () => new Promise(() =>\n setTimeout(() => oops(), 1));",
            &["mine.js:2: ReferenceError: oops"],
        ),
    ];
    let python: [(&str, &[&str]); 9] = [
        ("def summarize(request): return request.maxChars", &["mine.py:1: AttributeError", "max_chars"]),
        ("\ndef summarize(request:\n  return 1", &["mine.py:", "SyntaxError"]),
        (
            "def f(x): return x['y']\ndef summarize(request):\n return f({})",
            &["mine.py:1: KeyError: 'y'", "called from mine.py:3"],
        ),
        ("\nimport numpy", &["mine.py:2: ModuleNotFoundError", "recap plugin new NAME --lang python"]),
        ("import requests", &["mine.py:1:", "recap.fetch"]),
        (
            "import urllib.request\ndef summarize(request):\n urllib.request.urlopen('http://api.invalid/')",
            &["mine.py:3:", "recap.fetch"],
        ),
        ("def summarize(request):\n return open('/notes.txt').read()", &["mine.py:2:", "has no files"]),
        ("def summarise(request): pass", &["it must have: def summarize"]),
        (
            "import recap\ndef summarize(request):\n recap.fetch('https://api.invalid/v1/x')",
            &["mine.py:3: it needs the http grant"],
        ),
    ];
    for (source, expected) in if language == "js" { &javascript[..] } else { &python[..] } {
        assert_has(&Home::with(&turns(1..=4)).script(&format!("mine.{language}"), source).refusal(&[]), expected);
    }
}

fn a_file_as_editors_save_it_works(language: &str) {
    let source = match language {
        "js" => "export function summarize() {\n  return `${new TextEncoder().encode('é').length + 4} bytes`;\n}\n",
        _ => {
            "import csv, fractions\n\ndef summarize(request):\n    return f\"{len('é'.encode('utf-16') + 'é'.encode('cp1252') * 2)} bytes\"\n"
        }
    };
    let saved = format!("\u{feff}{}", source.replace('\n', "\r\n"));
    // The id of a standard module must not take its place.
    assert_eq!(body(&Home::with(&turns(1..=4)).script(&format!("json.{language}"), saved).summary(&[])), "6 bytes");
}

fn state_lasts_over_three_compactions_and_a_bridge_has_none(language: &str) {
    let (home, _mock) = home_with_fallback();
    let next = |act: &str, args: &[&str]| {
        home.script_actor(language, act).say(&turns(7..=12));
        body(&home.summary(args)).to_owned()
    };
    assert_eq!(next("count", &[]), "compaction 1.");
    assert_eq!(next("count", &["--dry-run"]), "compaction 2.");
    assert_eq!(next("count", &[]), "compaction 2.");
    assert_has(&next("count and-fail", &[]), &["The model's summary."]);
    next("count", &["--provider", "extractive"]);
    assert_eq!(next("count", &[]), "compaction 3.");
    assert_eq!(
        home.last_entry()["details"]["recap"]["state"],
        json!({ "provider": "actor", "text": r#"{"count":3}"# })
    );

    let server = Server::start(&home, &[]);
    for _ in 0..2 {
        let (status, answer) = server.post("/v1/summarize", &json!({ "messages": turns(1..=4), "fallback": false }));
        assert_eq!((status, body(text(&answer["summary"]))), (200, "compaction 1."));
    }
}

fn a_batch_is_under_way_together_and_keeps_its_order(language: &str) {
    let meet = meeting_of(4);
    let mock = MockModel::start(move |request| {
        meet();
        Answer::Text(request.prompt().trim().replace('q', "a"))
    });
    let home = Home::with(&turns(1..=6));
    home.model(&mock, 100_000).script_actor(language, "batch 6").set("recap.plugins.actor.allow.llm", true);
    assert_eq!(body(&home.summary(&[])), "a0 a1 a2 a3 a4 a5");
}

fn fetch_needs_its_grant_and_runs_together(language: &str) {
    let meet = meeting_of(4);
    let service = MockService::start(move |hit| {
        meet();
        hit.path.clone()
    });
    let home = Home::with(&turns(1..=6));
    home.script_actor(language, &format!("gather {}", service.url("/v1/")));
    assert_has(&home.refusal(&[]), &["failed (denied)", &format!("url: \"{}\"", service.url("/v1/"))]);
    assert!(service.hits().is_empty());
    home.set("recap.plugins.actor.allow.http", json!([{ "url": service.url("/v1/") }]));
    assert_eq!(body(&home.summary(&[])), Vec::from_iter((0..6).map(|it| format!("came back 200: /v1/{it}"))).join(" "));
}

fn the_context_answers_while_requests_are_under_way(language: &str) {
    let (home, service) = (Home::with(&turns(1..=6)), MockService::start(|_| "Served."));
    home.set("recap.plugins.actor.allow.http", json!([{ "url": service.url("/") }]));
    assert_eq!(
        body(&home.script_actor(language, &format!("measure {}", service.url("/"))).summary(&[])),
        "measured 30"
    );
}

fn the_scaffold_passes_check_and_carries_its_summary_over(language: &str) {
    let (home, file) = (Home::with(&turns(1..=6)), format!(".recap/plugins/mine.{language}"));
    assert_has(&home.interpreting(language).run(&["plugin", "new", &file]).ok().stdout, &["recap plugin dev"]);
    assert_has(&home.run(&["plugin", "new", &file]).failed(), &["already exists"]);
    assert_lacks(&home.run(&["plugin", "list"]).ok().stdout, &["ignored"]);
    let checked = home.run(&["plugin", "check", &file, "--json"]).json();
    assert!(checked["cases"].as_array().unwrap().iter().all(|case| case["overBudgetChars"] == 0), "{checked}");
    home.compaction("provider", "mine").summary(&[]);
    home.say(&turns(7..=12));
    assert_has(section(&home.summary(&[]), "What the user asked for"), &["- @u1 ", "- @u12 "]);
    crate::authoring::assert_inherits_from_another_summarizer(&home, "mine");
}

fn dev_shows_errors_changes_and_scores_on_each_save(language: &str) {
    let (home, file) = (Home::new(), format!("mine.{language}"));
    home.interpreting(language).run(&["plugin", "new", &file]).ok();
    let source = home.read(&file);
    let mut dev = Running::start(&mut home.command(&["plugin", "dev", &file]));
    let first = dev.wait_for(&["- Never change the column order", "(plain dialogue)", "Watching"]);
    home.write("sample.jsonl", std::fs::read(repo("examples/longer-session.jsonl")).unwrap());
    let scored = home.run(&["eval", "sample.jsonl", "--plugins", ".", "--provider", "mine", "--json"]).json();
    let kept = format!("{:.2}", scored["summarizers"][0]["kept"].as_f64().unwrap());
    assert_eq!(line_with(&first, "mine  ").split_whitespace().nth(1), Some(kept.as_str()));

    home.write(&file, format!(")\n{source}"));
    dev.wait_for(&[&format!("{file}:1: SyntaxError"), "Watching"]);
    home.write(&file, source.replace("== \"user\"", "== \"assistant\""));
    dev.wait_for(&["+- The column order stays", &format!("{kept} → "), "Watching"]);
    dev.signal(rustix::process::Signal::INT).end().ok();
}

const SAYING: &str = "export const summarize = () => 'first';";

#[test]
fn a_saved_script_serves_at_once_and_a_broken_one_leaves_the_last_serving() {
    let home = Home::with(&turns(1..=4));
    home.script("mine.js", SAYING);
    let host = Host::watching(home);
    let save = |source: &'static str| move |home: &Home| home.write(".recap/plugins/mine.js", source);
    assert_eq!(body(&host.answer()), "first");
    assert_eq!(
        body(&host.after("PluginReloaded", save("export const summarize = () => 'second';")).answer()),
        "second"
    );
    assert_eq!(body(&host.after("mine.js:1: SyntaxError", save("export const = ;")).answer()), "second");
    host.after("PluginReloaded", |home| home.install("mine", guest("actor")));
    assert_has(&host.answer(), &["summary by build-0000"]);
    assert_has(&host.home.run(&["plugin", "list"]).ok().stdout, &["ignored, because there is a mine.wasm"]);
}

#[test]
fn a_script_is_pinned_and_limited_like_a_component() {
    let home = Home::with(&turns(1..=4));
    home.script("mine.js", " ".repeat(9 << 20));
    assert_has(&home.refusal(&[]), &["limit of 8 MiB"]);
    home.script("mine.js", SAYING).set("recap.plugins.mine.sha256", "0".repeat(64));
    assert_has(&home.refusal(&[]), &["its sha256 is"]);
}

#[test]
fn a_python_script_names_the_command_that_gets_its_interpreter() {
    let home = Home::with(&turns(1..=4));
    home.write(".recap/plugins/mine.py", "def summarize(request): return 'hello'");
    assert_has(&home.refusal(&["--provider", "mine"]), &["recap plugin setup python"]);
    home.write(".recap/interpreters/python.wasm", "the build of other sources");
    assert_has(&home.refusal(&["--provider", "mine"]), &["not built for this version", "recap plugin setup python"]);
    let current = recap_sandbox::python::path().unwrap();
    home.write(&format!(".recap/interpreters/{}", current.file_name().unwrap().display()), "half a file");
    assert_has(&home.refusal(&["--provider", "mine"]), &[".wasm is unusable", "recap plugin setup python"]);
}

#[test]
fn state_goes_to_no_other_provider_and_on_into_a_successor() {
    let home = Home::with(&turns(1..=6));
    home.script_actor("js", "count").summary(&[]);
    home.say(&turns(7..=12));
    home.write(".recap/plugins/other.js", home.read(".recap/plugins/actor.js"));
    home.set("recap.plugins.other.settings", "count");
    assert_eq!(body(&home.summary(&["--provider", "other", "--dry-run"])), "compaction 1.");

    let successor = home.compaction("truncateAfterCompaction", true).compact(&[])["transcript"].clone();
    let carried = Home::new();
    carried.write(SESSION, std::fs::read(home.path(text(&successor))).unwrap());
    carried.script_actor("js", "count").say(&turns(13..=18));
    assert_eq!(body(&carried.summary(&[])), "compaction 3.");
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn a_python_script_may_run_several_event_loops_and_post_json() {
    let (home, service) = (Home::with(&turns(1..=4)), MockService::start(|hit| hit.body.clone()));
    let source = "import asyncio, recap
async def six():
    calls = (recap.fetch_async('URL', json=[1], headers={'Content-Type': 'text/json'}) for _ in range(6))
    return sum(answer.json()[0] for answer in await asyncio.gather(*calls))
def summarize(request):
    return f'{asyncio.run(six()) + asyncio.run(six())} answers'";
    home.set("recap.plugins.mine.allow.http", json!([{ "url": service.url("/") }]));
    assert_eq!(body(&home.script("mine.py", source.replace("URL", &service.url("/"))).summary(&[])), "12 answers");
    assert_eq!(Vec::from_iter(service.hits()[0].headers.get_all("content-type")), ["text/json"]);
}
