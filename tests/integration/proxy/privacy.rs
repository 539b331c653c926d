//! A request's own model summarizes under that request's rules, or not at all.

use super::*;

#[test]
fn a_summary_call_carries_the_rules_of_its_request() {
    let rules = json!({
        "provider": { "zdr": true, "data_collection": "deny", "only": ["one"] },
        "providerOptions": { "gateway": { "zeroDataRetention": true } },
        "inference_geo": "us",
    });
    for dialect in upstream::DIALECTS {
        let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
        let server = before(&upstream.service, home.unguarded().compaction("provider", "builtin"), &["--window=6000"]);
        let mut body = rules.clone();
        body["model"] = "m".into();
        body[if dialect == "responses" { "input" } else { "messages" }] =
            json!([turns(1..=30), vec![user("Go on.")]].concat());
        assert_eq!(post(&server, dialect, &[("cf-aig-collect-log", "false")], &body).action(), "folded");
        assert!(upstream.service.hits().len() > 1);
        for hit in upstream.service.hits() {
            rules.as_object().unwrap().iter().for_each(|(name, rule)| assert_eq!(&hit.json()[name], rule, "{dialect}"));
            assert_eq!(hit.headers["cf-aig-collect-log"], "false");
        }
    }
}

#[test]
fn the_token_of_a_claude_subscription_is_never_borrowed() {
    let token = ["Bearer sk", "ant", "oat01", "made up"].join("-").replace(" up", "");
    let logins = [[("authorization", token.as_str())], [("anthropic-beta", "claude-code-20250219, oauth-2025-04-20")]];
    for (provider, login) in ["builtin", "hybrid", "missing"].into_iter().zip(logins.iter().cycle()) {
        let (home, upstream) = (Home::new(), Upstream::start(usize::MAX));
        home.compaction("provider", provider);
        let server = before(&upstream.service, &home, &["--window=6000"]);
        let body = json!({ "model": "m", "messages": ([turns(1..=30), vec![user("Go on.")]].concat()) });
        let answered = post(&server, "messages", login, &body);
        assert_eq!((answered.action(), answered.header("x-recap-summarizer")), ("folded", "extractive"), "{provider}");
        assert_eq!(upstream.service.hits().len(), 1, "{provider}");
    }
}
