//! Projects in JavaScript, TypeScript and Python, built by their real toolchains.

use std::process::Command;

use crate::authoring::{assert_inherits_from_another_summarizer, install_example, scaffold_to_summary, tool_in};
use crate::support::*;

#[test]
#[ignore = "needs Node: tests/run --all"]
fn a_javascript_scaffold_builds_checks_and_compacts() {
    scaffold_to_summary("js", &[]);
}

#[test]
#[ignore = "needs Node: tests/run --all"]
fn a_typescript_scaffold_builds_checks_and_compacts() {
    scaffold_to_summary("ts", &[&["test", "-f", "src/provider.ts"], &["actionlint", ".github/workflows/ci.yml"]]);
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn a_python_scaffold_builds_checks_and_compacts() {
    scaffold_to_summary("python", &[&["mypy"]]);
}

#[test]
#[ignore = "needs Node: tests/run --all"]
fn the_typescript_example_compacts() {
    let home = Home::with(&[turns(1..=4), tool("grep", json!({}), "found")].concat());
    install_example(&home, "ts", "tool-digest");
    succeed(&mut tool_in(&home, "ts", "tool-digest", &["npm", "test"]));
    assert_has(&home.summary(&[]), &["## Latest request\n@u4", "- grep: 1 calls"]);
    assert_inherits_from_another_summarizer(&home, "tool-digest");
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn the_python_example_uses_the_model_and_is_hot_reloaded() {
    let (home, mock) = (Home::with(&turns(1..=6)), MockModel::saying("From the model."));
    install_example(&home, "python", "briefing");
    succeed(&mut tool_in(&home, "python", "briefing", &["mypy"]));
    assert_has(&home.refusal(&[]), &["denied", r#""briefing": { allow: { llm: true } }"#]);
    home.model(&mock, 100_000).set("recap.plugins.briefing.allow.llm", true);

    let server = Server::start(&home, &[]);
    let summary = || server.post("/v1/summarize", &json!({ "messages": turns(1..=8) })).1.to_string();
    assert_has(&summary(), &[r"# Briefing\nFrom the model."]);
    assert_has(&mock.prompts(), &["Update the briefing"]);
    home.write("briefing/src/app.py", home.read("briefing/src/app.py").replace("# Briefing", "# Edited"));
    succeed(&mut tool_in(&home, "python", "", &["recap", "plugin", "build", "briefing", "--install"]));
    wait_until("the new build serves", || summary().contains("# Edited"));
}

#[test]
#[ignore = "needs componentize-py: tests/run --all"]
fn the_component_example_is_built_by_the_command_that_it_shows() {
    let home = Home::with(&turns(1..=6));
    succeed(Command::new("cp").arg("-RL").arg(repo("examples/providers/python-component/.")).arg(home.path("")));
    let source = home.read("app.py");
    let build = line_with(&source, "componentize app").split(' ').collect::<Vec<_>>();
    for words in [&build[..], &["componentize-py", "-d", "wit", "-w", "plugin", "bindings", "generated"]] {
        succeed(Command::new(words[0]).args(&words[1..]).current_dir(home.path("")));
    }
    let mut mypy = Command::new("mypy");
    succeed(
        mypy.args(["--strict", "--follow-imports=silent", "app.py"])
            .env("MYPYPATH", "generated")
            .current_dir(home.path("")),
    );
    home.run(&["plugin", "install", "requests.wasm"]).ok();
    assert_has(&home.summary(&["--provider", "requests"]), &["## Requests\n- @u1 "]);
    assert_inherits_from_another_summarizer(&home, "requests");
}

/// Every way to run the project `mine` gives `expected`. After the edit in `break_it`, they name `place`.
fn gives_one_text(home: &Home, language: &str, expected: &str, break_it: (&str, &str, &str), place: &str) {
    let recap = |args: &[&str]| tool_in(home, language, "", &[&["recap"], args].concat());
    let json = |args: &[&str]| recap(args).finish().json();
    let checked = json(&["plugin", "check", "mine", "--json"]);
    assert_eq!(checked["cases"][0]["output"], expected);
    let evaluated = json(&["eval", "mine/conversations", "--provider", "mine", "--json"]);
    assert_eq!(body(text(&evaluated["cases"][0]["results"][0]["summary"])), expected);
    succeed(&mut recap(&["plugin", "install", "mine"]));
    assert_eq!(body(&home.summary(&["--provider", "mine", "--dry-run"])), expected);
    assert_has(&recap(&["plugin", "build", "mine", "--out", "mine.wasm"]).finish().failed(), &["--out must end in"]);

    let mut dev = Running::start(&mut recap(&["plugin", "dev", "mine", "--transcript", SESSION]));
    assert_has(&dev.wait_for(&["Watching"]), &[expected]);
    let (file, good, bad) = break_it;
    home.write(file, home.read(file).replace(good, bad));
    assert_has(&dev.wait_for(&["Watching"]), &["(error)", place]);
    dev.signal(rustix::process::Signal::INT).end().ok();
}

#[test]
#[ignore = "needs Node: tests/run --all"]
fn a_typescript_project_with_a_package_is_one_small_script() {
    let home = Home::with(&turns(1..=6));
    home.run(&["plugin", "new", "mine", "--lang", "ts"]).ok();
    let package = home.read("mine/package.json");
    home.write("mine/package.json", package.replace("\"devDep", "\"dependencies\": { \"ms\": \"2.1.3\" },\n\"devDep"));
    home.write(
        "mine/src/wörds.ts",
        "import ms from 'ms';\n\nexport function minute(): string {\n  return ms(60_000);\n}\n",
    );
    let provider = "import { context } from 'recap';\nimport { minute } from './wörds.ts';
        export const summarize = (): string => `${minute()} by a ${context.messageDetails()[0]?.origin}`;";
    home.write("mine/src/provider.ts", provider);
    gives_one_text(
        &home,
        "ts",
        "1m by a person",
        ("mine/src/wörds.ts", "60_000", "null"),
        "called from src/wörds.ts:4",
    );
    assert!(home.read(".recap/plugins/mine.js").len() < 100_000);
    home.write(
        "mine/src/provider.ts",
        "import fs from 'node:fs'; export const summarize = () => fs.readFileSync('a');",
    );
    let said = tool_in(&home, "ts", "mine", &["recap", "plugin", "build"]).finish().failed();
    assert_has(&said, &["a plugin runs without Node"]);
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn a_python_project_reads_its_data_files_and_leaves_out_private_ones() {
    let home = Home::with(&turns(1..=6));
    home.run(&["plugin", "new", "mine", "--lang", "python"]).ok();
    // The first reads its data through `__file__`, the second through `importlib.resources`, and the third has
    // compiled code that it can do without.
    home.write("mine/requirements.txt", "stop-words==2018.7.23\ncertifi\npyyaml\n");
    home.write("mine/.gitignore", home.read("mine/.gitignore") + "local.json\n");
    succeed(Command::new("git").args(["init", "--quiet"]).current_dir(home.path("")));
    home.write(".gitignore", "secrets.json\n");
    for file in ["data/grüße.txt", ".env", "local.json", "secrets.json"] {
        home.write(&format!("mine/src/{file}"), "Grüße\r\n");
    }
    let app = r#"import asyncio, importlib.metadata, os, pathlib
import certifi, stop_words, yaml
async def summarize(request):
    await asyncio.sleep(0.001)
    here = pathlib.Path(__file__).resolve().parent
    seen = [stop_words.get_stop_words("de")[0], "BEGIN" in certifi.contents(), yaml.safe_load("a: 1")]
    seen += [importlib.metadata.version("stop-words"), [files for _, _, files in os.walk(here)], os.listdir("/")]
    return str([*seen, [file.read_text() for file in here.glob("*/*.txt")]])
"#;
    home.write("mine/src/app.py", format!("\u{feff}{}", app.replace('\n', "\r\n")));
    let expected = r"['aber', True, {'a': 1}, '2018.7.23', [['app.py'], ['grüße.txt']], ['plugin'], ['Grüße\n']]";
    gives_one_text(
        &home,
        "python",
        expected,
        ("mine/src/app.py", "read_text()", "write_text('')"),
        "src/app.py:8: OSError",
    );
    assert_lacks(&home.read(".recap/plugins/mine.py"), &[home.path("").to_str().unwrap(), ".so\""]);

    home.write("mine/requirements.txt", "");
    let said = tool_in(&home, "python", "mine", &["recap", "plugin", "build"]).finish().failed();
    assert_has(&said, &["src/app.py:2: ModuleNotFoundError", "requirements.txt"]);
}
