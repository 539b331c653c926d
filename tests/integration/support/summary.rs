//! The parts of a summary.

/// What the summarizer wrote, without the frame and the host's sections. Other text comes back as it is.
pub fn body(summary: &str) -> &str {
    let framed = summary.strip_prefix("⟦summary by ").and_then(|rest| rest.split_once("⟧\n"));
    let Some((_, mut rest)) = framed else { return summary };
    while rest.starts_with("⟦recall") || rest.starts_with("⟦with ") {
        rest = rest.split_once('\n').unwrap().1;
    }
    rest.split('⟦').next().unwrap().trim_end()
}

/// The handle in the recall line of the first summary in `text`.
#[track_caller]
pub fn handle_in(text: &str) -> String {
    text.split_once("⟦recall ").unwrap_or_else(|| panic!("no handle in:\n{text}")).1[..38].into()
}

/// The text under `heading`.
#[track_caller]
pub fn section<'a>(summary: &'a str, heading: &str) -> &'a str {
    let (_, rest) =
        summary.split_once(&format!("## {heading}\n")).unwrap_or_else(|| panic!("no {heading} in:\n{summary}"));
    rest.split("\n\n").next().unwrap().split("\n⟦").next().unwrap()
}

/// The first line of `text` that has `words`.
#[track_caller]
pub fn line_with<'a>(text: &'a str, words: &str) -> &'a str {
    text.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("no line has {words:?} in:\n{text}"))
}

/// That `extractive` gives `words` to `speaker`.
#[track_caller]
pub fn assert_said(summary: &str, speaker: &str, words: &str) {
    let opening = format!("{speaker}: ");
    let is_theirs = |line: &str| line.starts_with(&opening) && line.contains(words);
    assert!(body(summary).lines().any(is_theirs), "{speaker} does not say {words:?} in:\n{summary}");
}
