//! How often a run makes progress, which is what a pause of its is measured against.

use gpuwatch_proto::{LogBatch, LogSummary};
use prost::Message;

/// With fewer, the longest gap that was seen says too little.
const ENOUGH_GAPS: u32 = 3;
/// About what fits in a program's output buffer.
const BUFFERED_LINES: u32 = 200;
/// Files are stamped in whole seconds, so writes that are closer than this are one.
const LEAST_GAP_SECONDS: f64 = 0.5;
/// A process's start is known no better than a file's stamp.
pub const START_ERROR_SECONDS: f64 = 2.0;

#[derive(Clone, Copy, Message, PartialEq)]
pub struct ProgressGaps {
    #[prost(double, tag = 1)]
    pub progress_time: f64,
    /// When the attempt that made the last progress began.
    #[prost(double, tag = 2)]
    pub attempt_time: f64,
    #[prost(double, tag = 3)]
    pub longest_gap: f64,
    /// How many were seen in this attempt.
    #[prost(uint32, tag = 4)]
    pub gaps: u32,
    /// The lines of progress in this attempt,
    #[prost(uint32, tag = 5)]
    pub lines: u32,
    /// and how many of them came in the last write.
    #[prost(uint32, tag = 6)]
    pub burst: u32,
    /// The logs have been in sight since the last progress.
    #[prost(bool, tag = 7)]
    pub is_watched: bool,
}

/// Progress that was read in one go.
struct NewProgress {
    time: f64,
    lines: u32,
    /// By the lines' own times.
    longest_gap: f64,
}

impl ProgressGaps {
    /// The longest that the run is known to pause while it is well.
    pub fn usual_gap(&self) -> f64 {
        if self.gaps >= ENOUGH_GAPS {
            return self.longest_gap;
        }
        // Lines that came together may have sat in a buffer, and then so will the next.
        let per_line = (self.progress_time - self.attempt_time) / f64::from(self.lines.max(1));
        self.longest_gap.max(per_line * f64::from(self.burst.min(BUFFERED_LINES)))
    }

    fn after(
        mut self,
        NewProgress { time, lines, longest_gap }: NewProgress,
        attempt_time: f64,
    ) -> Self {
        if attempt_time > self.progress_time {
            self = Self { attempt_time, longest_gap: self.longest_gap, ..Self::default() };
        }
        let gap = time - self.progress_time;
        if gap >= LEAST_GAP_SECONDS {
            self.burst = 0;
            if self.is_watched {
                self.longest_gap = self.longest_gap.max(gap);
                self.gaps = self.gaps.saturating_add(1);
            }
        }
        Self {
            progress_time: self.progress_time.max(time),
            longest_gap: self.longest_gap.max(longest_gap),
            lines: self.lines.saturating_add(lines),
            burst: self.burst.saturating_add(lines),
            is_watched: true,
            ..self
        }
    }
}

impl NewProgress {
    /// `None` if the batch has no point and leaves the log's progress where it was `before`.
    fn of(batch: &LogBatch, before: &LogSummary, time: f64, attempt_time: f64) -> Option<Self> {
        let counter = |summary: &LogSummary| Some(summary.progress.as_ref()?.current);
        let moved = batch
            .summary
            .as_ref()
            .and_then(counter)
            .map_or(0, |current| current.abs_diff(counter(before).unwrap_or(0)));
        let lines = match batch.samples.chunk_by(|a, b| a.offset == b.offset).count() as u64 {
            0 => moved,
            lines => lines,
        };
        let times = batch.samples.iter().filter_map(|sample| sample.time);
        let times = times.filter(|it| (attempt_time..=time + 1.0).contains(it));
        let gaps = times.clone().zip(times.skip(1)).map(|(earlier, later)| later - earlier);
        let lines = u32::try_from(lines).unwrap_or(u32::MAX);
        (lines > 0).then(|| Self { time, lines, longest_gap: gaps.fold(0.0, f64::max) })
    }
}

/// `before` is the log's last summary, and `time` is when the log was last written.
pub(super) fn record(
    gaps: &mut Option<ProgressGaps>,
    (batch, before): (&LogBatch, &LogSummary),
    time: f64,
    attempt_time: f64,
) {
    if let Some(write) = NewProgress::of(batch, before, time, attempt_time) {
        *gaps = Some(gaps.unwrap_or_default().after(write, attempt_time));
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{Progress, Sample};

    use super::*;

    const START: f64 = 1000.0;

    /// Each write is a time since the start, and a number of lines.
    fn after(gaps: ProgressGaps, start: f64, writes: &[(f64, u32)]) -> ProgressGaps {
        writes.iter().fold(gaps, |gaps, &(time, lines)| {
            gaps.after(NewProgress { time: start + time, lines, longest_gap: 0.0 }, start)
        })
    }

    #[test]
    fn the_usual_gap_is_the_longest_seen_or_else_what_the_last_write_took() {
        for (writes, expected) in [
            (&[(600.0, 1), (610.0, 1), (670.0, 1), (680.0, 1)][..], 60.0),
            // The first flush of a buffer.
            (&[(900.0, 150)], 900.0),
            // A long log, read in three parts.
            (&[(9000.0, 4000), (9000.1, 4000), (9000.0, 1000)], 200.0),
            (&[(9000.0, 8999), (9001.0, 1)], 1.0),
        ] {
            let usual = after(ProgressGaps::default(), START, writes).usual_gap();
            assert_eq!(usual.round(), expected, "{writes:?}");
        }
    }

    #[test]
    fn neither_an_outage_nor_a_restart_is_a_gap() {
        let steady = [(1.0, 1), (3.0, 1), (5.0, 1), (7.0, 1)];
        let gaps = after(ProgressGaps::default(), START, &steady);
        let unwatched = ProgressGaps { is_watched: false, ..gaps };
        assert_eq!(after(unwatched, START, &[(5000.0, 2500)]).usual_gap(), 2.0);
        assert_eq!(after(gaps, START + 5000.0, &steady).usual_gap(), 2.0);
    }

    #[test]
    fn progress_is_a_point_or_a_counter_that_moves() {
        let at = |current| LogSummary {
            progress: Some(Progress { current, ..Progress::default() }),
            ..LogSummary::default()
        };
        let write = |current, times: &[f64]| {
            let sample = |time: &f64| Sample {
                time: Some(*time),
                offset: *time as u64,
                ..Sample::default()
            };
            let (samples, summary) = (times.iter().map(sample).collect(), Some(at(current)));
            let batch = LogBatch { samples, summary, ..LogBatch::default() };
            NewProgress::of(&batch, &at(5), 2000.0, START).map(|it| (it.lines, it.longest_gap))
        };
        assert_eq!(write(5, &[]), None);
        assert_eq!(write(8, &[]), Some((3, 0.0)));
        // The first line is an earlier attempt's, and the last has a time that cannot be right.
        assert_eq!(write(5, &[10.0, 1100.0, 1100.0, 1400.0, 9000.0]), Some((4, 300.0)));
    }
}
