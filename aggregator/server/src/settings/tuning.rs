//! The settings that can change while the server runs: the intervals and the thresholds.

use gpuwatch_proto::Tuning;

use super::{Interval, Settings, Thresholds};

#[derive(Clone, Copy)]
pub struct Tunables {
    pub interval: Interval,
    pub ssh_interval: Interval,
    pub free: Thresholds,
}

impl Tunables {
    pub fn of(&Settings { interval, ssh_interval, free, .. }: &Settings) -> Self {
        Self { interval, ssh_interval, free }
    }

    /// With whatever `change` sets, which is checked as it would be in the file.
    pub fn with(mut self, change: Tuning) -> Result<Self, String> {
        fn set<T: std::str::FromStr<Err = String>>(
            to: &mut T,
            new: Option<f64>,
        ) -> Result<(), String> {
            new.map_or(Ok(()), |new| new.to_string().parse().map(|new| *to = new))
        }
        set(&mut self.interval, change.interval)?;
        set(&mut self.ssh_interval, change.ssh_interval)?;
        set(&mut self.free.utilization_percent, change.free_utilization_percent)?;
        set(&mut self.free.memory_percent, change.free_memory_percent)?;
        set(&mut self.free.held_after, change.held_after)?;
        Ok(self)
    }

    /// Only what is not as it was `before`.
    pub fn changes_since(self, before: Self) -> Tuning {
        let (new, old) = (Tuning::from(self), Tuning::from(before));
        let changed = |of: fn(&Tuning) -> Option<f64>| of(&new).filter(|_| of(&new) != of(&old));
        Tuning {
            interval: changed(|it| it.interval),
            ssh_interval: changed(|it| it.ssh_interval),
            free_utilization_percent: changed(|it| it.free_utilization_percent),
            free_memory_percent: changed(|it| it.free_memory_percent),
            held_after: changed(|it| it.held_after),
        }
    }
}

impl From<Tunables> for Tuning {
    fn from(Tunables { interval, ssh_interval, free }: Tunables) -> Self {
        Self {
            interval: Some(interval.0.as_secs_f64()),
            ssh_interval: Some(ssh_interval.0.as_secs_f64()),
            free_utilization_percent: Some(free.utilization_percent.0),
            free_memory_percent: Some(free.memory_percent.0),
            held_after: Some(free.held_after.0.as_secs_f64()),
        }
    }
}
