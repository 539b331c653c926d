//! Credentials are masked before a provider, a summary or recall gets them. Each is made up here, at run time.

use crate::support::*;

const MIXED: &str = "q7Zx2LmP9vKd4TbW8nRc5YhJ3sGf6EuA";
const HEX: &str = "9f8e7d6c5b4a3021";

/// `length` characters of `alphabet`, in no order that repeats soon.
fn made_up(alphabet: &str, length: usize) -> String {
    (0..length).map(|at| char::from(alphabet.as_bytes()[(at * 7 + at / alphabet.len()) % alphabet.len()])).collect()
}

#[test]
fn credentials_reach_neither_the_provider_nor_the_summary() {
    let secrets = [&format!("sk-{}", made_up(MIXED, 30)), &made_up(HEX, 24), "s3cr3t-pa55", "tr0ub4dor-and-3"];
    let arguments = json!({ "body": json!({ "api_key": secrets[1], "note": format!("a\n{}", secrets[0]) }).to_string(), "max_tokens": 1234567890123_u64 });
    let request_text = format!(
        "Use postgres://app:{}@localhost:5432/shop, my password is {}. See commit 4be5f07e.",
        secrets[2], secrets[3]
    );
    let home = Home::with(&[turns(1..=3), vec![user(request_text)], tool("http", arguments, "ok")].concat());
    let summary = home.summary(&["--dry-run"]);
    let shown = home.actor("show").run(&["compact", SESSION, "--dry-run", "--verbose"]).ok().stderr;
    for given in [&summary, &shown] {
        assert_lacks(given, &secrets);
        assert_has(given, &["[redacted]", "4be5f07e"]);
    }
    assert_has(&shown, &["1234567890123"]);
}

#[test]
fn recall_shows_only_what_a_model_may_see() {
    let key = format!("sk-{}", made_up(MIXED, 30));
    let hidden =
        json!({ "role": "bashExecution", "command": "cat vault", "output": "private", "excludeFromContext": true });
    let home = Home::with(&[vec![user(format!("The vault opens with {key}")), hidden], turns(1..=6)].concat());
    home.summary(&[]);
    let recall = |args: &[&str]| home.run(&[&["recall", SESSION, "--json"], args].concat()).json();
    let shown = [&["vault"][..], &["--entry", "e1"], &["--entry", "e2"]].map(|args| recall(args).to_string()).concat();
    assert_has(&shown, &["opens with [redacted]", "not for models"]);
    assert_lacks(&shown, &[&key, "private", "cat vault"]);
    assert_eq!([&key[3..12], "private", "vault"].map(|query| number(&recall(&[query])["total"])), [0, 0, 1]);
}
