//! Which disks will be full within hours. One large write is no trend: the room must have shrunk
//! in each of three stretches in a row, and the slowest of them is the one that is gone by.

use std::collections::{HashMap, VecDeque};

use gpuwatch_proto::Disk;

const MINUTE: f64 = 60.0;
/// The length of a stretch, and how far ahead three of them are trusted to tell, in minutes.
/// The longest takes in a checkpoint an hour.
const OUTLOOKS: [(f64, f64); 4] = [(2.0, 20.0), (5.0, 120.0), (20.0, 360.0), (60.0, 360.0)];
/// One a minute, for three of the longest stretch.
const MAX_SAMPLES: usize = 182;
/// A disk that is known to be filling stays so until it is this many times further from full.
const RELIEF: f64 = 2.0;

/// By mount point.
#[derive(Default)]
pub struct DiskForecasts(HashMap<String, Trend>);

#[derive(Default)]
struct Trend {
    /// Times, with the bytes that were left. The latest is first.
    samples: VecDeque<(f64, f64)>,
    full_time: Option<f64>,
}

impl DiskForecasts {
    /// Sets each disk's `full_time`.
    pub fn read(&mut self, disks: &mut [Disk], now: f64) {
        self.0.retain(|mount, _| disks.iter().any(|disk| disk.mount == *mount));
        for disk in disks {
            let trend = self.0.entry(disk.mount.clone()).or_default();
            disk.full_time = disk.available_bytes.and_then(|left| trend.add(left as f64, now));
        }
    }
}

impl Trend {
    fn add(&mut self, left: f64, now: f64) -> Option<f64> {
        if self.samples.front().is_none_or(|(time, _)| (now - time).abs() >= MINUTE) {
            self.samples.truncate(MAX_SAMPLES - 1);
            self.samples.push_front((now, left));
            let leeway = if self.full_time.is_some() { RELIEF } else { 1.0 };
            let seconds = OUTLOOKS.iter().filter_map(|(stretch, horizon)| {
                let seconds = left / self.slowest_rate(stretch * MINUTE, now)?;
                (seconds <= horizon * MINUTE * leeway).then_some(seconds)
            });
            self.full_time = seconds.reduce(f64::min).map(|seconds| now + seconds);
        }
        self.full_time
    }

    /// In bytes a second. `None` unless the room shrank in each stretch.
    fn slowest_rate(&self, stretch: f64, now: f64) -> Option<f64> {
        let back = |stretches: u8| {
            self.samples.iter().find(|(time, _)| *time <= now - f64::from(stretches) * stretch)
        };
        (0..3).try_fold(f64::INFINITY, |slowest, at| {
            let ((end, after), (start, before)) = (back(at)?, back(at + 1)?);
            (before > after && start < end).then(|| slowest.min((before - after) / (end - start)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first minute of four hours at which it is said to be filling, and the minutes said to be left.
    fn warning(gigabytes_left: fn(u32) -> u32) -> Option<(u32, u32)> {
        let mut filling = DiskForecasts::default();
        (0..240).find_map(|minute| {
            let available_bytes = Some(u64::from(gigabytes_left(minute)) << 30);
            let mut disks = [Disk { available_bytes, ..Disk::default() }];
            filling.read(&mut disks, f64::from(minute) * MINUTE);
            Some((minute, (disks[0].full_time? / MINUTE).round() as u32 - minute))
        })
    }

    #[test]
    fn a_disk_that_fills_steadily_is_told_of_in_time() {
        assert_eq!(warning(|minute| 1000 - 50 * minute), Some((6, 14)));
        assert_eq!(warning(|minute| 1000 - 10 * minute), Some((15, 85)));
        assert_eq!(warning(|minute| 300 - minute), Some((60, 240)));
        // A checkpoint an hour.
        assert_eq!(warning(|minute| 700 - 100 * (minute / 60)), Some((180, 240)));
    }

    #[test]
    fn one_large_copy_or_checkpoints_that_replace_each_other_are_not() {
        assert_eq!(warning(|minute| 2000 - 50 * (minute.clamp(100, 108) - 100)), None);
        assert_eq!(warning(|minute| if minute % 30 < 5 { 200 } else { 300 }), None);
        assert_eq!(warning(|minute| 9000 - minute), None);
    }
}
