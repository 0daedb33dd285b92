//! A quick hash that is the same on every machine and build, since checkpoints hold its results.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "postcard::fixint::le")] u64);

impl Fingerprint {
    #[inline]
    pub fn of(text: &str) -> Self {
        let (words, tail) = text.as_bytes().as_chunks::<8>();
        let tail = tail.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
        words
            .iter()
            .fold(Self::default(), |hash, &word| hash.with(u64::from_le_bytes(word)))
            .with(tail)
    }

    pub fn with(self, word: u64) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (self.0 ^ word).wrapping_add(GOLDEN_RATIO).wrapping_mul(GOLDEN_RATIO);
        Fingerprint(mixed ^ mixed >> 32)
    }

    pub fn with_number(self, number: Option<f64>) -> Self {
        self.with(number.map_or(u64::MAX, f64::to_bits))
    }

    pub fn and(self, other: Fingerprint) -> Self {
        self.with(other.0)
    }

    pub fn slot(self, slots: usize) -> usize {
        self.0 as usize % slots
    }
}
