//! The figures that history is kept of.

use gpuwatch_proto::{GpuReading, Host, HostLoad, NetworkRate};

use super::bucket::Cell;

#[derive(Clone, Copy)]
pub enum Unit {
    Percent,
    Bytes,
    BytesPerSecond,
    Celsius,
    Watts,
    Megahertz,
    Plain,
}

/// A figure's place in its list is its number in the database, so new ones go at the end.
pub(super) struct Figure<Of> {
    name: &'static str,
    label: &'static str,
    unit: Unit,
    read: fn(&Of) -> Option<f64>,
}

pub(super) const OF_GPU: [Figure<GpuReading>; 5] = [
    figure("utilization_percent", "Load", Unit::Percent, |gpu| {
        gpu.utilization_percent.map(f64::from)
    }),
    figure("memory_used_bytes", "Memory", Unit::Bytes, |gpu| Some(gpu.memory_used_bytes? as f64)),
    figure("temperature_celsius", "Temperature", Unit::Celsius, |gpu| {
        gpu.temperature_celsius.map(f64::from)
    }),
    figure("power_watts", "Power", Unit::Watts, |gpu| gpu.power_watts),
    figure("sm_clock_mhz", "Clock", Unit::Megahertz, |gpu| gpu.sm_clock_mhz.map(f64::from)),
];

pub(super) const OF_HOST: [Figure<Host>; 7] = [
    figure("cpu_percent", "CPU", Unit::Percent, |host| load(host)?.cpu_percent),
    figure("memory_used_bytes", "Memory", Unit::Bytes, |host| {
        Some(load(host)?.memory_used_bytes? as f64)
    }),
    figure("swap_used_bytes", "Swap", Unit::Bytes, |host| {
        Some(load(host)?.swap_used_bytes? as f64)
    }),
    figure("load1", "Load average", Unit::Plain, |host| load(host)?.load1),
    figure("received_bytes_per_second", "Received", Unit::BytesPerSecond, |host| {
        traffic(host, |network| network.received_bytes_per_second)
    }),
    figure("sent_bytes_per_second", "Sent", Unit::BytesPerSecond, |host| {
        traffic(host, |network| network.sent_bytes_per_second)
    }),
    figure("fullest_disk_percent", "Fullest disk", Unit::Percent, fullest_disk),
];

impl Unit {
    /// What is stored is a count of these steps, as a fraction so that tenths come back exact.
    fn step(self) -> (f64, f64) {
        match self {
            Self::Percent | Self::Watts => (1.0, 10.0),
            Self::Bytes => (1_048_576.0, 1.0),
            Self::BytesPerSecond => (100.0, 1.0),
            Self::Celsius | Self::Megahertz => (1.0, 1.0),
            Self::Plain => (1.0, 100.0),
        }
    }

    /// `None` for what no real reading can be.
    fn count(self, value: f64) -> Option<u32> {
        let (times, over) = self.step();
        let steps = (value * over / times).round();
        (0.0..=f64::from(u32::MAX)).contains(&steps).then_some(steps as u32)
    }

    pub(super) fn value(self, steps: f64) -> f64 {
        let (times, over) = self.step();
        steps * times / over
    }
}

/// The figures of a host or a GPU at one reading. As cells they would take five times the room.
pub(super) struct Counts {
    gpu: Option<u32>,
    /// A bit for each figure.
    known: u8,
    steps: [u32; OF_HOST.len()],
}

const _: () = assert!(OF_GPU.len() <= OF_HOST.len() && OF_HOST.len() <= u8::BITS as usize);

impl Counts {
    pub fn of<Of>(figures: &[Figure<Of>], gpu: Option<u32>, reading: &Of) -> Self {
        let mut counts = Self { gpu, known: 0, steps: Default::default() };
        for (at, Figure { unit, read, .. }) in figures.iter().enumerate() {
            if let Some(steps) = read(reading).and_then(|value| unit.count(value)) {
                (counts.known, counts.steps[at]) = (counts.known | 1 << at, steps);
            }
        }
        counts
    }

    /// The known ones, which stand for `weight` of time.
    pub fn cells(&self, weight: u64) -> impl Iterator<Item = Cell> {
        let known = (0..).zip(self.steps).filter(|(figure, _)| self.known >> figure & 1 == 1);
        known.map(move |(figure, steps)| {
            let sum = u64::from(steps) * weight;
            Cell { gpu: self.gpu, figure, min: steps, max: steps, weight, sum }
        })
    }
}

pub(super) fn name_and_unit(cell: &Cell) -> Option<(&'static str, Unit)> {
    let (name, _, unit) = all(cell.gpu.is_some()).nth(cell.figure.into())?;
    Some((name, unit))
}

/// How to show a figure to people.
pub fn label_and_unit(name: &str) -> Option<(&'static str, Unit)> {
    let (_, label, unit) = all(true).chain(all(false)).find(|(known, ..)| *known == name)?;
    Some((label, unit))
}

pub fn figure_names() -> Vec<&'static str> {
    let mut names = Vec::new();
    for (name, ..) in all(true).chain(all(false)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

fn all(of_gpu: bool) -> impl Iterator<Item = (&'static str, &'static str, Unit)> {
    let gpu = OF_GPU.into_iter().map(|it| (it.name, it.label, it.unit));
    let host = OF_HOST.into_iter().map(|it| (it.name, it.label, it.unit));
    gpu.filter(move |_| of_gpu).chain(host.filter(move |_| !of_gpu))
}

const fn figure<Of>(
    name: &'static str,
    label: &'static str,
    unit: Unit,
    read: fn(&Of) -> Option<f64>,
) -> Figure<Of> {
    Figure { name, label, unit, read }
}

fn load(host: &Host) -> Option<&HostLoad> {
    host.load.as_ref()
}

/// Over all interfaces.
fn traffic(host: &Host, rate: fn(&NetworkRate) -> Option<u64>) -> Option<f64> {
    let rates = load(host)?.networks.iter().filter_map(rate);
    rates.map(|rate| rate as f64).reduce(|sum, rate| sum + rate)
}

/// As `df` counts it: what is reserved for root is not room.
fn fullest_disk(host: &Host) -> Option<f64> {
    let percents = host.disks.iter().filter_map(|disk| {
        let (used, available) = (disk.used_bytes? as f64, disk.available_bytes? as f64);
        (used + available > 0.0).then(|| 100.0 * used / (used + available))
    });
    percents.reduce(f64::max)
}
