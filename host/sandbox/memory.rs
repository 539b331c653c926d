//! A budget of memory that requests and guests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Notify;

pub struct Pool {
    pub capacity: usize,
    used: AtomicUsize,
    released: Notify,
}

/// A share of the pool, which is released when it is dropped.
pub struct Reservation {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, used: AtomicUsize::new(0), released: Notify::new() })
    }

    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { pool: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn capacity(&self) -> usize {
        self.pool.capacity
    }

    /// Resizes the reservation to `bytes`, unless that would take the pool's use past `ceiling`.
    pub fn try_resize(&mut self, bytes: usize, ceiling: usize) -> bool {
        let resized = |used: usize| (used - self.bytes).checked_add(bytes).filter(|&after| after <= ceiling.max(used));
        if self.pool.used.fetch_update(SeqCst, SeqCst, resized).is_err() {
            return false;
        }
        if std::mem::replace(&mut self.bytes, bytes) > bytes {
            self.pool.released.notify_waiters();
        }
        true
    }

    /// Like [`Self::try_resize`], but waits up to `timeout` for others to release memory.
    pub async fn resize(&mut self, bytes: usize, ceiling: usize, timeout: Duration) -> bool {
        let pool = self.pool.clone();
        let waiting = async {
            loop {
                let released = pool.released.notified();
                if self.try_resize(bytes, ceiling) {
                    break;
                }
                released.await;
            }
        };
        tokio::time::timeout(timeout, waiting).await.is_ok()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.try_resize(0, 0);
    }
}
