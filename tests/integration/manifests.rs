//! What a plugin says of itself, and the schema of its settings.

use crate::support::*;

fn with_manifest(manifest: Value) -> Home {
    let home = Home::with(&turns(1..=4));
    let source = format!(
        "export const manifest = {manifest};\nexport const summarize = () => console.warn('called') ?? 'Mine.';"
    );
    home.script("mine.js", source);
    home
}

#[test]
fn settings_are_held_to_the_schema_before_the_first_call() {
    let properties = json!({ "ratio": { "type": "number", "maximum": 1 }, "name": { "pattern": "^a" } });
    let schema = json!({ "properties": properties, "required": ["ratio"], "additionalProperties": false });
    let home = with_manifest(json!({ "settings": schema }));
    for (settings, complaint) in [
        (json!({}), "recap.plugins.mine.settings (missing properties 'ratio')"),
        (json!({ "ratio": "half" }), "recap.plugins.mine.settings.ratio (want number"),
        (json!({ "ratio": 1, "ratoi": 1 }), "'ratoi'"),
        (json!({ "ratio": 1, "name": "private words" }), "settings.name (must match"),
    ] {
        let said = home.set("recap.plugins.mine.settings", settings).refusal(&[]);
        assert_has(&said, &[complaint]);
        assert_lacks(&said, &["called", "private words"]);
        assert_has(&home.run(&["plugin", "list"]).ok().stdout, &[complaint]);
    }
    assert_eq!(body(&home.set("recap.plugins.mine.settings", json!({ "ratio": 0.5 })).summary(&[])), "Mine.");
}

#[test]
fn a_schema_can_waste_only_its_plugins_limits() {
    let doubling = |level: usize| {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        (level.to_string(), if level < 60 { json!({ "allOf": [next, next] }) } else { json!(true) })
    };
    let schema = json!({ "$ref": "#/$defs/0", "$defs": serde_json::Map::from_iter((0..=60).map(doubling)) });
    let said = with_manifest(json!({ "settings": schema })).set("recap.limits.timeoutSeconds", 2).refusal(&[]);
    assert_has(&said, &["could not be checked", "time limit"]);
}

#[test]
fn a_wrong_manifest_is_explained() {
    for (manifest, cause) in [
        (json!({ "allow": { "llm": "yes" } }), "allow.llm"),
        (json!({ "allow": { "http": [{ "url": "ftp://example.invalid/" }] } }), "a url must be an address"),
        (json!({ "settings": { "type": "strange" } }), "the schema of its settings is not valid"),
        (json!({ "settings": { "$ref": "file:///schema.json" } }), "the schema of its settings is not valid"),
        (json!({ "description": "x".repeat(70_000) }), "limit of 64 KiB"),
    ] {
        assert_has(&with_manifest(manifest).refusal(&[]), &[cause]);
    }
    assert_has(
        &with_manifest(json!({ "setings": {} })).run(&["compact", SESSION]).ok().stderr,
        &["setings is not a known key"],
    );
}

#[test]
fn a_manifest_is_shown_and_grants_nothing() {
    let (service, home) = (MockService::start(|_| "Served."), Home::with(&turns(1..=4)));
    let manifest = json!({ "description": "Calls\n\u{1b}[2Jout.", "allow": { "llm": true, "http": [{ "url": service.url("/") }] } });
    let code = format!("export const summarize = async () => (await fetch('{}')).text();", service.url("/x"));
    home.script("mine.js", format!("export const manifest = {manifest};\n{code}"));
    let listed = home.listed("mine");
    assert_eq!(
        json!([listed["description"], listed["needs"], listed["granted"]]),
        json!(["Calls out.", ["llm", "http"], []])
    );
    assert_has(&home.refusal(&[]), &["(denied)"]);

    let check = |args: &[&str]| home.run(&[&["plugin", "check", ".recap/plugins/mine.js"], args].concat()).ok();
    home.set("recap.plugins.mine.allow.http", json!([{ "url": service.url("/") }]));
    assert_has(&check(&[]).stdout, &["skipped: an ordinary chat"]);
    assert!(service.hits().is_empty());
    assert_has(&check(&["--allow", "http"]).stdout, &["ok: an ordinary chat", "Served."]);
    home.script("mine.js", code).set("recap.plugins", json!({}));
    assert_has(
        &home.run(&["plugin", "check", ".recap/plugins/mine.js", "--allow", "http"]).failed(),
        &["needs the http grant"],
    );
}

#[test]
fn a_component_exports_its_manifest() {
    let home = Home::with(&turns(1..=4));
    home.install("courier", guest("courier"));
    assert_eq!(home.listed("courier")["description"], "Runs errands.");
    assert_has(&home.refusal(&["--provider", "courier"]), &["recap.plugins.courier.settings (want string"]);
}

#[test]
fn a_provider_with_no_label_is_listed_with_empty_text_and_not_null() {
    let listed = with_manifest(json!({})).listed("mine");
    assert_eq!([&listed["label"], &listed["version"]], ["", ""]);
}
