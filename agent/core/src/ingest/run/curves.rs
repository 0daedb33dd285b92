//! The latest point of each curve, to tell new points from redraws and from other ranks' copies.

use serde::{Deserialize, Serialize};

use crate::ingest::text::Fingerprint;

const MAX_CURVES: usize = 384;
const RECENT_LINES: usize = 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Latest {
    pub id: Fingerprint,
    pub value: f64,
    /// Its step, epoch and whatever else tells two moments of the run apart.
    pub moment: Fingerprint,
    pub layout: Fingerprint,
    pub rank: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Curves {
    latest: Vec<Latest>,
    /// Which curve makes room for the next new one, once there are too many.
    next_evicted: usize,
    recent_lines: [Fingerprint; RECENT_LINES],
    next_recent: usize,
    /// Names come in the same order on every line, so the search starts after the last hit.
    #[serde(skip)]
    last_hit: usize,
}

impl Curves {
    pub fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }

    pub fn find(&mut self, id: Fingerprint) -> Option<&mut Latest> {
        let (earlier, later) = self.latest.split_at(self.last_hit.min(self.latest.len()));
        let find_in = |curves: &[Latest]| curves.iter().position(|curve| curve.id == id);
        self.last_hit = find_in(later).map(|at| earlier.len() + at).or_else(|| find_in(earlier))?;
        self.latest.get_mut(self.last_hit)
    }

    pub fn insert(&mut self, curve: Latest) {
        if self.latest.len() < MAX_CURVES {
            self.latest.push(curve);
        } else {
            // The first half stays, so that a flood of names cannot push out the loss.
            self.next_evicted = self.next_evicted.wrapping_add(1) % (MAX_CURVES / 2);
            self.latest[MAX_CURVES / 2 + self.next_evicted] = curve;
        }
    }

    /// Notes a line's position and values, and says whether a recent line had the same.
    pub fn repeats_line(&mut self, line: Fingerprint) -> bool {
        if self.recent_lines.contains(&line) {
            return true;
        }
        self.next_recent = self.next_recent.wrapping_add(1) % RECENT_LINES;
        self.recent_lines[self.next_recent] = line;
        false
    }
}
