//! Old, bulky output that stays in the file until a summarizer gets to it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use recap_core::conversation::tools::{self, STATUS_CHARS, ToolClass};
use recap_core::conversation::{Message, Shelved};
use recap_core::formats::pi;
use recap_core::text::head;
use recap_core::{IoContext, Result};

use super::source::Source;

/// A shorter text takes little more memory than the note of where it is.
const MIN_SHELVED_BYTES: usize = 256;

/// The transcript, as the place where old output waits.
#[derive(Debug)]
pub struct Shelf {
    source: Source,
    path: PathBuf,
}

#[derive(Debug)]
struct OnShelf {
    shelf: Arc<Shelf>,
    offset: u64,
    line_bytes: usize,
    text_bytes: usize,
}

impl Shelf {
    /// With a handle of its own on the file that `read` is, so that it holds no lock.
    pub fn open(path: &Path, read: &File) -> Result<Arc<Self>> {
        let file = File::open(path).cannot("open", path)?;
        if !super::is_same_file(read, file.metadata()) {
            return Err(super::changed(path));
        }
        Ok(Arc::new(Self { source: Source::File(file), path: path.into() }))
    }

    /// Takes the text out of `message` if it is a file that the agent read, or what a command printed.
    /// Those are most of a long conversation, and only a summarizer looks at the old ones.
    pub fn put(self: &Arc<Self>, message: &mut Message, offset: u64, line_bytes: usize) {
        let Some(result) = message.tool_result.as_ref().filter(|result| !result.is_error) else { return };
        let start = match tools::named(&result.tool_name) {
            Some(ToolClass::Read) => "",
            Some(ToolClass::Shell) => status_lines(&message.text),
            _ => return,
        };
        let text_bytes = message.text.len();
        if text_bytes >= start.len() + MIN_SHELVED_BYTES && message.attachments.is_empty() {
            message.text = start.to_owned();
            message.shelved = Some(Arc::new(OnShelf { shelf: self.clone(), offset, line_bytes, text_bytes }));
        }
    }
}

/// In whole lines, since masking would not know half of a credential.
fn status_lines(output: &str) -> &str {
    let status = head(output, STATUS_CHARS).len();
    output[status..].find('\n').map_or(output, |rest| &output[..status + rest])
}

impl Shelved for OnShelf {
    fn bytes(&self) -> usize {
        self.text_bytes
    }

    fn fetch(&self) -> Result<String> {
        let Shelf { source, path } = &*self.shelf;
        let line = source.read(self.offset, self.line_bytes).cannot("read", path)?;
        let text = pi::entry_message(&line).map(|message| message.text);
        text.filter(|text| text.len() == self.text_bytes).ok_or_else(|| super::changed(path))
    }
}
