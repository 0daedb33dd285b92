//! The incidents of hosts, and of their GPUs and disks.

use std::collections::BTreeMap;

use gpuwatch_proto::{
    Alert, AlertKind, Disk, Figure, Gpu, GpuReading, GpuState, Host, Problem, ProblemKind, Xid,
    XidCause,
};

use super::{Detector, Observed, draft, shortened};
use crate::{
    alerts::incidents::{Key, MISHAP_SECONDS, Subject},
    units,
};

/// An Xid can repeat many times a second, and each change to its alert is saved.
const REPEAT_SECONDS: f64 = 60.0;

impl Detector {
    pub(super) fn judge_host(&mut self, host: &Host, now: f64) {
        let subject = Subject::Host(host.name.clone());
        let known = self.incidents.active_keys(&subject).chain(self.holds.keys(&subject));
        let mut signs: BTreeMap<Key, Observed> = known
            .map(|key| {
                (key.clone(), resolution(key, host).map_or(Observed::Unknown, Observed::Absent))
            })
            .collect();
        let held = host.gpus.iter().filter_map(|gpu| of_held(gpu, host));
        for alert in host.problems.iter().filter_map(|it| of_problem(it, host, now)).chain(held) {
            signs.insert(Key::of(&alert), Observed::Present(Box::new(alert)));
        }
        for (key, sign) in signs {
            let is_moot = match key.kind {
                AlertKind::HostGone => {
                    !self.reached.contains(&host.name) && self.incidents.active(&key).is_none()
                }
                AlertKind::DiskFilling => {
                    self.incidents.active(&key.with(AlertKind::DiskFull)).is_some()
                }
                _ => false,
            };
            self.weigh(key, if is_moot { Observed::Unknown } else { sign }, now);
        }

        // An Xid that breaks its GPU is told as that.
        let working = host.gpus.iter().filter(|gpu| gpu.state() != GpuState::Broken);
        for reading in working.filter_map(|gpu| gpu.reading.as_ref()) {
            for xid in reading.xids.iter().filter(|xid| is_serious(xid)) {
                self.take_xid(of_xid(xid, reading, host, now), xid.time.is_some(), now);
            }
        }
    }

    fn take_xid(&mut self, alert: Alert, has_time: bool, now: f64) {
        let key = Key::of(&alert);
        let gap = self.incidents.latest(&key).map(|last| alert.start_time - last.start_time);
        if gap.is_some_and(|gap| !has_time || gap < REPEAT_SECONDS) {
            return;
        }
        if self.incidents.active(&key).is_some() {
            self.incidents.rewrite(&key, alert, now);
        } else if now - alert.start_time < MISHAP_SECONDS {
            self.incidents.raise(alert, now);
        }
    }
}

/// Most codes that have no known meaning are a job's own doing.
fn is_serious(xid: &Xid) -> bool {
    xid.cause() != XidCause::Application && xid.meaning.is_some()
}

fn of_xid(xid: &Xid, gpu: &GpuReading, host: &Host, now: f64) -> Alert {
    let title = format!("{} has raised Xid {}", gpu_name(gpu.index, host), xid.code);
    Alert {
        detail: xid.meaning.as_deref().map(shortened),
        gpu: gpu.index,
        xid: Some(xid.code),
        ..on(host, draft(AlertKind::Xid, title, xid.time.map_or(now, |time| time.min(now))))
    }
}

fn of_held(gpu: &Gpu, host: &Host) -> Option<Alert> {
    let reading = gpu.reading.as_ref().filter(|_| gpu.state() == GpuState::Held)?;
    let (since, title) =
        (gpu.idle_since?, format!("{} is held with no work", gpu_name(reading.index, host)));
    let largest = reading.job_processes().max_by_key(|process| process.memory_bytes);
    let user = largest.and_then(|process| process.user.as_deref()).map(shortened);
    let memory = reading
        .memory_used_bytes
        .map(|bytes| format!(" {:.1} GiB of", bytes as f64 / units::GIBIBYTE));
    let detail = format!(
        "{} has{} it, and it has been idle for {}",
        user.as_deref().unwrap_or("an unknown user"),
        memory.unwrap_or_default(),
        units::duration(host.read_time() - since)
    );
    let alert = on(host, draft(AlertKind::GpuHeld, title, since));
    Some(Alert { detail: Some(detail), gpu: reading.index, user, ..alert })
}

