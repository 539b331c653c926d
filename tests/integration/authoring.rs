//! The author's loop: `plugin new`, `build`, `check` and `dev`.

use std::process::Command;

use crate::support::*;

/// Gives a command of `home` the toolchains and registries of whoever runs the tests.
pub fn with_tools(home: &Home, program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(repo("scripts/with-wasm-target"));
    command.arg("env").arg(format!("RECAP_CONFIG={}", home.source().file.unwrap().display()));
    if program == "recap" {
        command.arg(format!("XDG_CACHE_HOME={}", scratch("cache").display())).arg(env!("CARGO_BIN_EXE_recap"));
    } else {
        command.arg(program);
    }
    command.args(args).current_dir(home.path("")).env("CARGO_TARGET_DIR", scratch("scaffolds"));
    command
}

/// The five minutes that every language promises. `checks` are run in the plugin's folder, after its CI's own steps.
pub fn scaffold_to_summary(language: &str, checks: &[&[&str]]) {
    let (home, id) = (Home::with(&[turns(1..=6), tool("grep", json!({}), "found")].concat()), format!("my-{language}"));
    assert_has(&home.run(&["plugin", "new", &id, "--lang", language]).ok().stdout, &["recap plugin dev"]);
    let installed = tool_in(&home, language, "", &["recap", "plugin", "install", &id]).finish().ok();
    assert_has(&installed.stdout, &[&format!("provider: \"{id}\"")]);
    assert_lacks(&installed.stderr.to_lowercase(), &["warn"]);
    let workflow = home.read(&format!("{id}/.github/workflows/ci.yml"));
    // The first two steps install recap and the toolchain.
    let steps = workflow.lines().filter_map(|line| line.trim().strip_prefix("- run: ")).skip(2);
    let steps = Vec::from_iter(steps.map(|step| Vec::from_iter(step.split(' '))));
    assert_eq!(steps.len(), 3, "{workflow}");
    for step in steps.iter().map(Vec::as_slice).chain(checks.iter().copied()) {
        succeed(&mut tool_in(&home, language, &id, step));
    }
    home.compaction("provider", id.as_str());
    assert_has(&home.summary(&[]), &["@u1 ", "\n## Tools used lately\ngrep"]);
    assert_inherits_from_another_summarizer(&home, &id);
}

/// Runs a command in `folder`. recap gets the home's own folders, and the toolchains of whoever runs the tests.
pub fn tool_in(home: &Home, language: &str, folder: &str, words: &[&str]) -> Command {
    let mut command = with_tools(home, words[0], &words[1..]);
    if language == "python" {
        command.env("HOME", home.interpreting("py").path(""));
    }
    command.current_dir(home.path(folder));
    command
}

/// An operator who changes the provider must not lose what the one before had kept.
pub fn assert_inherits_from_another_summarizer(home: &Home, id: &str) {
    let go_on = |numbers| home.say(&[tool("grep", json!({}), "found"), turns(numbers)].concat());
    home.write(".recap/plugins/other.js", "export const summarize = () => '## Rules\\nNever reorder the columns.';");
    go_on(21..=26);
    home.summary(&["--provider", "other"]);
    for numbers in [27..=32, 33..=38] {
        go_on(numbers);
        assert_eq!(home.summary(&["--provider", id]).matches("Never reorder the columns.").count(), 1);
    }
}

/// Copies an example out of the checkout, then builds, installs and selects it.
pub fn install_example(home: &Home, language: &str, id: &str) {
    succeed(Command::new("cp").arg("-RL").arg(repo("examples/providers").join(id)).arg(home.path("")));
    succeed(&mut tool_in(home, language, "", &["recap", "plugin", "build", id, "--install"]));
    home.run(&["plugin", "check", text(&home.listed(id)["file"])]).ok();
    home.compaction("provider", id);
}

#[test]
fn a_rust_scaffold_builds_checks_and_compacts() {
    scaffold_to_summary("rust", &[&["cargo", "clippy", "--all-targets", "--", "-Dwarnings"]]);
}

