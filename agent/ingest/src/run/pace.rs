//! How fast a loop runs, by its bar or else by the times on its lines.

use serde::{Deserialize, Serialize};

use crate::shapes::Bar;

/// The rate is taken over the last one to two times this many moves.
const WINDOW_MOVES: u8 = 32;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Mark {
    step: u64,
    time: f64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Pace {
    shown_rate: Option<f64>,
    shown_seconds_left: Option<f64>,
    /// The start of the window, the start of the next one, and the latest move.
    marks: Option<[Mark; 3]>,
    moves: u8,
}

impl Pace {
    pub fn note_bar(&mut self, bar: Bar) {
        (self.shown_rate, self.shown_seconds_left) = (bar.per_second, bar.seconds_left);
    }

    pub fn note_time(&mut self, step: u64, time: Option<f64>) {
        let Some(now) = time.map(|time| Mark { step, time }) else { return };
        self.marks = Some(match self.marks {
            Some([_, _, latest]) if step == latest.step => return,
            Some([start, next, latest]) if step > latest.step && now.time >= start.time => {
                self.moves = self.moves.wrapping_add(1) % WINDOW_MOVES;
                if self.moves == 0 { [next, now, now] } else { [start, next, now] }
            }
            _ => [now; 3],
        });
    }

    pub fn per_second(&self) -> Option<f64> {
        self.shown_rate.or_else(|| {
            let [start, _, latest] = self.marks?;
            let rate = latest.step.saturating_sub(start.step) as f64 / (latest.time - start.time);
            (rate.is_finite() && rate > 0.0).then_some(rate)
        })
    }

    pub fn seconds_left(&self) -> Option<f64> {
        self.shown_seconds_left
    }
}
