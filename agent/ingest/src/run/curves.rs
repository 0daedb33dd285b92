//! The latest point of each curve, to tell new points from redraws and from other ranks' copies.

use serde::{Deserialize, Serialize};

use crate::text::Fingerprint;

const CURVES_PER_LIST: usize = 192;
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
    /// The first curves of a run are never forgotten, so that a flood of names cannot push out
    /// the loss. Both lists are sorted by id.
    first: Vec<Latest>,
    later: Vec<Latest>,
    recent_lines: [Fingerprint; RECENT_LINES],
    next_recent: usize,
}

impl Curves {
    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn find(&mut self, id: Fingerprint) -> Option<&mut Latest> {
        match search(&self.first, id) {
            Ok(at) => self.first.get_mut(at),
            Err(_) => search(&self.later, id).ok().and_then(|at| self.later.get_mut(at)),
        }
    }

    pub fn insert(&mut self, curve: Latest) {
        let list =
            if self.first.len() < CURVES_PER_LIST { &mut self.first } else { &mut self.later };
        let (Ok(at) | Err(at)) = search(list, curve.id);
        if list.len() < CURVES_PER_LIST {
            list.insert(at, curve);
        } else {
            // Its neighbour is as good as a random choice, and the order is kept.
            list[at.saturating_sub(1)] = curve;
        }
    }

    /// A job that is started again may print the very same lines, and they are no repeats.
    pub fn forget_lines(&mut self) {
        self.recent_lines = Default::default();
    }

    /// Nor is its first point, even at the step and value where it left off.
    pub fn forget_moments(&mut self) {
        for curve in self.first.iter_mut().chain(&mut self.later) {
            curve.moment = Fingerprint::default();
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

fn search(list: &[Latest], id: Fingerprint) -> Result<usize, usize> {
    list.binary_search_by_key(&id, |curve| curve.id)
}
