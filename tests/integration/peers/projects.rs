//! `plugin dev` runs a JavaScript or Python project in the interpreter, and it behaves as its build does.

use crate::authoring::with_tools;
use crate::support::*;

const WORLD: &str = "package local:plugin;
world plugin {
    include recap:compaction/llm-provider@1.0.0;
    import recap:context/context@1.0.0;
    import recap:state/state@1.0.0;
    import recap:batch/batch@1.0.0;
    export recap:manifest/manifest@1.0.0;
}";

/// `break_it` makes the provider fail at `place`. Both ways of running it must give `expected`.
fn interpreted_and_built(home: &Home, expected: &str, break_it: (&str, &str, &str), place: &str) {
    let mock = MockModel::saying("Answered.");
    home.model(&mock, 100_000).set("recap.plugins.mine.allow.llm", true).write("mine/wit/world.wit", WORLD);
    let recap = |args: &[&str]| {
        let mut command = with_tools(home, "env", &[&format!("HOME={}", home.path("").display())]);
        command.arg(format!("XDG_CACHE_HOME={}", scratch("cache").display()));
        command.arg(format!("npm_config_cache={}", scratch("npm").display()));
        command.arg(env!("CARGO_BIN_EXE_recap")).args(args);
        command
    };
    let mut dev = Running::start(&mut recap(&["plugin", "dev", "mine", "--transcript", SESSION]));
    assert_has(&dev.wait_for(&["Watching"]), &[expected]);
    let (file, good, bad) = break_it;
    let source = home.read(file);
    home.write(file, source.replace(good, bad));
    assert_has(&dev.wait_for(&["Watching"]), &[place]);
    dev.signal(rustix::process::Signal::INT).end().ok();
    assert!(!home.path("mine/dist").exists());

    home.write(file, source);
    succeed(&mut recap(&["plugin", "build", "mine", "--install"]));
    assert_eq!(body(&home.summary(&["--provider", "mine"])), expected);
    assert_eq!(home.listed("mine")["description"], "Mine.");
}

#[test]
#[ignore = "needs Node: tests/run --all"]
fn a_javascript_project_with_a_package_and_fetch() {
    let (home, service) = (Home::with(&turns(1..=6)), MockService::start(|_| "Fetched."));
    home.set("recap.plugins.mine.allow.http", json!([{ "url": service.url("/") }]));
    home.run(&["plugin", "new", "mine", "--lang", "js"]).ok();
    let package = home.read("mine/package.json").replace("--disable http ", "--disable ");
    home.write("mine/package.json", package.replace("\"devDep", "\"dependencies\": { \"ms\": \"2.1.3\" },\n\"devDep"));
    home.write("mine/src/words.js", "import ms from 'ms';\n\nexport function minute() {\n  return ms(60_000);\n}\n");
    let provider = r#"
        import { completeAll } from "recap:batch/batch@1.0.0";
        import { messageDetails } from "recap:context/context@1.0.0";
        import { load, save } from "recap:state/state@1.0.0";
        import { minute } from "./words.js";
        export const manifest = { manifest: () => '{ "description": "Mine." }' };
        export const compactionProvider = {
          info: () => ({ label: "Mine", version: "1" }),
          async summarize({ identifierPolicy, settings }) {
            save("saved");
            const [{ tag, val }] = completeAll([{ system: "", user: "Hello.", maxTokens: 100 }]);
            const fetched = await (await fetch("SERVICE")).text();
            return [minute(), identifierPolicy.tag, settings, messageDetails()[0].origin, load(), tag, val, fetched].join(" ");
          },
        };"#;
    home.write("mine/src/provider.js", provider.replace("SERVICE", &service.url("/")));
    let expected = "1m strict {} person saved ok Answered. Fetched.";
    interpreted_and_built(
        &home,
        expected,
        ("mine/src/words.js", "ms(60_000)", "ms.no.such()"),
        "src/words.js:4: TypeError",
    );
}

#[test]
#[ignore = "needs Python: tests/run --all"]
fn a_python_project_with_a_package_async_and_utf_16() {
    let home = Home::with(&turns(1..=6));
    home.interpreting("py").run(&["plugin", "new", "mine", "--lang", "python"]).ok();
    home.write("mine/requirements.txt", home.read("mine/requirements.txt") + "more-itertools\n");
    home.write(
        "mine/summary.py",
        "from more_itertools import ilen\n\ndef size():\n    return ilen('é'.encode('utf-16'))\n",
    );
    let app = r#"
import asyncio
from wit_world import exports
from wit_world.exports.compaction_provider import ProviderInfo
from wit_world.imports import batch, context, llm, state
from summary import size

class Manifest(exports.Manifest):
    def manifest(self):
        return '{ "description": "Mine." }'

class CompactionProvider(exports.CompactionProvider):
    def info(self):
        return ProviderInfo("Mine", "1")

    async def summarize(self, request):
        await asyncio.sleep(0.001)
        state.save(text="saved")
        prompt = llm.Prompt("", "Hello.", 100)
        seen = [size(), request.identifier_policy, request.messages[0].role, context.message_details()[0].origin]
        return " ".join(map(str, [*seen, state.load(), batch.complete_all([prompt]), llm.complete(prompt)]))
"#;
    home.write("mine/app.py", app);
    let expected = "4 IdentifierPolicy_Strict() Role.USER Origin.PERSON saved [Ok(value='Answered.')] Answered.";
    interpreted_and_built(&home, expected, ("mine/summary.py", "ilen('", "len(1, '"), "summary.py:4: TypeError");
}
