//! A cache that is limited in bytes, which it takes from the server's memory.

use std::hash::Hash;

use hashlink::LruCache;
use recap_sandbox::memory::Reservation;

/// The memory that an entry takes beyond its value's own.
const BYTES_PER_ENTRY: usize = 128;

/// It drops the least recently used entries first.
pub struct SizedCache<K, V> {
    entries: LruCache<K, (V, usize)>,
    bytes: usize,
    max_bytes: usize,
    reservation: Reservation,
}

impl<K: Eq + Hash, V> SizedCache<K, V> {
    pub fn new(reservation: Reservation, max_bytes: usize) -> Self {
        Self { entries: LruCache::new_unbounded(), bytes: 0, max_bytes, reservation }
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn insert(&mut self, key: K, value: V, value_bytes: usize) {
        self.remove(&key);
        let bytes = BYTES_PER_ENTRY + value_bytes;
        // A value that is too large to keep must not push all others out first.
        if bytes <= self.max_bytes {
            self.entries.insert(key, (value, bytes));
            self.bytes += bytes;
        }
        while self.bytes > self.max_bytes
            && let Some((_, (_, freed))) = self.entries.remove_lru()
        {
            self.bytes -= freed;
        }
        self.reservation.try_resize(self.bytes, usize::MAX);
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (value, bytes) = self.entries.remove(key)?;
        self.bytes -= bytes;
        self.reservation.try_resize(self.bytes, usize::MAX);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use recap_sandbox::memory::Pool;

    use super::*;

    #[test]
    fn the_least_recently_used_entry_makes_way_unless_the_new_one_can_never_fit() {
        let mut cache = SizedCache::new(Pool::new(1 << 20).reserve(), 2500);
        (1..=2).for_each(|key| cache.insert(key, (), 1000));
        cache.get(&1);
        cache.insert(3, (), 1000);
        cache.insert(4, (), 9000);
        assert_eq!([1, 2, 3, 4].map(|key| cache.get(&key).is_some()), [true, false, true, false]);
    }
}
