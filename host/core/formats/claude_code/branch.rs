//! Finds the entries of a Claude Code transcript that are on its active branch.

use std::collections::{HashMap, HashSet};

use crate::formats::decoder::Block;
use crate::formats::steps::Line;

pub fn is_boundary(line: &Line) -> bool {
    line.kind == "system" && line.fields.text("subtype") == "compact_boundary"
}

/// Returns the ids of the first and last entry of the tail that a compaction kept, and of the entry that they follow.
pub fn preserved(boundary: &Line) -> Option<[String; 3]> {
    let metadata = boundary.fields.get("compactMetadata").fields();
    let (listed, segment) = (metadata.get("preservedMessages").fields(), metadata.get("preservedSegment").fields());
    let ids = listed.get("uuids").items();
    match (ids.first(), ids.last()) {
        (Some(first), Some(last)) => Some([first.text()?, last.text()?, listed.text("anchorUuid")]),
        _ => Some([segment.get("headUuid").text()?, segment.text("tailUuid"), segment.text("anchorUuid")]),
    }
}

/// Returns whether each line is on the active branch. A dangling parent link is added to `warnings`.
pub fn active(lines: &[Line], warnings: &mut Vec<(u32, String)>) -> Vec<bool> {
    let mut positions = HashMap::new();
    let mut parents = Vec::with_capacity(lines.len());
    let mut anchors = HashMap::new();
    for (position, line) in lines.iter().enumerate() {
        let parent = line.fields.first(&["parentUuid", "logicalParentUuid"]).text();
        // After a resume, an entry's parent is the kept tail, which comes before its compaction in the file.
        let anchor =
            parent.as_ref().and_then(|parent| anchors.get(parent)).filter(|anchor| positions.contains_key(*anchor));
        let parent = anchor.filter(|_| !is_boundary(line)).cloned().or(parent);
        parents.push(parent.map(|parent| positions.get(&parent).copied()));
        positions.extend(line.fields.get("uuid").text().map(|id| (id, position)));
        if let Some([_, last, anchor]) = is_boundary(line).then(|| preserved(line)).flatten() {
            anchors.insert(last, anchor);
        }
    }

    let is_message =
        |line: &Line| ["user", "assistant", "attachment"].contains(&line.kind.as_str()) && line.fields.has("uuid");
    let is_main = |line: &Line| is_message(line) && !line.fields.get("isSidechain").is_true();
    let mut is_active = vec![false; lines.len()];
    // In a sub-agent's own file, every entry is marked as a side chain.
    let mut next = lines.iter().rposition(is_main).or_else(|| lines.iter().rposition(is_message));
    while let Some(position) = next {
        is_active[position] = true;
        next = parents[position].flatten();
        // A damaged line must not lose everything before it.
        if parents[position] == Some(None) {
            next = lines[..position].iter().rposition(is_main);
            // Claude Code does not always store the entry that a compaction names as its parent.
            if !is_boundary(&lines[position]) {
                warnings
                    .push((lines[position].number, "its parent is missing, so it follows the entry before it".into()));
            }
        }
    }
    add_parallel(lines, &parents, &mut is_active);
    is_active
}

/// Activates the blocks of a reply and the results of its parallel calls, which can lie off the parent chain.
fn add_parallel(lines: &[Line], parents: &[Option<Option<usize>>], is_active: &mut [bool]) {
    let reply_id = |line: &Line| line.fields.get("message").get("id").text().filter(|_| line.kind == "assistant");
    let replies: HashSet<_> =
        lines.iter().zip(&*is_active).filter(|(_, is)| **is).filter_map(|(line, _)| reply_id(line)).collect();
    let mut unanswered = HashSet::new();
    for (position, line) in lines.iter().enumerate() {
        is_active[position] |= reply_id(line).is_some_and(|id| replies.contains(&id));
        if !["user", "assistant"].contains(&line.kind.as_str()) {
            continue;
        }
        let follows_reply =
            parents[position].flatten().is_some_and(|parent| is_active[parent] && lines[parent].kind == "assistant");
        for block in Block::all(line.fields.get("message").get("content")) {
            match block.kind.as_str() {
                "tool_use" if is_active[position] => _ = unanswered.insert(block.fields.text("id")),
                "tool_result" => {
                    is_active[position] |= unanswered.remove(&block.fields.text("tool_use_id")) || follows_reply
                }
                _ => {}
            }
        }
    }
}
