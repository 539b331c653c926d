//! What refusals have shown about a conversation's model. A refusal can mislead, so every lesson lapses.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use hashlink::LruCache;
use parking_lot::Mutex;
use recap_core::formats::fingerprint::Digest;
use recap_core::formats::model::Excess;

use super::limits::{Limits, Size};
use super::refusal::Refusal;
use crate::config::MIN_WINDOW;
use crate::engine::llm::NO_MODEL_WINDOW;

const MAX_CONVERSATIONS: usize = 4096;
/// How long a lesson lasts. That doubles each time that it is learned again, up to about five hours.
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_DOUBLINGS: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Lesson {
    /// The conversation needs its fold, and must stay within these limits.
    Fold(Limits),
    /// The service refused the fold, and took the request as it came.
    SendOriginal,
}

/// A lesson that a refusal suggests. It is learned only if acting on it gets the request through.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize, PartialEq)]
pub struct Guess {
    pub lesson: Lesson,
    pub refused: Size,
    /// Whether it holds for later requests too. If not, it is only kept to see whether the refusal recurs.
    pub is_believed: bool,
}

struct Record {
    guess: Guess,
    until: Instant,
    doublings: u32,
}

pub struct Lessons {
    records: Mutex<LruCache<Digest, Record>>,
    /// The refusals that came too late in a stream to try again, each with the bytes of its request.
    late: Mutex<LruCache<Digest, (Refusal, usize)>>,
}

/// All that is known of one conversation, as replicas pass it on.
#[derive(Default, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Learned {
    /// The guess, when it lapses, and its doublings.
    record: Option<(Guess, SystemTime, u32)>,
    late: Option<(Refusal, usize)>,
}

/// One moment by both clocks, so that a time is always converted to the same value.
static START: LazyLock<(Instant, SystemTime)> = LazyLock::new(|| (Instant::now(), SystemTime::now()));

impl Default for Lessons {
    fn default() -> Self {
        Self { records: LruCache::new(MAX_CONVERSATIONS).into(), late: LruCache::new(MAX_CONVERSATIONS).into() }
    }
}

impl Lessons {
    pub fn learned(&self, key: &Digest) -> Learned {
        let passed_on = |it: &Record| (it.guess, START.1 + it.until.saturating_duration_since(START.0), it.doublings);
        Learned { record: self.records.lock().peek(key).map(passed_on), late: self.late.lock().peek(key).copied() }
    }

    pub fn take_over(&self, key: Digest, Learned { record, late }: Learned) {
        let (mut records, mut lates) = (self.records.lock(), self.late.lock());
        match record {
            Some((guess, until, doublings)) => {
                let until = START.0 + until.duration_since(START.1).unwrap_or_default();
                records.insert(key, Record { guess, until, doublings })
            }
            None => records.remove(&key),
        };
        match late {
            Some(late) => lates.insert(key, late),
            None => lates.remove(&key),
        };
    }

    pub fn current(&self, key: &Digest, now: Instant) -> Option<Lesson> {
        self.records.lock().get(key).filter(|record| now < record.until).map(|record| record.guess.lesson)
    }

    /// Guesses the limit that a request of the size `refused` was over. `known` is the window that recap had for it.
    pub fn guess(
        &self,
        key: &Digest,
        (excess, is_server_error): (Excess, bool),
        refused: Size,
        known: Option<usize>,
    ) -> Guess {
        let earlier = self.records.lock().get(key).and_then(|record| match record.guess.lesson {
            Lesson::Fold(limits) if refused.tokens >= record.guess.refused.tokens / 2 => Some(limits),
            _ => None,
        });
        let (limits, is_believed) = match excess {
            Excess::Tokens { stated_window } => {
                let given = stated_window.into_iter().chain(known).min();
                let most = given.unwrap_or(NO_MODEL_WINDOW);
                // recap cannot count the tokens of a picture or a document, so they may be what was too much.
                let least = if refused.media > 0 { most / 2 } else { 0 };
                let window = refused.tokens.clamp(least, most).max(MIN_WINDOW as usize);
                // llama.cpp reports with status 500 that other requests have filled its cache, which passes.
                (Limits::of_window(window), window >= most / 2 || given.is_none() && !is_server_error)
            }
            // The service counts each page of a document, which recap cannot.
            Excess::Media { stated_limit } => {
                let media = refused.media.saturating_sub(1).min(stated_limit.unwrap_or(usize::MAX));
                (Limits { media, ..Limits::NONE }, true)
            }
            Excess::Bytes => (Limits { bytes: refused.bytes / 10 * 9, ..Limits::NONE }, true),
        };
        let lesson = Lesson::Fold(limits.and(earlier.unwrap_or(Limits::NONE)));
        Guess { lesson, refused, is_believed: is_believed || earlier.is_some() }
    }

