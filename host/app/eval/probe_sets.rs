//! Probe sets: questions about a conversation, with their answers and the phrases that hold each fact.

use std::path::{Path, PathBuf};

use recap_core::text::count;
use recap_core::{Error, IoContext, Result};
use serde::{Deserialize, Serialize};

use super::cases::{self, Case};
use super::probes::Probe;
use crate::storage::transcript::{Need, Transcript};

/// The probes on one span of a recorded conversation.
#[derive(Default, Serialize, Deserialize)]
pub struct Probed {
    pub name: String,
    /// The transcript's path, relative to the set's folder.
    pub file: PathBuf,
    /// The session's key, if the file is OpenClaw's database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// How many of the recording's own compactions come before the span.
    #[serde(default)]
    pub stretch: usize,
    /// The number of messages in the span. By default it is the whole stretch.
    pub messages: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
    pub probes: Vec<Probe>,
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

pub fn read(path: &Path) -> Result<Vec<Case>> {
    let refuse = |cause: &dyn std::fmt::Display| Error::input(format!("{}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).cannot("read", path)?;
    let set: Vec<Probed> = json5::from_str(&text).map_err(|error| {
        refuse(&format!(
            "{error}. A probe set is a list of {{ name, file, probes: [{{ question, answer, evidence }}] }}"
        ))
    })?;
    let case = |probed: Probed| {
        if probed.probes.is_empty() {
            return Err(refuse(&format!("{} has no probes. Add some, or remove it", probed.name)));
        }
        for key in probed.unknown.keys() {
            tracing::warn!("{}: {key} in {} is not a known key, and is ignored", path.display(), probed.name);
        }
        let file = path.parent().unwrap_or(path).join(&probed.file);
        let transcript = Transcript::open_any(&file, probed.session.as_deref(), Need::WHOLE_FILE)?;
        let stretches = cases::stretches(&transcript)?;
        let lacks =
            |what: String| refuse(&format!("{} asks for more than the {what} of {}", probed.name, file.display()));
        let stretch = stretches.get(probed.stretch).ok_or_else(|| lacks(count(stretches.len() - 1, "compaction")))?;
        let span = stretch.get(..probed.messages.unwrap_or(stretch.len()));
        let span = span.ok_or_else(|| lacks(count(stretch.len(), "message")))?;
        let mut case = Case::in_part(probed.name, &transcript, probed.stretch, span)?;
        (case.probes, case.absent) = (probed.probes, probed.absent);
        Ok(case)
    };
    set.into_iter().map(case).collect()
}
