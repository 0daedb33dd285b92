//! What else happened on a run's host: by the record and, for what is not yet saved, by the live view.

use std::{collections::HashSet, ops::Range};

use gpuwatch_proto::{Disk, EventKind, Finding, FindingKind, ProblemKind, Run};

use super::{
    circumstances::Circumstances,
    context::{self, HostContext},
    neighbours,
};
use crate::units;

/// For so long after a run's end, how its host is now says how it was then.
const FRESH_SECONDS: f64 = 60.0;
/// Memory that ran short earlier than this, the run got over.
const LAST_MOMENTS_SECONDS: f64 = 30.0;
/// Memory can go faster than it is read, so the last reading need not show all of it gone.
const SHORT_OF_MEMORY: f64 = 0.93;
const FULL_DISK_PERCENT: f64 = 99.5;

pub fn of(run: &Run, context: &HostContext, unseen_since: Option<f64>, now: f64) -> Vec<Finding> {
    let is_fresh = run.end_time.is_none_or(|end| now - end <= FRESH_SECONDS);
    let circumstances = Circumstances {
        run,
        context,
        window: context::window(run, unseen_since, now),
        last_alive: unseen_since.or(run.end_time).unwrap_or(now),
        live: context.live.as_ref().filter(|_| is_fresh),
        now,
    };
    let mut findings = circumstances.recorded();
    findings.sort_by(|a, b| a.time.total_cmp(&b.time));
    findings.extend(circumstances.xids().into_iter().chain(circumstances.present()));
    findings.extend(
        [circumstances.reboot(), circumstances.memory(), circumstances.disk()]
            .into_iter()
            .flatten(),
    );
    // The record and the live view tell of the same things, and the record knows since when.
    let mut told = HashSet::new();
    findings.retain(|it| {
        let differs = [FindingKind::Xid, FindingKind::DiskFilling].contains(&it.kind());
        told.insert((it.kind, it.gpu, differs.then(|| it.detail.clone())))
    });
    findings.extend(neighbours::of(&circumstances));
    findings
}

impl Circumstances<'_> {
    /// Puts the driver's or the link's own `words` in a sentence. `None` for another job's GPU.
    fn quote(
        &self,
        kind: FindingKind,
        time: f64,
        gpu: Option<u32>,
        words: &str,
    ) -> Option<Finding> {
        let its = gpu.filter(|gpu| self.context.gpus.contains(gpu));
        let detail = match kind {
            FindingKind::Xid => format!("GPU {} raised \"{words}\"", its?),
            FindingKind::GpuBroken => format!("GPU {} was broken: \"{words}\"", its?),
            FindingKind::Throttling => format!("GPU {} was slowed by heat: \"{words}\"", its?),
            FindingKind::DiskFilling => format!("The disk at {words} was hours from full"),
            FindingKind::ContactLost => format!("Contact was lost: \"{words}\""),
            FindingKind::Reboot => "The host was found to have rebooted".into(),
            _ => return None,
        };
        Some(self.finding(kind, time, gpu, detail))
    }

    fn recorded(&self) -> Vec<Finding> {
        let events = self.context.events.iter().filter(|it| self.window.contains(&it.time));
        let findings = events.filter_map(|event| {
            let kind = match event.kind() {
                EventKind::Xid => FindingKind::Xid,
                EventKind::GpuBroken => FindingKind::GpuBroken,
                EventKind::ThermalThrottling => FindingKind::Throttling,
                EventKind::DiskFilling => FindingKind::DiskFilling,
                EventKind::HostGone if event.time <= self.run.end_time.unwrap_or(self.now) => {
                    FindingKind::ContactLost
                }
                EventKind::Reboot
                    if self.run.end_time.is_some() && !self.context.is_of_this_boot() =>
                {
                    FindingKind::Reboot
                }
                _ => return None,
            };
            self.quote(kind, event.time, event.gpu.as_ref().and_then(|it| it.index), event.detail())
        });
        findings.collect()
    }

    /// These have times of their own, so the live view's are good however long ago the run ended.
    fn xids(&self) -> Vec<Finding> {
        let gpus = self.context.live.iter().flat_map(|host| &host.gpus);
        let xids = gpus.filter_map(|gpu| gpu.reading.as_ref()).flat_map(|gpu| {
            gpu.xids.iter().filter_map(|xid| {
                let time = xid.time.filter(|time| self.window.contains(time))?;
                let meaning = xid.meaning.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                self.quote(FindingKind::Xid, time, gpu.index, &format!("Xid {}{meaning}", xid.code))
            })
        });
        xids.collect()
    }

    fn present(&self) -> Vec<Finding> {
        let Some(host) = self.live else { return Vec::new() };
        let read_time = host.read_time.unwrap_or(self.now);
        let findings = host.problems.iter().filter_map(|problem| {
            let kind = match problem.kind() {
                ProblemKind::GpuBroken => FindingKind::GpuBroken,
                ProblemKind::GpuThrottled => FindingKind::Throttling,
                ProblemKind::DiskFilling => FindingKind::DiskFilling,
                ProblemKind::HostOffline | ProblemKind::LoginOffline
                    if self.run.end_time.is_none() =>
                {
                    FindingKind::ContactLost
                }
                _ => return None,
            };
            self.quote(kind, read_time, problem.gpu, &problem.detail)
        });
        findings.collect()
    }

    /// With no server running, nothing records one.
    fn reboot(&self) -> Option<Finding> {
        let (then, now) = (self.context.boot_id.as_ref()?, self.live?.boot_id.as_ref()?);
        let end = self.run.end_time.filter(|_| then != now)?;
        self.quote(FindingKind::Reboot, end, None, "")
    }

    fn last_moments(&self) -> Range<f64> {
        (self.last_alive - LAST_MOMENTS_SECONDS).max(self.window.start)..self.last_alive
    }

    fn memory(&self) -> Option<Finding> {
        let total = self.context.live.as_ref()?.load.as_ref()?.memory_total_bytes?;
        let live = self.live.filter(|_| self.run.end_time.is_none());
        let live =
            live.and_then(|it| Some((it.load.as_ref()?.memory_used_bytes? as f64, self.now)));
        let (used, time) = live.or(self.context.peak("memory_used_bytes", &self.last_moments()))?;
        let figures = units::memory(Some(used as u64), Some(total))?;
        let detail = format!("The host's memory was nearly full: {figures}");
        (used >= SHORT_OF_MEMORY * total as f64)
            .then(|| self.finding(FindingKind::HostMemory, time, None, detail))
    }

    /// Only the live view knows which.
    fn disk(&self) -> Option<Finding> {
        let disks = self.live.iter().flat_map(|host| &host.disks);
        let live = disks.filter_map(|disk| {
            Some((percent_used(disk)?, self.now, format!("The disk at {}", disk.mount)))
        });
        let recorded = self.context.peak("fullest_disk_percent", &self.last_moments());
        let recorded = recorded.map(|(percent, time)| (percent, time, "A disk".into()));
        let (percent, time, disk) =
            live.chain(recorded).find(|(percent, ..)| *percent >= FULL_DISK_PERCENT)?;
        let detail = format!("{disk} was {percent:.1}% full");
        Some(self.finding(FindingKind::DiskFull, time, None, detail))
    }
}

fn percent_used(disk: &Disk) -> Option<f64> {
    let (used, available) = (disk.used_bytes? as f64, disk.available_bytes? as f64);
    Some(100.0 * used / (used + available))
}
