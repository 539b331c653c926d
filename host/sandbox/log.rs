//! What a guest prints or logs during one call.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use recap_core::text::printable;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::bindings::host::Level;

const MAX_BYTES: usize = 64 << 10;
/// Each line counts for this many extra bytes, so that a guest cannot log empty lines for ever.
const LINE_OVERHEAD: usize = 32;

#[derive(Clone, Default)]
pub struct GuestLog(Arc<Mutex<Captured>>);

#[derive(Default)]
struct Captured {
    logged: Vec<(Level, String)>,
    printed: Vec<u8>,
    offered_bytes: usize,
}

impl Captured {
    /// Returns how many of `bytes` still fit. The excess is dropped, whereas wasmtime's own pipe would trap.
    fn admit(&mut self, bytes: usize) -> usize {
        let room = MAX_BYTES.saturating_sub(self.offered_bytes);
        self.offered_bytes = self.offered_bytes.saturating_add(bytes);
        room.min(bytes)
    }
}

impl GuestLog {
    pub fn log(&self, level: Level, text: &str) {
        let mut captured = self.0.lock();
        let room = captured.admit(text.len() + LINE_OVERHEAD);
        if room > 0 {
            captured.logged.push((level, text[..text.floor_char_boundary(room)].into()));
        }
    }

    /// The end of standard output and error, where a panic's message is.
    pub fn last_output(&self) -> String {
        let printed = String::from_utf8_lossy(&self.0.lock().printed).into_owned();
        let lines = printed.lines().filter(|line| !line.trim().is_empty() && !line.contains("RUST_BACKTRACE"));
        recap_core::text::tail(&lines.collect::<Vec<_>>().join("\n"), 1200).into()
    }

    /// Sends the lines to `tracing`, and returns them.
    pub fn flush(&self, plugin: &str) -> Vec<String> {
        let Captured { mut logged, printed, offered_bytes } = std::mem::take(&mut *self.0.lock());
        logged.push((Level::Info, String::from_utf8_lossy(&printed).into_owned()));
        if offered_bytes > MAX_BYTES {
            logged.push((Level::Warn, format!("output past the limit of {} KiB was dropped", MAX_BYTES >> 10)));
        }
        let mut lines = Vec::new();
        for (level, mut text) in logged {
            recap_core::conversation::secrets::mask(&mut text);
            for line in text.lines().map(printable).filter(|line| !line.trim().is_empty()) {
                match level {
                    Level::Debug => tracing::debug!(target: "recap::guest", "[{plugin}] {line}"),
                    Level::Info => tracing::info!(target: "recap::guest", "[{plugin}] {line}"),
                    Level::Warn => tracing::warn!(target: "recap::guest", "[{plugin}] {line}"),
                    Level::Error => tracing::error!(target: "recap::guest", "[{plugin}] {line}"),
                }
                lines.push(line);
            }
        }
        lines
    }
}

impl IsTerminal for GuestLog {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestLog {
    /// Only WASI 0.3 writes to this stream, and guests are linked to 0.2.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }

    /// The default stream buffers in a task, which would lose the message of a guest that traps right after.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for GuestLog {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut captured = self.0.lock();
        let room = captured.admit(bytes.len());
        captured.printed.extend(&bytes[..room]);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for GuestLog {
    async fn ready(&mut self) {}
}
