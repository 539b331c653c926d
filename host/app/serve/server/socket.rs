//! A connection's socket, which fails once its caller has stopped reading for too long.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio_io_timeout::TimeoutWriter;

use super::connections::IDLE_TIME;

/// An agent may stop reading a model's answer while it runs a tool or asks its user. That holds little memory, whereas
/// recap's own answers are held whole.
const PROXIED_PAUSE: Duration = Duration::from_secs(600);

/// `is_proxied` says whether the answer that is being written is a model service's.
pub fn with_write_timeout(socket: TcpStream, is_proxied: Arc<AtomicBool>) -> impl AsyncRead + AsyncWrite + Unpin {
    let _ = socket.set_nodelay(true);
    let (reader, writer) = socket.into_split();
    tokio::io::join(reader, Writer { inner: Box::pin(TimeoutWriter::new(writer)), is_proxied })
}

struct Writer {
    inner: Pin<Box<TimeoutWriter<OwnedWriteHalf>>>,
    is_proxied: Arc<AtomicBool>,
}

impl Writer {
    fn timed(&mut self) -> Pin<&mut TimeoutWriter<OwnedWriteHalf>> {
        let timeout = Some(if self.is_proxied.load(Relaxed) { PROXIED_PAUSE } else { IDLE_TIME });
        // Setting a timeout restarts it.
        if self.inner.timeout() != timeout {
            self.inner.as_mut().set_timeout_pinned(timeout);
        }
        self.inner.as_mut()
    }
}

impl AsyncWrite for Writer {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.timed().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.timed().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.inner.as_mut().get_pin_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.inner.as_mut().get_pin_mut().poll_shutdown(context)
    }
}
