//! Which GPUs heat is slowing down. A moment of it is normal, and so is a moment without.

use std::collections::BTreeMap;

use gpuwatch_proto::GpuReading;

const ONSET_SECONDS: f64 = 10.0;
const RELIEF_SECONDS: f64 = 120.0;

/// By the GPUs' indexes.
#[derive(Default)]
pub struct ThrottlingTracker(BTreeMap<u32, HotPeriod>);

struct HotPeriod {
    start: f64,
    last: f64,
    reasons: String,
}

impl HotPeriod {
    fn has_lasted(&self) -> bool {
        self.last - self.start >= ONSET_SECONDS
    }
}

impl ThrottlingTracker {
    pub fn read<'a>(&mut self, gpus: impl Iterator<Item = &'a GpuReading>, now: f64) {
        for gpu in gpus {
            let reasons = gpu.throttle_reasons.iter().filter(|reason| reason.contains("thermal"));
            let reasons = Vec::from_iter(reasons.map(String::as_str)).join(", ");
            if let Some(index) = gpu.index.filter(|_| !reasons.is_empty()) {
                let start = self.0.get(&index).map_or(now, |period| period.start);
                self.0.insert(index, HotPeriod { start, last: now, reasons });
            }
        }
        self.0.retain(|_, period| {
            period.last == now || period.has_lasted() && now - period.last < RELIEF_SECONDS
        });
    }

    /// Each GPU's index, with the driver's reasons.
    pub fn throttled(&self) -> impl Iterator<Item = (u32, &str)> {
        let lasting = self.0.iter().filter(|(_, period)| period.has_lasted());
        lasting.map(|(index, period)| (*index, period.reasons.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_is_slow_to_count_and_slower_to_clear() {
        const HOT: &str = "sw_thermal_slowdown";
        const CAPPED: &str = "sw_power_cap";
        let mut heat = ThrottlingTracker::default();
        for (now, reason, expected) in [
            (0.0, HOT, false),
            (9.0, HOT, false),
            (10.0, CAPPED, false),
            (20.0, HOT, false),
            (30.0, HOT, true),
            (149.0, CAPPED, true),
            (150.0, CAPPED, false),
        ] {
            let throttle_reasons = vec![reason.into()];
            let gpu = GpuReading { index: Some(3), throttle_reasons, ..GpuReading::default() };
            heat.read([&gpu].into_iter(), now);
            assert_eq!(heat.throttled().next(), expected.then_some((3, HOT)), "at {now}");
        }
    }
}
