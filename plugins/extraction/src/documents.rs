//! Finds what the agent wrote down as a result, such as a plan or a report.

use serde_json::Value;

use crate::contract::ToolCall;
use crate::text::clip;
use crate::tools::{ToolAction, base_name};

const ENDINGS: [&str; 6] = [".md", ".mdx", ".txt", ".rst", ".adoc", ".org"];
/// These files have such an ending, and hold no prose.
const NOT_PROSE: [&str; 4] = ["requirements", "constraints", "CMakeLists", "robots"];

const TEST_FOLDERS: [&str; 6] = ["test", "tests", "testdata", "fixtures", "__fixtures__", "samples"];

pub struct Document {
    /// The file's name, made safe for a label.
    pub name: String,
    pub text: String,
}

/// Returns the documents that `call` writes whole. An edit shows only a fragment, and gives none.
pub fn written_by(call: &ToolCall, action: ToolAction) -> Vec<Document> {
    let found = match action {
        ToolAction::Change(paths) if paths.iter().any(|path| is_document(path)) => {
            match argument(call, &["content", "file_text", "input", "patch", "patchText"]) {
                Some(patch) if patch.starts_with("*** Begin Patch") => added_files(&patch),
                content => Vec::from_iter(content.map(|text| (paths[0].clone(), text))),
            }
        }
        ToolAction::Run(command) => Vec::from_iter(here_document(command)),
        ToolAction::Other => Vec::from_iter(proposed_plan(call).map(|plan| ("a plan".into(), plan))),
        _ => Vec::new(),
    };
    let document = |(path, text): (String, String)| Document {
        name: clip(&base_name(&path).replace([':', '(', ')'], " "), 80),
        text,
    };
    found.into_iter().map(document).collect()
}

/// Returns the plan that Claude Code asks a person to approve with `call`.
pub fn proposed_plan(call: &ToolCall) -> Option<String> {
    (call.name == "ExitPlanMode").then(|| argument(call, &["plan"]))?
}

/// Returns the first of the arguments with these `names`. A patch may also be the only argument, with no name.
fn argument(call: &ToolCall, names: &[&str]) -> Option<String> {
    let json: Value = serde_json::from_str(&call.arguments).ok()?;
    json.as_str().or_else(|| names.iter().find_map(|name| json[name].as_str())).map(String::from)
}

fn is_document(path: &str) -> bool {
    !path.split(['/', '\\']).any(|folder| TEST_FOLDERS.contains(&folder))
        && ENDINGS.iter().any(|ending| path.ends_with(ending))
        && !NOT_PROSE.iter().any(|name| base_name(path).starts_with(name))
}

/// Returns the path and the text of each document that one of Codex's patches adds.
fn added_files(patch: &str) -> Vec<(String, String)> {
    let file = |part: &str| {
        let (path, lines) = part.split_once('\n').filter(|(path, _)| is_document(path))?;
        Some((path.into(), Vec::from_iter(lines.lines().map_while(|line| line.strip_prefix('+'))).join("\n")))
    };
    patch.split("\n*** Add File: ").skip(1).filter_map(file).collect()
}

/// Reads `cat > report.md <<'END'`, with its two parts in either order.
fn here_document(command: &str) -> Option<(String, String)> {
    let (line, rest) = command.split_once('\n')?;
    let step = line.rsplit("&& ").next()?.strip_prefix("cat ").filter(|step| !step.contains(">>"))?;
    let word_after = |sign| Some(step.split_once(sign)?.1.split_whitespace().next()?.trim_matches(['"', '\'']));
    let (path, end) = (word_after(">").filter(|path| is_document(path))?, word_after("<<")?);
    Some((path.into(), Vec::from_iter(rest.lines().take_while(|line| line.trim() != end)).join("\n")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_whole_file_of_prose_is_a_document() {
        let patch = "*** Begin Patch\n*** Add File: a.rs\n+fn a()\n*** Add File: docs/b.md\n+Dry.\n*** End Patch";
        let cases = [
            ("docs/plan.md", json!({ "content": "Dig." }), "plan.md: Dig."),
            ("docs/b.md", json!(patch), "b.md: Dry."),
            ("a: (b).md", json!({ "file_text": "Dig." }), "a b .md: Dig."),
            ("docs/plan.md", json!({ "old_string": "Dig.", "new_string": "Sow." }), ""),
            ("src/plan.rs", json!({ "content": "fn dig()" }), ""),
            ("tests/spam.txt", json!({ "content": "Pay." }), ""),
            ("requirements.txt", json!({ "content": "rake" }), ""),
        ];
        for (path, arguments, expected) in cases {
            let call = ToolCall { id: String::new(), name: "write".into(), arguments: arguments.to_string() };
            let found = written_by(&call, ToolAction::Change(&[path.into()]));
            assert_eq!(String::from_iter(found.iter().map(|it| format!("{}: {}", it.name, it.text))), expected);
        }
    }

    #[test]
    fn a_here_document_is_read_up_to_its_end() {
        for line in ["cat > a.md <<'END'", "cd docs && cat <<END >a.md"] {
            assert_eq!(here_document(&format!("{line}\nDry.\nEND\nls")), Some(("a.md".into(), "Dry.".into())));
        }
        for line in ["cat > a.py <<END", "cat >> a.md <<END", "python <<END > a.md"] {
            assert_eq!(here_document(&format!("{line}\nDry.\nEND")), None);
        }
    }
}
