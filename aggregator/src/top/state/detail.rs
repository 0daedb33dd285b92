//! What is known of the one host, run or account that is open.

use std::collections::VecDeque;

use gpuwatch_core::compact::thin;
use gpuwatch_proto::{Curve, FleetEvent, FollowLogResponse, GetHistoryResponse, GetUsageResponse};

use crate::render::LogCleaner;

/// Several times what the widest terminal can show.
pub const CURVE_POINTS: usize = 4000;
const LOG_LINES: usize = 2000;
const LINE_CHARS: usize = 2000;

/// An error is the server's reason.
#[derive(Default)]
pub struct Detail {
    pub history: Option<Result<GetHistoryResponse, String>>,
    pub events: Vec<FleetEvent>,
    pub usage: Option<Result<GetUsageResponse, String>>,
    pub curves: Vec<Curve>,
    pub curves_error: Option<String>,
    pub log: Log,
}

#[derive(Default)]
pub struct Log {
    pub lines: VecDeque<String>,
    /// Why the lines are old, or why there are none.
    pub note: Option<String>,
    /// The last line is a progress bar's, which the next will be drawn over.
    is_redrawing: bool,
}

impl Detail {
    /// Points that come again, as after a reconnection, take the place of those that were there.
    pub fn extend(&mut self, more: Curve) {
        let Some(first) = more.points.first() else { return };
        let at =
            self.curves.iter().position(|curve| curve.name == more.name).unwrap_or_else(|| {
                self.curves.push(Curve {
                    name: more.name,
                    chart: more.chart,
                    split: more.split,
                    ..Curve::default()
                });
                self.curves.len() - 1
            });
        let curve = &mut self.curves[at];
        curve.points.truncate(curve.points.partition_point(|point| point.index < first.index));
        curve.points.extend(more.points);
        curve.count = more.count;
        if curve.points.len() > CURVE_POINTS {
            thin(&mut curve.points, curve.count, CURVE_POINTS);
        }
    }
}

impl Log {
    pub fn extend(&mut self, piece: FollowLogResponse) {
        self.note = piece.saved_because;
        for line in piece.text.split_inclusive(['\n', '\r']) {
            let text = LogCleaner::default().clean(line.trim_end_matches(['\n', '\r']));
            let is_ended = line.ends_with('\n');
            if self.is_redrawing && !text.is_empty() {
                self.lines.pop_back();
            }
            if !text.is_empty() || is_ended && !self.is_redrawing {
                self.lines.push_back(text.replace('\t', "    ").chars().take(LINE_CHARS).collect());
                self.is_redrawing = true;
            }
            self.is_redrawing &= !is_ended;
        }
        // In bulk, so that the text seldom moves under someone who has scrolled back.
        if self.lines.len() > 2 * LOG_LINES {
            self.lines.drain(..self.lines.len() - LOG_LINES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::top::tests::curve;

    fn log(pieces: &[&str]) -> Vec<String> {
        let mut log = Log::default();
        for text in pieces {
            log.extend(FollowLogResponse { text: (*text).into(), ..FollowLogResponse::default() });
        }
        log.lines.into()
    }

    #[test]
    fn a_progress_bar_takes_one_line() {
        let pieces = ["start\n\n\r1/3\r", "2/3\r3/3\r", "\n\x1b[31mdone\x1b[0m\r\n\tend\n"];
        assert_eq!(log(&pieces), ["start", "", "3/3", "done", "    end"]);
    }

    #[test]
    fn a_log_keeps_its_newest_lines() {
        let lines = log(&[&"old\n".repeat(5000), "new\n"]);
        assert_eq!((lines.len(), &*lines[LOG_LINES]), (LOG_LINES + 1, "new"));
    }

    #[test]
    fn points_that_come_again_are_not_doubled() {
        let mut detail = Detail::default();
        detail.extend(curve("loss", 0..5));
        detail.extend(curve("loss", 5..8));
        assert_eq!(detail.curves, [curve("loss", 0..8)]);
        detail.extend(curve("loss", 0..9));
        assert_eq!(detail.curves, [curve("loss", 0..9)]);
    }

    #[test]
    fn a_curve_is_bounded_and_keeps_its_ends_and_spikes() {
        let (mut detail, mut long) = (Detail::default(), curve("loss", 0..20_000));
        long.points[12_345].value = 1e9;
        detail.extend(long);

        let kept: Vec<u64> = detail.curves[0].points.iter().map(|point| point.index).collect();
        assert!(
            kept.len() <= CURVE_POINTS && [0, 12_345, 19_999].iter().all(|it| kept.contains(it))
        );
    }
}
