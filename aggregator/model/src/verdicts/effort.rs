//! What a run's GPUs and processes are doing at one moment.

use gpuwatch_proto::GpuReading;

const IDLE_PERCENT: u32 = 5;
/// A collective that waits keeps a kernel running the whole time, which draws little power.
const SPINNING_PERCENT: u32 = 95;
/// Low power is under this share of the limit, and that share of the run's own peak.
const LOW_POWER: (f64, f64) = (0.45, 0.6);
/// The share of the limit where the run's peak is not known.
const VERY_LOW_POWER: f64 = 0.3;

/// The sign of all a run's GPUs is the last of these that any of them gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gpus {
    #[default]
    None,
    Idle,
    Spinning,
    /// It has no figures, or they may be another run's.
    Unknown,
    Working,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GpuActivity {
    /// With those that are fully busy taken for spinning, until their power is judged.
    gpus: Gpus,
    /// The highest share of its limit that one of its own GPUs draws.
    power: f64,
    gpu_count: usize,
    pub is_cpu_busy: Option<bool>,
}

impl GpuActivity {
    pub fn add_gpu(&mut self, gpu: Option<&GpuReading>, is_shared: bool) {
        let power = gpu.and_then(|gpu| Some(gpu.power_watts? / gpu.power_limit_watts?));
        let power = power.filter(|power| power.is_finite());
        let sign = match gpu.and_then(|gpu| gpu.utilization_percent) {
            Some(..IDLE_PERCENT) => Gpus::Idle,
            None => Gpus::Unknown,
            Some(_) if is_shared => Gpus::Unknown,
            Some(SPINNING_PERCENT..) if power.is_some() => Gpus::Spinning,
            Some(_) => Gpus::Working,
        };
        self.gpus = self.gpus.max(sign);
        self.gpu_count += 1;
        self.power = self.power.max(power.filter(|_| !is_shared).unwrap_or(0.0));
    }

    pub fn gpu_count(&self) -> usize {
        self.gpu_count
    }

    pub fn power(&self) -> f64 {
        self.power
    }

    pub fn gpus(&self, peak_power: Option<f64>) -> Gpus {
        let (of_limit, of_peak) = LOW_POWER;
        let low = peak_power.map_or(VERY_LOW_POWER, |peak| of_limit.min(of_peak * peak));
        if self.gpus == Gpus::Spinning && self.power >= low { Gpus::Working } else { self.gpus }
    }
}
