//! How much of the server's memory a request may have.

use std::sync::Arc;
use std::time::Duration;

use indicatif::HumanBytes;
use recap_core::json::raw::JsonStats;
use recap_core::{Error, ErrorKind, Result};
use recap_sandbox::memory::{Pool, Reservation};

/// The memory set aside for the program, its connections and a few small plugins.
const BASE_BYTES: usize = 48 << 20;
pub const MIN_BYTES: u64 = 128 << 20;
const TIMEOUT: Duration = Duration::from_secs(1);

/// A request's peak memory, as `tests/bench/run memory` checks: for itself, for each byte of its body,
/// and for each message, object and value in that.
const PER_REQUEST: usize = 256 << 10;
pub const PER_BYTE: usize = 6;
const PER_MESSAGE: usize = 600;
const PER_OBJECT: usize = 300;
const PER_VALUE: usize = 100;
/// The memory for the buffers of a body that only passes through.
pub const PER_STREAM: usize = 512 << 10;

pub struct Budget {
    pub pool: Arc<Pool>,
    limit: HumanBytes,
}

impl Budget {
    pub fn new(max_bytes: usize) -> Self {
        // A quarter is left out of the pool, because the allocator keeps some of the memory that is freed.
        Self { pool: Pool::new((max_bytes - BASE_BYTES) / 4 * 3), limit: HumanBytes(max_bytes as u64) }
    }

    /// Refuses a body that takes `bytes` of memory, if it could not fit even if it were alone.
    pub fn check_body(&self, bytes: usize) -> Result<()> {
        self.check(PER_REQUEST.saturating_add(bytes))
    }

    /// Makes room for the part of a body that has arrived. The rest costs nothing yet, so a slow caller holds little.
    pub async fn admit_arrived(&self, reservation: &mut Reservation, arrived: usize, announced: usize) -> Result<()> {
        self.admit(reservation, PER_REQUEST + arrived, PER_REQUEST + arrived.max(announced)).await
    }

    pub async fn admit_stream(&self, reservation: &mut Reservation) -> Result<()> {
        self.admit(reservation, PER_STREAM, PER_STREAM).await
    }

    /// Reserves memory for everything that parsing a body will allocate.
    pub async fn admit_parsed(&self, reservation: &mut Reservation, body: JsonStats) -> Result<()> {
        let JsonStats { bytes, outer_objects, objects, values, .. } = body;
        self.admit_whole(
            reservation,
            PER_BYTE * bytes + PER_MESSAGE * outer_objects + PER_OBJECT * objects + PER_VALUE * values,
        )
        .await
    }

    pub async fn admit_whole(&self, reservation: &mut Reservation, bytes: usize) -> Result<()> {
        self.check_body(bytes)?;
        self.admit(reservation, PER_REQUEST + bytes, PER_REQUEST + bytes).await
    }

    /// Reserves memory for a summary that outlasts its request. One that is `urgent` goes before large bodies, since
    /// finishing it frees theirs. Any other is written only while half of the pool stays free.
    pub async fn reserve_for_summary(&self, bytes: usize, urgent: bool) -> Result<Reservation> {
        self.check_body(bytes)?;
        let (mut reservation, eighth) = (self.pool.reserve(), self.pool.capacity / 8);
        let (ceiling, timeout) = if urgent { (6 * eighth, TIMEOUT) } else { (4 * eighth, Duration::ZERO) };
        match reservation.resize(PER_REQUEST + bytes, ceiling, timeout).await {
            true => Ok(reservation),
            false => Err(self.busy()),
        }
    }

    fn check(&self, bytes: usize) -> Result<()> {
        if bytes <= self.pool.capacity / 2 {
            return Ok(());
        }
        let message = format!(
            "the request would take about {}, which is too much for a server with {} (--max-memory). \
             Send fewer messages, or raise that",
            HumanBytes(bytes as u64),
            self.limit
        );
        Err(Error::new(ErrorKind::TooLarge, message))
    }

    /// Requests leave a quarter of the pool to guests, and large requests leave another eighth to small ones.
    ///
    /// A body grows only while there is room for all of it. Otherwise many could hold a part each, and none finish.
    async fn admit(&self, reservation: &mut Reservation, bytes: usize, final_bytes: usize) -> Result<()> {
        let eighth = self.pool.capacity / 8;
        let ceiling = if final_bytes > eighth / 4 { 5 * eighth } else { 6 * eighth };
        if reservation.resize(bytes, ceiling - (final_bytes - bytes), TIMEOUT).await {
            return Ok(());
        }
        Err(self.busy())
    }

    fn busy(&self) -> Error {
        Error::new(
            ErrorKind::Busy,
            format!("other requests have the server's {} (--max-memory). Try again", self.limit),
        )
    }
}
