//! Conventions that every source of a `GpuReading` follows.

use std::borrow::Cow;

use crate::{Figure, Gap, GpuProcess, GpuReading, ProcessKind};

/// NVML's bits, in order from bit 1. Bit 0 only says that the GPU is idle.
const THROTTLE_REASONS: [&str; 8] = [
    "applications_clocks_setting",
    "sw_power_cap",
    "hw_slowdown",
    "sync_boost",
    "sw_thermal_slowdown",
    "hw_thermal_slowdown",
    "hw_power_brake_slowdown",
    "display_clock_setting",
];

impl GpuReading {
    /// The faults that NVML reports, in `nvidia-smi`'s words.
    pub const LOST: &str = "GPU is lost";
    pub const NEEDS_RESET: &str = "GPU requires reset";

    /// What tells it from its host's other GPUs: its UUID, else its PCI address, else its index.
    pub fn id(&self) -> Option<Cow<'_, str>> {
        let name = self.uuid.as_deref().or(self.bus_id.as_deref());
        name.map(Cow::from).or_else(|| Some(self.index?.to_string().into()))
    }

    /// Whether two readings are of one GPU, by the best name that both have. AMD's sources do not
    /// agree on UUIDs.
    pub fn is_same(&self, other: &Self) -> bool {
        match ((&self.bus_id, &other.bus_id), (&self.uuid, &other.uuid)) {
            ((Some(a), Some(b)), _) | (_, (Some(a), Some(b))) => a == b,
            _ => self.index == other.index,
        }
    }

    /// The first two numbers of the driver's version.
    pub fn driver_version(&self) -> Option<(u32, u32)> {
        let mut numbers = self.driver.as_ref()?.split('.').map(|number| number.parse().ok());
        numbers.next()?.zip(numbers.next()?)
    }

    /// The processes that are somebody's use of it: all but display servers and MPS servers.
    pub fn job_processes(&self) -> impl Iterator<Item = &GpuProcess> {
        self.processes.iter().filter(|process| !process.is_service())
    }

    /// Adds a process from the graphics list or MPS's. One that also computes is listed once.
    pub fn add_other_process(&mut self, other: GpuProcess) {
        match self.processes.iter_mut().find(|listed| listed.pid == other.pid) {
            Some(listed) if other.kind() == ProcessKind::MpsClient => listed.kind = other.kind,
            Some(_) => {}
            None => self.processes.push(other),
        }
    }

    /// The memory in use that no listed process accounts for.
    pub fn unlisted_bytes(&self) -> u64 {
        let listed = self.processes.iter().map(GpuProcess::memory_bytes);
        listed.fold(self.memory_used_bytes(), u64::saturating_sub)
    }

    /// Records how the replacing of bad rows of memory stands.
    pub fn set_row_remapping(&mut self, is_pending: bool, has_failed: bool) {
        let state = if has_failed {
            "failed"
        } else if is_pending {
            "pending"
        } else {
            "none"
        };
        self.row_remapping = Some(state.into());
    }

    /// Records that the hardware, or the source, has no such figure.
    pub fn lacks(&mut self, figure: Figure) {
        self.add_gap(figure, None);
    }

    /// Records that reading a figure failed.
    pub fn failed(&mut self, figure: Figure, error: impl Into<String>) {
        self.add_gap(figure, Some(error.into()));
    }

    /// Why a figure is missing, if it is.
    pub fn gap(&self, figure: Figure) -> Option<&Gap> {
        self.gaps.iter().find(|gap| gap.figure() == figure)
    }

    /// Names the reasons in NVML's bit mask.
    pub fn set_throttle_mask(&mut self, mask: u64) {
        let name = |bit: usize| match THROTTLE_REASONS.get(bit - 1) {
            Some(name) => (*name).to_owned(),
            None => format!("{:#x}", 1_u64 << bit),
        };
        self.throttle_reasons = (1..64).filter(|bit| mask >> bit & 1 == 1).map(name).collect();
    }

    /// What stays true of this GPU when it can no longer be read.
    #[must_use]
    pub fn without_figures(&self) -> Self {
        Self {
            index: self.index,
            uuid: self.uuid.clone(),
            bus_id: self.bus_id.clone(),
            name: self.name.clone(),
            driver: self.driver.clone(),
            vendor: self.vendor.clone(),
            unified_memory: self.unified_memory,
            mig_enabled: self.mig_enabled,
            minor_number: self.minor_number,
            memory_total_bytes: self.memory_total_bytes,
            gaps: vec![Gap {
                figure: Figure::Processes.into(),
                error: Some("no current reading".into()),
            }],
            ..Self::default()
        }
    }

    /// Takes back a gap, for a figure that was found another way.
    pub fn close_gap(&mut self, figure: Figure) {
        self.gaps.retain(|gap| gap.figure() != figure);
    }

    fn add_gap(&mut self, figure: Figure, error: Option<String>) {
        if self.gap(figure).is_none() {
            self.gaps.push(Gap { figure: figure.into(), error });
        }
    }
}

impl GpuProcess {
    /// Whether it is there for the desktop or for other processes, and is no job.
    pub fn is_service(&self) -> bool {
        matches!(self.kind(), ProcessKind::Display | ProcessKind::MpsServer)
    }

    /// Whether it has a compute context, or may have.
    pub fn computes(&self) -> bool {
        !matches!(self.kind(), ProcessKind::Graphics | ProcessKind::Display)
    }
}

impl crate::Obstacle {
    /// The reasons that no job's end takes away.
    pub const LASTING: [&str; 6] = ["model", "memory", "mig", "vendor", "broken", "prohibited"];
}