fn of_problem(problem: &Problem, host: &Host, now: f64) -> Option<Alert> {
    let (name, detail) = (&host.name, shortened(&problem.detail));
    let about = |kind, title| Alert { gpu: problem.gpu, ..on(host, draft(kind, title, now)) };
    let told = |kind, title| Alert { detail: Some(detail.clone()), ..about(kind, title) };
    let of_disk = |kind, what: &str| Alert {
        detail: disk(&detail, host).and_then(|disk| room(disk, now)),
        mount: Some(detail.clone()),
        ..about(kind, format!("{detail} on {name} {what}"))
    };
    let its_gpu = || gpu_name(problem.gpu, host);
    Some(match problem.kind() {
        ProblemKind::HostOffline => told(AlertKind::HostGone, format!("{name} is out of contact")),
        ProblemKind::GpuBroken => {
            let xids = gpu(problem.gpu, host).into_iter().flat_map(|(_, reading)| &reading.xids);
            let xid = xids.filter(|xid| is_serious(xid)).map(|xid| xid.code).next_back();
            Alert { xid, ..told(AlertKind::GpuBroken, format!("{} is broken", its_gpu())) }
        }
        ProblemKind::GpuThrottled => {
            told(AlertKind::ThermalThrottling, format!("{} is slowed by heat", its_gpu()))
        }
        ProblemKind::DiskFull => of_disk(AlertKind::DiskFull, "is almost full"),
        ProblemKind::DiskFilling => of_disk(AlertKind::DiskFilling, "is filling up"),
        _ => return None,
    })
}

/// How a trouble that the host does not have has ended. `None` if that cannot be told.
fn resolution(key: &Key, host: &Host) -> Option<String> {
    if !host.online {
        return None;
    }
    let (name, its_gpu) = (&host.name, gpu_name(key.gpu, host));
    if let Some(mount) = &key.mount {
        let what = match disk(mount, host) {
            Some(disk) if disk.available_bytes.is_none() => return None,
            Some(_) if key.kind == AlertKind::DiskFull => "has room again",
            Some(_) => "is no longer filling up",
            None if host.disks.is_empty() => return None,
            None => "is no longer mounted",
        };
        return Some(format!("{mount} on {name} {what}"));
    }
    let what = match (key.kind, gpu(key.gpu, host)) {
        (AlertKind::HostGone, _) => return Some(format!("{name} is back")),
        (AlertKind::Xid, _) => return None,
        (_, None) if host.error.is_some() || host.gpus_pending => return None,
        (_, None) => "is no longer listed",
        (_, Some((gpu, _))) if gpu.state() == GpuState::Unknown => return None,
        // After a long gap, its idle time is being counted again.
        (AlertKind::GpuHeld, Some((gpu, _)))
            if gpu.state() == GpuState::Busy && gpu.idle_since.is_some() =>
        {
            return None;
        }
        (AlertKind::GpuHeld, _) => "is no longer held",
        (AlertKind::GpuBroken, _) => "no longer shows a fault",
        (_, Some((_, reading))) if may_be_hot(reading) => return None,
        _ => "is no longer slowed by heat",
    };
    Some(format!("{its_gpu} {what}"))
}

/// After a restart, the fleet takes a while to call it throttled again.
fn may_be_hot(gpu: &GpuReading) -> bool {
    gpu.throttle_reasons.iter().any(|reason| reason.contains("thermal"))
        || gpu.gap(Figure::ThrottleReasons).is_some_and(|gap| gap.error.is_some())
}

fn room(disk: &Disk, now: f64) -> Option<String> {
    let left = format!("{:.1} GiB left", disk.available_bytes? as f64 / units::GIBIBYTE);
    let forecast = disk.full_time.filter(|time| *time > now).map(|time| {
        format!(", which at the present rate will last {}", units::duration(time - now))
    });
    Some(left + &forecast.unwrap_or_default())
}

fn on(host: &Host, alert: Alert) -> Alert {
    Alert { host: Some(host.name.clone()), labels: host.labels.clone(), ..alert }
}

fn gpu_name(index: Option<u32>, Host { name, .. }: &Host) -> String {
    index.map_or(format!("a GPU of {name}"), |index| format!("GPU {index} of {name}"))
}

fn gpu(index: Option<u32>, host: &Host) -> Option<(&Gpu, &GpuReading)> {
    let mut gpus = host.gpus.iter().filter_map(|gpu| Some((gpu, gpu.reading.as_ref()?)));
    gpus.find(|(_, reading)| reading.index == index)
}

fn disk<'a>(mount: &str, host: &'a Host) -> Option<&'a Disk> {
    host.disks.iter().find(|disk| shortened(&disk.mount) == mount)
}