#[test]
fn a_rust_planner_builds_and_lowers_the_cost_of_the_sample() {
    let home = Home::new();
    home.run(&["plugin", "new", "--planner", "pauses"]).ok();
    let built = succeed(&mut with_tools(&home, "recap", &["plugin", "build", "pauses", "--install"]));
    assert_has(&built, &[r#"planner: "pauses""#]);
    for check in [&["test", "--quiet"][..], &["clippy", "--all-targets", "--", "-Dwarnings"]] {
        succeed(with_tools(&home, "cargo", check).current_dir(home.path("pauses")));
    }
    let mut dev = Running::start(&mut home.command(&["plugin", "dev", "--json", ".recap/plugins/pauses.wasm"]));
    let shown = dev.wait_for(&["conversations", "}]}\n"]);
    let replays: Value = serde_json::from_str(line_with(&shown, "costRatio")).unwrap();
    assert!(replays["total"]["planners"][0]["costRatio"].as_f64().unwrap() < 0.9, "{replays}");
}

#[test]
fn the_rust_example_follows_its_settings_and_has_hooks() {
    let home = Home::with(&turns(1..=6));
    install_example(&home, "rust", "timeline");
    let run = home.set("recap.plugins.timeline.settings.lineChars", 8).run(&["compact", SESSION, "--verbose"]).ok();
    assert_has(&run.stdout, &["- User: @u1 Tell\n- Agent: @a1 the"]);
    assert_has(&run.stderr, &["12 messages are about to be summarized", "timeline left"]);
    assert_inherits_from_another_summarizer(&home, "timeline");
}

#[test]
fn a_scaffold_overwrites_nothing_and_needs_a_usable_id() {
    let home = Home::new();
    home.write("taken/notes.txt", "mine");
    for (dir, cause) in [("taken", "not empty"), ("extractive", "reserved"), ("my provider", "only letters")] {
        assert_has(&home.run(&["plugin", "new", dir]).failed(), &[cause]);
    }
    assert_has(&home.run(&["plugin", "build", "taken"]).failed(), &["recap plugin new"]);
}

#[test]
fn a_missing_tool_gets_the_command_that_installs_it() {
    for (language, fix) in [("rust", "rustup"), ("js", "install node"), ("python", "python3-venv")] {
        let home = Home::new();
        home.run(&["plugin", "new", "mine", "--lang", language]).ok();
        let said = home.command(&["plugin", "build", "mine"]).env("PATH", home.path("")).finish().failed();
        assert_has(&said, &["is not installed", fix]);
    }
}

#[test]
fn check_shows_a_panic_with_its_message_and_a_named_backtrace() {
    let said = Home::new().actor("panic").run(&["plugin", "check", ".recap/plugins/actor.wasm"]).failed();
    assert_has(
        &said,
        &["FAILED: no messages", "the plot was lost", "at actor::lose_the_plot", "peak memory", "needs llm"],
    );
}

#[test]
fn check_reports_output_logs_and_budgets_and_gives_a_stub_model() {
    let home = Home::new();
    let check = |script| home.actor(script).run(&["plugin", "check", ".recap/plugins/actor.wasm"]).ok().stdout;
    assert_has(
        &check("show"),
        &["ok: a large span", "characters: shown in", "log: Request", "recap:compaction/llm@1.0.0"],
    );
    assert_has(&check("lines 100"), &["over max-chars"]);
    assert_has(&check("ask 1"), &["answer would be here"]);
    home.write("observer.wasm", guest("observer"));
    assert_has(&home.run(&["plugin", "check", "observer.wasm"]).ok().stdout, &["ok: after-compaction"]);
}

#[test]
fn check_explains_a_wrong_file_with_its_fix() {
    let other_version =
        r#"(component (instance $i) (export "recap:compaction/compaction-provider@2.0.0" (instance $i)))"#;
    let no_functions = other_version.replace("2.0.0", "1.0.0");
    let files = [
        ("(module)", "wasm32-wasip2"),
        (other_version, "version 1.0.0 of the WIT"),
        ("(component)", "exports nothing"),
        (&no_functions, "recap plugin new"),
        ("(component (core module (tag $oops) (func (throw $oops))))", "a feature of WebAssembly that recap does not"),
        ("(component (core module (func (result i32))))", "damaged"),
    ];
    let home = Home::new();
    for (source, fix) in files {
        home.write("wrong.wasm", wat::parse_str(source).unwrap());
        assert_has(&home.run(&["plugin", "check", "wrong.wasm"]).failed(), &[fix]);
    }
}

#[test]
fn dev_reruns_on_each_save_and_on_nothing_else() {
    let home = Home::with(&[tool("grep", json!({}), "found"), turns(1..=6)].concat());
    home.run(&["plugin", "new", "looped"]).ok();
    // A build step that writes among the sources must not start the next build.
    home.write("looped/build.rs", r#"fn main() { std::fs::write("src/stamp.txt", "built").unwrap(); }"#);
    home.write("looped/src/stamp.txt", "built");
    let (source, transcript) = (home.read("looped/src/lib.rs"), home.read(SESSION));
    let mut dev =
        Running::start(&mut with_tools(&home, "recap", &["plugin", "dev", "looped", "--transcript", SESSION]))
            .building();
    dev.wait_for(&["## Tools used lately\ngrep", "Watching"]);

    home.write("looped/src/lib.rs", source.replace("ProviderError::Other", "ProviderError::Nobody"));
    dev.wait_for(&["no variant", "the build failed", "Watching"]);
    let edited =
        source.replace("Tools used lately", "Tools").replace("let calls =", "println!(\"a log line\"); let calls =");
    home.write("looped/src/lib.rs", edited);
    dev.wait_for(&["-## Tools used lately\n+## Tools", "[looped] a log line", "Watching"]);

    let ended = dev.signal(rustix::process::Signal::INT).end().ok();
    assert_eq!(ended.stderr.matches("cargo build --release").count(), 4, "three builds, and one named in an error");
    assert_eq!(home.read(SESSION), transcript);
}

#[test]
fn check_judges_a_summary_as_a_compaction_would_and_takes_transcripts() {
    let home = Home::with(&turns(1..=6));
    let check = |act| home.actor(act).run(&["plugin", "check", ".recap/plugins/actor.wasm", "--transcript", SESSION]);
    assert_has(&check("say Error: rate limited").failed(), &["FAILED: an ordinary chat", "an error as its summary"]);
    assert_has(&check("twice").failed(), &["FAILED: session.jsonl", "does not shrink"]);
    let before = home.read(SESSION);
    assert_has(&check("markers").ok().stdout, &["ok: session.jsonl", "seen: @u1 @a1"]);
    assert_eq!(home.read(SESSION), before);
}

#[test]
fn check_fails_a_scripts_exception_and_notes_a_forgotten_summary() {
    let home = Home::new();
    home.write("first.js", "export const summarize = ({ messages }) => `First: ${messages[0].text.slice(0, 50)}`;");
    let said = home.run(&["plugin", "check", "first.js"]).failed();
    assert_has(&said, &["FAILED: no messages", "first.js:1: TypeError", "left out a rule of the previous summary"]);
}

#[test]
fn check_fails_a_provider_that_declines_everything_unless_a_transcript_suits_it() {
    let home = Home::with(&turns(1..=6));
    let picky = "import { Unsupported } from 'recap'; export function summarize({ messages }) {
        if (!messages[0]?.text.startsWith('@u1')) throw new Unsupported('not mine'); return 'Mine.'; }";
    home.write("picky.js", picky);
    assert_has(&home.run(&["plugin", "check", "picky.js"]).failed(), &["FAILED: any request", "declined every"]);
    home.run(&["plugin", "check", "picky.js", "--transcript", SESSION]).ok();
}

#[test]
fn check_notes_a_provider_that_needs_its_state() {
    let cases = [
        ("const n = context.previous()?.isOwn ? state.load().n + 1 : 1; state.save({ n }); return `${n}.`", true),
        ("const n = (state.load() ?? 0) + 1; state.save(n); return `${n}.`", true),
        ("state.save('a cache'); return 'The same.'", false),
    ];
    for (body, is_noted) in cases {
        let home = Home::new();
        home.write(
            "mine.js",
            format!("import {{ context, state }} from 'recap'; export function summarize() {{ {body} }}"),
        );
        let said = home.run(&["plugin", "check", "mine.js"]).ok().stdout;
        assert_eq!(said.contains("without its state"), is_noted, "{said}");
    }
}

#[test]
fn eval_takes_a_path_and_fails_a_provider_that_is_worse_than_another() {
    let (home, sample) = (Home::new(), repo("examples/longer-session.jsonl"));
    home.write("terse.js", "export const summarize = () => 'Things happened.';");
    let eval = |provider: &str| {
        home.run(&["eval", sample.to_str().unwrap(), "--provider", provider, "--no-worse-than", "extractive"])
    };
    assert_has(&eval("terse.js").failed(), &["terse keeps 0.3", "extractive keeps 1.000"]);
    assert_has(&eval(repo("examples/providers/links.js").to_str().unwrap()).ok().stdout, &["\nlinks "]);
    home.write("extractive.js", "export const summarize = () => 'Mine.';");
    assert_has(&eval("./extractive.js").failed(), &["two plugins have the id extractive"]);
}

#[test]
fn the_hook_before_a_compaction_ends_first_and_is_denied_what_summarize_may_do() {
    let home = Home::with(&turns(1..=6));
    let script = "import { llm, providers, state } from 'recap';
        export async function beforeCompaction() {
          await new Promise((wake) => setTimeout(wake, 300));
          for (const act of [() => state.save(1), () => llm.complete({ user: 'Hi.' }), () => providers.summarize('extractive')]) {
            try { await act(); } catch (error) { console.log(`${error.kind}!`); }
          }
        }
        export function summarize() { console.log('summarizing'); return 'Done.'; }";
    let said = home.script("mine.js", script).run(&["compact", SESSION, "--verbose"]).ok().stderr;
    assert_eq!(said.split_once("[mine] summarizing").unwrap().0.matches("[mine] denied!").count(), 3, "{said}");
}

#[test]
fn check_fails_a_forgotten_await() {
    let home = Home::new();
    let script =
        "import { providers } from 'recap'; export const summarize = () => providers.summarize('extractive') + '!';";
    home.write("mine.js", script);
    assert_has(&home.run(&["plugin", "check", "mine.js"]).failed(), &["FAILED: an ordinary chat", "Add `await`"]);
}

#[test]
fn eval_gives_a_path_the_grant_that_is_named() {
    let (home, mock, sample) = (Home::new(), MockModel::saying("Told."), repo("examples/longer-session.jsonl"));
    home.model(&mock, 100_000).write(
        "asker.js",
        "import { llm } from 'recap'; export const summarize = () => llm.complete({ user: 'Hi.' });",
    );
    let eval = |flags: &[&str]| {
        home.run(&[&["eval", sample.to_str().unwrap(), "--provider", "asker.js", "--json"], flags].concat()).json()
    };
    assert_eq!(eval(&[])["summarizers"][0]["failures"], 1);
    assert!(mock.requests().is_empty());
    assert_eq!(eval(&["--allow", "llm"])["summarizers"][0]["failures"], 0);
}
