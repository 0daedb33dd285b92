//! Processor, memory and network.

use std::time::Duration;

use gpuwatch_proto::{HostLoad, NetworkRate};

use super::{Files, container::Container, field, interfaces::Interfaces};

const LOAD_FILES: [&str; 5] =
    ["/proc/stat", "/proc/meminfo", "/proc/loadavg", "/proc/net/dev", "/proc/uptime"];

/// How long before the first reading to prime a [`LoadMeter`].
pub const PRIMING: Duration = Duration::from_millis(100);

const MAX_INTERFACES: usize = 32;
/// `USER_HZ`, which is 100 on every architecture that has GPUs.
pub const TICKS_PER_SECOND: f64 = 100.0;
/// The time of boot wavers a little, and start times should not. More means that the clock was set.
const CLOCK_STEP_SECONDS: f64 = 10.0;

/// Turns a process's start in ticks into times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Boot {
    /// Seconds since 1970.
    pub time: Option<f64>,
    pub uptime: Option<f64>,
}

impl Boot {
    pub fn start_time(self, start_ticks: u64) -> Option<f64> {
        Some(self.time? + start_ticks as f64 / TICKS_PER_SECOND)
    }

    pub fn age(self, start_ticks: u64) -> Option<f64> {
        Some(self.uptime? - start_ticks as f64 / TICKS_PER_SECOND)
    }
}

/// Rates are differences, so the first reading has none: prime the meter a moment before.
pub struct LoadMeter {
    pub interfaces: Interfaces,
    container: Container,
    cpu: Option<CpuTicks>,
    traffic: Vec<Traffic>,
    boot: Boot,
}

#[derive(Clone, Copy)]
struct CpuTicks {
    busy: u64,
    idle: u64,
}

struct Traffic {
    interface: String,
    received: u64,
    sent: u64,
}

impl LoadMeter {
    /// `cgroups` is the text of [`OWN_CGROUPS`](super::OWN_CGROUPS).
    pub fn new(cgroups: &str) -> Self {
        let container = Container::new(cgroups);
        Self {
            interfaces: Interfaces::default(),
            container,
            cpu: None,
            traffic: Vec::new(),
            boot: Boot::default(),
        }
    }

    /// The files that the next reading takes.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        LOAD_FILES.map(String::from).into_iter().chain(self.container.paths())
    }

    /// `now` is by the host's clock.
    pub fn read(&mut self, files: Files<'_>, now: f64) -> HostLoad {
        let texts = LOAD_FILES.map(files);
        let [stat, meminfo, loadavg, net_dev, uptime] = &texts;
        let mut load = memory(meminfo);

        let cpu = cpu_ticks(stat);
        load.cpu_percent = self.cpu.zip(cpu).and_then(|(before, now)| cpu_percent(before, now));
        let cores = stat.lines().filter(|line| line.starts_with("cpu")).count();
        load.cpu_count =
            u32::try_from(cores).ok().filter(|count| *count > 1).map(|count| count - 1);

        let mut averages = loadavg.split_whitespace().map(finite);
        [load.load1, load.load5, load.load15] = [(); 3].map(|()| averages.next().flatten());

        let uptime = uptime.split_whitespace().next().and_then(finite);
        let seconds = uptime.zip(self.boot.uptime).map(|(now, before)| now - before);
        let mut traffic: Vec<Traffic> = net_dev.lines().filter_map(traffic).collect();
        let counted = self.interfaces.counted(traffic.iter().map(|it| &*it.interface), now);
        let mut counted = counted.into_iter();
        traffic.retain(|_| counted.next().unwrap_or_default());
        traffic.truncate(MAX_INTERFACES);
        load.networks = traffic.iter().map(|now| self.rate(now, seconds)).collect();
        self.container.limit(&mut load, files, seconds);

        let unreadable = LOAD_FILES.iter().zip(&texts).filter(|(_, text)| text.is_empty());
        load.load_errors = unreadable.map(|(path, _)| format!("{path} cannot be read")).collect();

        let booted = field(stat, "btime ").map(|it| it as f64).or_else(|| Some(now - uptime?));
        let still_holds =
            |known: &f64| booted.is_none_or(|it| (it - known).abs() < CLOCK_STEP_SECONDS);
        self.boot = Boot { time: self.boot.time.filter(still_holds).or(booted), uptime };
        (self.cpu, self.traffic) = (cpu, traffic);
        load
    }

    /// As of the last reading.
    pub fn boot(&self) -> Boot {
        self.boot
    }

    fn rate(&self, now: &Traffic, seconds: Option<f64>) -> NetworkRate {
        let before = self.traffic.iter().find(|before| before.interface == now.interface);
        let per_second = |counter: fn(&Traffic) -> u64| {
            let bytes = counter(now).checked_sub(counter(before?))?;
            Some((bytes as f64 / seconds.filter(|seconds| *seconds > 0.0)?).round() as u64)
        };
        NetworkRate {
            interface: now.interface.clone(),
            received_bytes_per_second: per_second(|traffic| traffic.received),
            sent_bytes_per_second: per_second(|traffic| traffic.sent),
        }
    }
}

fn cpu_ticks(stat: &str) -> Option<CpuTicks> {
    let line = stat.lines().find_map(|line| line.strip_prefix("cpu "))?;
    let mut ticks = CpuTicks { busy: 0, idle: 0 };
    // The guest columns, from the ninth on, are already part of the user ones.
    for (column, count) in line.split_whitespace().take(8).enumerate() {
        let is_idle_or_iowait = column == 3 || column == 4;
        let sum = if is_idle_or_iowait { &mut ticks.idle } else { &mut ticks.busy };
        *sum = sum.checked_add(count.parse().ok()?)?;
    }
    Some(ticks)
}

fn cpu_percent(before: CpuTicks, now: CpuTicks) -> Option<f64> {
    let busy = now.busy.checked_sub(before.busy)? as f64;
    // The kernel's iowait count can step back.
    let all = busy + now.idle.saturating_sub(before.idle) as f64;
    (all > 0.0).then(|| (1000.0 * busy / all).round() / 10.0)
}

fn memory(meminfo: &str) -> HostLoad {
    let bytes = |name| field(meminfo, name)?.checked_mul(1024);
    let used = |total, spare| bytes(total)?.checked_sub(bytes(spare)?);
    HostLoad {
        memory_used_bytes: used("MemTotal:", "MemAvailable:"),
        memory_total_bytes: bytes("MemTotal:"),
        swap_used_bytes: used("SwapTotal:", "SwapFree:"),
        swap_total_bytes: bytes("SwapTotal:"),
        ..HostLoad::default()
    }
}

fn traffic(line: &str) -> Option<Traffic> {
    let (interface, counters) = line.trim_start().rsplit_once(':')?;
    if interface == "lo" {
        return None;
    }
    let mut counters = counters.split_whitespace();
    let (received, sent) = (counters.next()?.parse().ok()?, counters.nth(7)?.parse().ok()?);
    (received > 0 || sent > 0).then(|| Traffic { interface: interface.into(), received, sent })
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}
