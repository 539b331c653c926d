use super::*;

const JSON: [&str; 7] = [
    "// Mine.\n{\n  gateway: { port: 1, }, // The port.\n  /* A block. */ agents: {\n    defaults: { model: 'a/b' },\n  },\n}\n",
    r#"{"gateway":{"token":"walrus"},"plugins":{"load":{"paths":["/mine"]}}}"#,
    "\u{feff}{\r\n\t\"plugins\": {\r\n\t\t\"load\": { \"paths\": [] } // Leer, für später.\r\n\t}\r\n}",
    "{ agents: { defaults: { compaction: { provider: 'old' /* Why. */ } } } }",
    "{ a: 0x10, b: +.5, c: Infinity, d: 'it\\'s' }",
    "{\n  // Only a comment.\n}\n",
    "{}",
];
const TOML: [&str; 8] = [
    "# Mine.\nmodel   =   'm' # The model.\n\n# A server.\n[mcp_servers.other]\ncommand = 'x'\nenv = { KEY = 'walrus' }\n",
    "\u{feff}model = 'm'\r\n\r\n[tui] # Colours.\r\ntheme = 'dark'",
    "openai_base_url = 'http://old'  # Why.\n",
    "mcp_servers = { other = { command = 'x' } }\n",
    "mcp_servers.other.command = 'x'\n[tui]\ntheme = 'dark'\n",
    "[projects.\"/a b\"]\ntrust_level = \"trusted\"\nseen = 2026-01-01\n",
    "# Only a comment.\n",
    "",
];

fn cases() -> impl Iterator<Item = (ConfigFile, Vec<Edit>)> {
    let of_json = JSON.map(|text| {
        let edits = vec![
            Edit::add_item(&["plugins", "load", "paths"], r#"/home/Zoë "Z"\bridge"#),
            Edit::set(&["plugins", "entries", "recap-bridge", "enabled"], true),
            Edit::set(&["agents", "defaults", "compaction", "provider"], "extractive"),
        ];
        (file("config.json", text), edits)
    });
    let of_toml = TOML.map(|text| {
        let edits = vec![
            Edit::set(&["openai_base_url"], "http://new"),
            Edit::set(&["mcp_servers", "recap"], json!({ "command": r#"/home/Zoë "Z"\recap"#, "args": ["mcp"] })),
        ];
        (file("config.toml", text), edits)
    });
    of_json.into_iter().chain(of_toml)
}

fn file(name: &str, text: &str) -> ConfigFile {
    ConfigFile::parse(Path::new(name), Some(text.into())).unwrap()
}

fn comments(file: &ConfigFile) -> Vec<String> {
    let comment = recap_core::text::pattern(r"(?:// |/\* |# )[^\r\n]*?\.");
    comment.find_iter(file.text.as_ref().unwrap()).map(|it| it.as_str().into()).collect()
}

#[test]
fn edits_keep_comments_and_line_endings_and_are_undone_byte_for_byte() {
    for (before, edits) in cases() {
        let (after, undo) = before.edited(&edits).unwrap();
        let (old, new) = (before.text.clone().unwrap(), after.text.clone().unwrap());
        assert_eq!(comments(&after), comments(&before), "{new}");
        assert_eq!(new.starts_with(BYTE_ORDER_MARK), old.starts_with(BYTE_ORDER_MARK));
        assert!(!old.contains('\r') || !new.replace("\r\n", "").contains('\n'), "{new:?}");
        assert!(!serde_json::to_string(&undo).unwrap().contains("walrus"));
        assert_eq!(undo.applied_to(after).unwrap().0.text.unwrap(), old);
    }
}

#[test]
fn later_changes_outlast_the_undo() {
    for (before, edits) in cases() {
        let (after, undo) = before.edited(&edits).unwrap();
        let later = [Edit::set(&["later", "key"], "kept")];
        let (undone, inverses) = undo.applied_to(after.edited(&later).unwrap().0).unwrap();
        assert_eq!(undone.value, before.edited(&later).unwrap().0.value);
        assert_eq!((comments(&undone), inverses.len()), (comments(&before), edits.len()));
    }
}

#[test]
fn a_table_of_ours_goes_whole_and_the_comments_at_it_stay() {
    let (after, undo) = file("config.toml", "a = 1\n").edited(&[Edit::set(&["b", "c"], json!({ "d": 1 }))]).unwrap();
    let changed = after.text.unwrap().replace("[b.c]", "# e = 2\n[b.c]") + "[b.c.tools]\n# Why.\nf = 3\n";
    let (undone, _) = undo.applied_to(file("config.toml", &changed)).unwrap();
    assert_eq!(undone.text.unwrap(), "a = 1\n# e = 2\n# Why.\n");
}

#[test]
fn a_value_that_was_changed_again_or_never_written_is_left_alone() {
    let before = file("config.toml", "url = 'old'\n");
    let (_, undo) = before.edited(&[Edit::set(&["url"], "ours")]).unwrap();
    for text in ["url = 'old'\n", "url = 'theirs'\n", "# Gone.\n"] {
        let (undone, inverses) = undo.applied_to(file("config.toml", text)).unwrap();
        assert!(undone.text.unwrap() == text && inverses.is_empty());
    }
}

#[test]
fn an_edit_that_would_not_take_effect_or_would_replace_another_value_is_refused() {
    let cases = [
        ("config.json", "{ a: 1 }"),
        ("config.json", "{ a: null }"),
        ("config.json", "[]"),
        ("config.json", "{ a: {}, a: {} }"),
        ("config.toml", "a = 1"),
        ("config.toml", "[[a]]"),
    ];
    for (name, text) in cases {
        assert!(file(name, text).edited(&[Edit::set(&["a", "b"], true)]).is_err(), "{text}");
    }
}
