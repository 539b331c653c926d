//! Server-sent events.

use std::future::ready;

use bytes::Bytes;
use eventsource_stream::{EventStreamError, Eventsource};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

/// Returns the data of each event.
pub fn event_data<E>(
    chunks: impl Stream<Item = Result<Bytes, E>>,
) -> impl Stream<Item = Result<String, EventStreamError<E>>> {
    // eventsource-stream 0.2 panics on a byte order mark. So it gets a comment first, and the mark is taken off here.
    let mut mark = "\u{feff}".as_bytes();
    let chunks = chunks.map_ok(move |chunk| {
        let marked = chunk.iter().zip(mark).take_while(|(byte, expected)| byte == expected).count();
        mark = if marked == chunk.len() { &mark[marked..] } else { &[] };
        chunk.slice(marked..)
    });
    stream::once(ready(Ok(":\n".into()))).chain(chunks).eventsource().map_ok(|event| event.data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_byte_order_mark_is_dropped_at_the_start_alone() {
        for text in ["data: a\n\ndata: \u{feff}b\n\n", "\u{feff}data: a\r\n\r\ndata: \u{feff}b\r\n\r\n"] {
            for size in [1, 2, text.len()] {
                let chunks = text.as_bytes().chunks(size).map(|chunk| Ok::<_, ()>(Bytes::from(chunk)));
                let data: Vec<_> = event_data(stream::iter(chunks)).map(Result::unwrap).collect().await;
                assert_eq!(data, ["a", "\u{feff}b"], "{text:?} in chunks of {size}");
            }
        }
    }
}
