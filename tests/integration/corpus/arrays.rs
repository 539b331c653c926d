//! The corpus's message arrays.

use crate::support::*;

const CASES: [(&str, &str, &[&str], usize); 11] = [
    ("anthropic-documents", "anthropic", &["21:40", "38 percent", "soft pencil"], 2),
    ("anthropic-server-tools", "anthropic", &["weigh.py", "list_bookings", "17 May", "8450", "choir"], 2),
    ("anthropic-compaction", "anthropic", &["Let us carry on"], 2),
    ("openai-file-and-refusal", "chat", &["spring-stocktake.pdf", "never took place", "do not hold"], 2),
    ("vercel-ai-sdk", "vercel", &["count_packets", "top left", "[Tool error (print_labels)]"], 1),
    ("openai-responses", "responses", &["43 packets"], 5),
    ("tail-numbers", "anthropic", &["just scanned"], 2),
    ("system-in-the-middle", "chat", &["seed library"], 3),
    ("pending-server-tool", "anthropic", &["last frost comes"], 1),
    ("error-null", "chat", &["[Tool result (back_up)]", "[Tool error (print_labels)]"], 2),
    ("request-fields", "anthropic", &["seed library"], 4),
];

fn input(name: &str) -> String {
    std::fs::read_to_string(super::path(&format!("arrays/{name}.json"))).unwrap()
}

fn compact(home: &Home, input: &str, args: &[&str]) -> Finished {
    Running::start(&mut home.command(&[&["compact", "-"], args].concat())).send(input).end()
}

#[test]
#[ignore = "needs the corpus and the SDKs: tests/run --all"]
fn each_reaches_the_summarizer_keeps_its_tail_and_suits_its_sdk() {
    let mut outputs = Vec::new();
    for (name, format, reaching, kept) in CASES {
        let (home, mock) = (Home::new(), MockModel::saying("The summary."));
        let mut answer = compact(home.model(&mock, 100_000).unguarded(), &input(name), &["--json"]).json();
        assert_eq!(
            (text(&answer["format"]), &answer["compacted"], number(&answer["unknownBlocks"])),
            (format, &json!(true), 0),
            "{name}"
        );
        let before: Value = serde_json::from_str(&input(name)).unwrap();
        let before = before.get("messages").unwrap_or(&before).as_array().unwrap();
        // The reply before a last question is kept, and is summarized only without that question.
        if before.last().unwrap()["content"].is_string() {
            compact(&home, &json!(before[..before.len() - 1]).to_string(), &[]).ok();
        }
        assert_has(&mock.prompts(), reaching);
        assert_lacks(&mock.prompts(), &["JVBER", "opaque"]);

        let after = answer["messages"].as_array().unwrap();
        let summary = after.iter().position(|message| text_of(message).contains("The summary.")).unwrap();
        assert_eq!(after[summary + 1..], before[before.len() - kept..], "{name}");
        if name == "anthropic-compaction" {
            assert_eq!(after[0]["content"], json!([before[0]["content"][0]]));
        }
        outputs.push((format.into(), answer["messages"].take()));
    }
    assert_eq!(crate::peers::sdks::check(&outputs), Ok(()));
}

#[test]
#[ignore = "needs the corpus: tests/run --all"]
fn the_bytes_the_failures_and_the_refusals_are_right() {
    let home = Home::new();
    let output = |name: &str| compact(home.actor("say Mine."), &input(name), &[]).ok().stdout;
    let numbers = input("tail-numbers");
    assert!(output("tail-numbers").ends_with(&numbers[numbers.find("{\n").unwrap()..]));
    for name in ["error-null", "vercel-ai-sdk"] {
        assert_has(&output(name), &["## Tool Failures\\n- print_labels: "]);
        assert_lacks(&output(name), &["- back_up: "]);
    }
    let mut request: Value = serde_json::from_str(&input("request-fields")).unwrap();
    assert_has(&output("request-fields"), &[text(&request["system"])]);
    let tokens = |request: &Value| number(&compact(&home, &request.to_string(), &["--json"]).json()["tokensBefore"]);
    let with_system = tokens(&request);
    request["system"].take();
    assert!(tokens(&request) + 30 < with_system);
    for name in ["pydantic-ai", "langchain"] {
        assert_has(
            &compact(&home, &input(name), &[]).failed(),
            &["Chat Completions", "Responses", "Anthropic", "Vercel"],
        );
    }
}