    pub fn has_had_fold_refused(&self, key: &Digest) -> bool {
        self.records.lock().peek(key).is_some_and(|record| record.guess.lesson == Lesson::SendOriginal)
    }

    pub fn learn(&self, key: Digest, guess: Guess, now: Instant) {
        let mut records = self.records.lock();
        let earlier = records.get(&key).filter(|earlier| earlier.guess.is_believed);
        let doublings =
            earlier.map_or(0, |earlier| (earlier.doublings + u32::from(earlier.until <= now)).min(MAX_DOUBLINGS));
        let lifetime = if guess.is_believed { LIFETIME * 2u32.pow(doublings) } else { Duration::ZERO };
        records.insert(key, Record { guess, until: now + lifetime, doublings });
    }

    /// Notes that the service took a request of `size` at once, which disproves a refusal of that much, or of its fold.
    pub fn note_accepted(&self, key: &Digest, size: Size, now: Instant) {
        let mut records = self.records.lock();
        let is_disproved = |guess: Guess| guess.lesson == Lesson::SendOriginal || size.bytes >= guess.refused.bytes;
        if records.peek(key).is_some_and(|record| record.until <= now && is_disproved(record.guess)) {
            records.remove(key);
        }
    }

    pub fn note_late(&self, key: Digest, refusal: Refusal, bytes: usize) {
        self.late.lock().insert(key, (refusal, bytes));
    }

    /// Takes the late refusal that a request of `bytes` would meet again. A far smaller one is a side request.
    pub fn take_late(&self, key: &Digest, bytes: usize) -> Option<Refusal> {
        let mut late = self.late.lock();
        late.peek(key).filter(|(_, refused)| bytes >= refused / 10 * 9)?;
        late.remove(key).map(|(refusal, _)| refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Digest = [1; 32];

    fn size(tokens: usize) -> Size {
        Size { tokens, media: 0, bytes: 4 * tokens }
    }

    fn guess(
        lessons: &Lessons,
        stated_window: Option<usize>,
        status: u16,
        tokens: usize,
        known: Option<usize>,
    ) -> Guess {
        lessons.guess(&KEY, (Excess::Tokens { stated_window }, status >= 500), size(tokens), known)
    }

    #[test]
    fn a_window_far_below_the_known_one_is_believed_only_if_it_is_stated() {
        // Each row has the stated window, the status, the refused tokens and the known window, then what is learned.
        let cases = [
            (None, 400, 6751, Some(1_000_000), None),
            (None, 500, 6751, None, None),
            (Some(200_000), 400, 6751, None, None),
            (Some(4096), 400, 6751, Some(1_000_000), Some(4096)),
            (None, 400, 90_000, Some(128_000), Some(90_000)),
            (None, 400, 6751, None, Some(6751)),
        ];
        for (stated, status, tokens, known, learned) in cases {
            let (lessons, now) = (Lessons::default(), Instant::now());
            lessons.learn(KEY, guess(&lessons, stated, status, tokens, known), now);
            let expected = learned.map(|window| Lesson::Fold(Limits::of_window(window)));
            assert_eq!(lessons.current(&KEY, now), expected, "{stated:?} {status} {tokens} {known:?}");
        }
    }

    #[test]
    fn a_refusal_that_recurs_is_believed_unless_as_much_has_passed_since() {
        for (accepted, is_believed) in [(3000, true), (6100, false)] {
            let (lessons, now) = (Lessons::default(), Instant::now());
            lessons.learn(KEY, guess(&lessons, None, 500, 6000, None), now);
            lessons.note_accepted(&KEY, size(accepted), now);
            assert_eq!(guess(&lessons, None, 500, 6200, None).is_believed, is_believed);
        }
    }

    #[test]
    fn a_lesson_lapses_and_lasts_longer_each_time_that_it_is_learned() {
        let (lessons, mut now) = (Lessons::default(), Instant::now());
        for (tokens, minutes) in [(8000, 10), (50_000, 20), (90_000, 40)] {
            lessons.learn(KEY, guess(&lessons, None, 400, tokens, None), now);
            now += Duration::from_secs(60 * minutes - 1);
            assert_eq!(lessons.current(&KEY, now), Some(Lesson::Fold(Limits::of_window(8000))));
            now += Duration::from_secs(1);
            assert_eq!(lessons.current(&KEY, now), None);
        }
    }
}
