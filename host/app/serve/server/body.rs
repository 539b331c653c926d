//! Reading a request's body within the limits of size, time and memory.

use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use http_body_util::BodyExt;
use recap_sandbox::memory::Reservation;
use tokio::time::{Instant, timeout, timeout_at};

use super::connections::IDLE_TIME;
use super::{ApiError, Server};

/// The time limit for a body, since a caller that sends slowly holds a slot and memory.
const BODY_TIME: Duration = Duration::from_secs(30);
const DISCARD_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct BodyLimit {
    pub max_bytes: usize,
    /// The memory that the route takes for each byte of a body.
    pub per_byte: usize,
}

impl Server {
    pub(super) async fn read_body(
        &self,
        mut body: Body,
        limit: BodyLimit,
        reservation: &mut Reservation,
    ) -> Result<Bytes, ApiError> {
        self.read_whole(&mut body, limit, reservation).await.inspect_err(|_| discard(body))
    }

    async fn read_whole(
        &self,
        body: &mut Body,
        limit: BodyLimit,
        reservation: &mut Reservation,
    ) -> Result<Bytes, ApiError> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.check_length(announced, limit)?;
        let (mut bytes, deadline) = (Vec::with_capacity(announced), Instant::now() + BODY_TIME);
        let slow = |_| {
            let message = format!("the body took over {BODY_TIME:?} to arrive, or paused for {IDLE_TIME:?}");
            ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", message)
        };
        while let Some(frame) =
            timeout_at(deadline.min(Instant::now() + IDLE_TIME), body.frame()).await.map_err(slow)?
        {
            let frame = frame.map_err(|cause| recap_core::Error::input(format!("the body broke off: {cause}")))?;
            let data = frame.into_data().unwrap_or_default();
            let arrived = bytes.len() + data.len();
            self.check_length(arrived, limit)?;
            self.budget.admit_arrived(reservation, limit.per_byte * arrived, limit.per_byte * announced).await?;
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.into())
    }

    fn check_length(&self, bytes: usize, BodyLimit { max_bytes: limit, per_byte }: BodyLimit) -> Result<(), ApiError> {
        if bytes > limit {
            let message = format!("the body is over the limit of {} (--max-body)", indicatif::HumanBytes(limit as u64));
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too-large", message));
        }
        Ok(self.budget.check_body(bytes.saturating_mul(per_byte))?)
    }
}

/// Streams a body of any length, and fails if it pauses for too long.
pub fn steadily(body: Body) -> impl Stream<Item = Result<Bytes, BoxError>> {
    stream::try_unfold(body.into_data_stream(), |mut chunks| async move {
        Ok(timeout(IDLE_TIME, chunks.try_next()).await??.map(|chunk| (chunk, chunks)))
    })
}

/// Drains a refused body. A caller that is still sending would otherwise get a reset instead of the refusal.
pub fn discard(mut body: Body) {
    tokio::spawn(timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
}
