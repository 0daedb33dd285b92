//! How each hour of each GPU was spent, and by whom. This is counted as the readings come, since
//! the tiers do not say whose a GPU was, and thinning them would change the totals.

use std::{collections::BTreeMap, ops::AddAssign};

use gpuwatch_proto::{Gpu, GpuState};

use serde::{Deserialize, Serialize};

use super::bucket::{Millis, seconds};
use crate::registry::shortened;

pub const HOUR: Millis = 3_600_000;
/// More than any GPU draws.
const MAX_WATTS: f64 = 100_000.0;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Holder {
    Nobody,
    /// `None` if the owner cannot be told.
    User(Option<String>),
}

/// One holder's share of some GPU time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Tally {
    pub seconds: f64,
    /// Those in which utilisation was known,
    pub rated_seconds: f64,
    /// and in which it showed work.
    pub active_seconds: f64,
    /// Those in which power was known,
    pub metered_seconds: f64,
    /// and what was drawn in them.
    pub joules: f64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.rated_seconds += other.rated_seconds;
        self.active_seconds += other.active_seconds;
        self.metered_seconds += other.metered_seconds;
        self.joules += other.joules;
    }
}

/// What a reading that stands for `since..until` adds, each with the number of its hour since 1970.
pub(super) fn entries(
    gpu: &Gpu,
    since: Millis,
    until: Millis,
) -> impl Iterator<Item = (i64, Holder, Tally)> {
    let watts = gpu
        .reading
        .as_ref()
        .and_then(|it| it.power_watts)
        .filter(|it| (0.0..MAX_WATTS).contains(it));
    shares(gpu).into_iter().flat_map(move |(holder, share)| {
        let hours = since / HOUR..=(until - 1) / HOUR;
        let holders = std::iter::repeat_n(holder, hours.clone().count());
        hours.zip(holders).map(move |(hour, holder)| {
            let seconds = share * seconds(until.min((hour + 1) * HOUR) - since.max(hour * HOUR));
            let those_if = |is_so: bool| if is_so { seconds } else { 0.0 };
            let tally = Tally {
                seconds,
                rated_seconds: those_if(gpu.working.is_some()),
                active_seconds: those_if(gpu.working()),
                metered_seconds: those_if(watts.is_some()),
                joules: seconds * watts.unwrap_or(0.0),
            };
            (hour, holder, tally)
        })
    })
}

/// They add up to 1, or there are none if the reading does not tell. The driver does not say whose
/// work it was, so memory stands in for that.
fn shares(gpu: &Gpu) -> Vec<(Holder, f64)> {
    let owner = gpu.allocation.as_ref().and_then(|job| job.user.as_deref());
    let mut memory = BTreeMap::new();
    for process in gpu.reading.iter().flat_map(|reading| reading.job_processes()) {
        let sum = memory.entry(process.user.as_deref().or(owner)).or_insert(Some(0.0));
        *sum = sum.zip(process.memory_bytes).map(|(sum, bytes)| sum + bytes as f64);
    }
    let total = memory.values().copied().sum::<Option<f64>>().filter(|total| *total > 0.0);
    let user = |name: Option<&str>| {
        Holder::User(name.filter(|it| !it.is_empty()).map(|it| shortened(it).into()))
    };
    let share = |bytes: Option<f64>| {
        bytes.zip(total).map_or(1.0 / memory.len() as f64, |(its, all)| its / all)
    };
    match (gpu.state(), &gpu.allocation) {
        (GpuState::Unknown | GpuState::Unspecified, _) => Vec::new(),
        // Another user's stray process is not what keeps it from others.
        (GpuState::Allocated, _) if owner.is_some() && !memory.contains_key(&owner) => {
            vec![(user(owner), 1.0)]
        }
        _ if !memory.is_empty() => {
            memory.iter().map(|(name, bytes)| (user(*name), share(*bytes))).collect()
        }
        (_, Some(_)) => vec![(user(owner), 1.0)],
        (GpuState::Broken, _) if gpu.working.is_none() => Vec::new(),
        (GpuState::Busy | GpuState::Held, _) => vec![(user(None), 1.0)],
        _ => vec![(Holder::Nobody, 1.0)],
    }
}
