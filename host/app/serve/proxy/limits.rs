//! The size of a request, and the limits that it must stay within.

use std::ops::{Add, Sub};

/// A size by recap's estimate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub tokens: usize,
    /// The number of images and files.
    pub media: usize,
    pub bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    pub window: usize,
    pub media: usize,
    pub bytes: usize,
}

impl Limits {
    pub const NONE: Self = Self { window: usize::MAX, media: usize::MAX, bytes: usize::MAX };

    pub fn of_window(window: usize) -> Self {
        Self { window, ..Self::NONE }
    }

    /// Returns the lower of each limit.
    pub fn and(self, other: Self) -> Self {
        Self {
            window: self.window.min(other.window),
            media: self.media.min(other.media),
            bytes: self.bytes.min(other.bytes),
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens + other.tokens, media: self.media + other.media, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(other.tokens),
            media: self.media.saturating_sub(other.media),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}
