//! A GPU's utilisation in its last readings, a byte each.
//! It is whole in every message, so a client loses nothing when changes are coalesced.

use gpuwatch_proto::{Gpu, GpuReading};

const READINGS: usize = 90;
const GAP: u8 = u8::MAX;

/// How many readings should have come in this time, before the one that now has.
pub fn missed(seconds: f64, interval: f64) -> usize {
    // One that is merely late is followed by one that is early.
    ((seconds / interval) as usize).saturating_sub(1).min(READINGS)
}

/// Carries each GPU's line over from the host's last reading, and adds this one.
pub fn extend(gpus: &mut [Gpu], before: &[Gpu], missed: usize) {
    for gpu in gpus {
        let earlier = before.iter().find(|earlier| identity(earlier) == identity(gpu));
        let mut line = Vec::with_capacity(READINGS + 1);
        line.extend(earlier.iter().flat_map(|earlier| &earlier.sparkline));
        if !line.is_empty() {
            line.resize(line.len() + missed, GAP);
        }
        let percent = gpu.reading.as_ref().and_then(|reading| reading.utilization_percent);
        line.push(percent.map_or(GAP, |percent| percent.min(100) as u8));
        line.drain(..line.len().saturating_sub(READINGS));
        gpu.sparkline = line;
    }
}

/// Indexes can change at a reboot.
fn identity(gpu: &Gpu) -> Option<(Option<&str>, Option<u32>)> {
    let GpuReading { uuid, index, .. } = gpu.reading.as_ref()?;
    Some((uuid.as_deref(), index.filter(|_| uuid.is_none())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(before: Vec<Gpu>, missed: usize, readings: &[(&str, Option<u32>)]) -> Vec<Gpu> {
        let gpu = |(index, &(uuid, utilization_percent)): (u32, &(&str, _))| {
            let (index, uuid) = (Some(index), Some(uuid.into()));
            let reading = GpuReading { index, uuid, utilization_percent, ..GpuReading::default() };
            Gpu { reading: Some(reading), ..Gpu::default() }
        };
        let mut gpus = Vec::from_iter((0..).zip(readings).map(gpu));
        extend(&mut gpus, &before, missed);
        gpus
    }

    #[test]
    fn a_line_follows_its_gpu_and_a_gap_stays_a_gap() {
        let gpus = read(Vec::new(), 7, &[("a", Some(1)), ("b", Some(999))]);
        let gpus = read(gpus, 0, &[("a", None), ("b", Some(0))]);
        let gpus = read(gpus, 2, &[("new", Some(5)), ("a", Some(3)), ("b", Some(4))]);
        assert_eq!(gpus[0].sparkline, [5]);
        assert_eq!(gpus[1].sparkline, [1, GAP, GAP, GAP, 3]);
        assert_eq!(gpus[2].sparkline, [100, 0, GAP, GAP, 4]);
        let gpus = read(gpus, missed(1e9, 1.0), &[("a", Some(8))]);
        assert_eq!(gpus[0].sparkline, [[GAP; READINGS - 1].as_slice(), &[8]].concat());
    }

    #[test]
    fn a_late_reading_is_not_a_missed_one() {
        let times = [-5.0, 0.1, 3.0, 5.9, 6.0, 30.2];
        assert_eq!(times.map(|seconds| missed(seconds, 3.0)), [0, 0, 0, 0, 1, 9]);
    }
}
