//! How much of the GPUs' processes a login can see.

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_proto::{GpuReading, ProcessId};

use super::jobs::{Process, Table};
use crate::{
    host::Mount,
    machine::{GpuUse, Machine},
};

/// The link that names a process's own pid namespace.
pub const PID_NAMESPACE: &str = "/proc/self/ns/pid";
/// The kernel gives the machine's own namespace this fixed number.
const OUTERMOST: &str = "pid:[4026531836]";
/// From this version on, NVIDIA's driver lists only the processes in the caller's pid namespace.
const FIRST_HIDING_DRIVER: (u32, u32) = (535, 113);
/// How often to look for whom the driver's pids stand for, while they stay the same.
const DEDUCE_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Visibility {
    hidepid: bool,
    is_contained: bool,
    /// In a container, a driver may give the machine's pids, which name other processes here.
    /// This holds each pid that it gives, and whether the process here does use a GPU.
    checked: Option<BTreeMap<u32, bool>>,
    /// The listed pids that only draw.
    drawing: Vec<u32>,
    /// The other pids that name no GPU process here,
    strangers: Vec<u32>,
    /// and a process here of the one job that they can only be.
    stand_in: Option<ProcessId>,
    next_deduction: Duration,
}

impl Visibility {
    /// From the text of [`MOUNTS`](crate::host::MOUNTS), the target of [`PID_NAMESPACE`], and
    /// whether one of the [`GPU_DEVICES`](crate::machine::GPU_DEVICES) exists to check pids by.
    pub fn new(mounts: &str, pid_namespace: &str, has_gpu_device: bool) -> Self {
        let proc = Mount::visible(mounts).into_iter().find(|mount| mount.point == "/proc");
        let is_contained = pid_namespace.starts_with("pid:") && pid_namespace != OUTERMOST;
        Self {
            hidepid: proc.is_some_and(|proc| proc.options.contains("hidepid=")),
            is_contained,
            checked: (is_contained && has_gpu_device).then(BTreeMap::new),
            ..Self::default()
        }
    }

    /// Marks the GPUs whose lists may lack processes, and checks each listed pid once.
    pub(super) async fn check<M: Machine>(
        &mut self,
        machine: &mut M,
        gpus: &mut [GpuReading],
    ) -> Result<(), M::Error> {
        for gpu in gpus.iter_mut().filter(|gpu| self.is_contained && gpu.vendor() == "nvidia") {
            gpu.may_hide_processes =
                gpu.driver_version().is_none_or(|it| it >= FIRST_HIDING_DRIVER);
        }
        let Some(checked) = &mut self.checked else { return Ok(()) };
        let before = std::mem::take(checked);
        let mut new = Vec::new();
        let listed = || gpus.iter().flat_map(|gpu| &gpu.processes);
        self.drawing = listed().filter(|it| !it.computes()).map(|it| it.pid).collect();
        for pid in listed().map(|it| it.pid) {
            let known = before.get(&pid).copied();
            if checked.insert(pid, known.unwrap_or(false)).is_none() && known.is_none() {
                new.push(pid);
            }
        }
        for pid in machine.gpu_users(GpuUse::Any, &new).await? {
            checked.insert(pid, true);
        }
        Ok(())
    }

    /// Every process here with a context is on the driver's list. So if there are just as many of
    /// those as there are strangers, and they make one job, then the strangers are that job.
    pub(super) async fn deduce<M: Machine>(
        &mut self,
        machine: &mut M,
        table: &Table,
        now: Duration,
    ) -> Result<(), M::Error> {
        let Some(checked) = &self.checked else { return Ok(()) };
        let strangers = checked.iter().filter(|it| !it.1 && !self.drawing.contains(it.0));
        let strangers = Vec::from_iter(strangers.map(|it| *it.0));
        let is_alive = |id: &ProcessId| table.0.get(&id.pid).is_some_and(|it| it.stat.id == *id);
        self.stand_in.take_if(|id| strangers != self.strangers || !is_alive(id));
        let is_due = strangers != self.strangers || now >= self.next_deduction;
        self.strangers = strangers;
        if !is_due || self.stand_in.is_some() || self.strangers.is_empty() {
            return Ok(());
        }
        self.next_deduction = now + DEDUCE_EVERY;
        let known = table.0.iter().filter(|(_, process)| process.identity.is_some());
        let users =
            machine.gpu_users(GpuUse::Context, &Vec::from_iter(known.map(|it| *it.0))).await?;
        // A launcher may map AMD's device just to count the GPUs, and a data loader may inherit it.
        let computes = |process: &&Process| {
            let parent =
                table.0.get(&process.stat.parent).filter(|it| users.contains(&it.stat.id.pid));
            process.command().is_some_and(|command| !command.is_launcher())
                && parent.is_none_or(|parent| parent.command() != process.command())
                && checked.get(&process.stat.id.pid) != Some(&true)
        };
        let ours = Vec::from_iter(users.iter().filter_map(|pid| table.0.get(pid)).filter(computes));
        let job = |process: &Process| table.leader(process.stat.id.pid).map(|it| it.stat.id);
        if ours.len() == self.strangers.len() && ours.iter().all(|it| job(it) == job(ours[0])) {
            self.stand_in = Some(ours[0].stat.id);
        }
        Ok(())
    }

    /// The process here that a listed pid stands for.
    pub(super) fn local(&self, pid: u32) -> Option<u32> {
        let is_same = self.checked.as_ref().is_none_or(|checked| checked.get(&pid) == Some(&true));
        let stand_in = self.stand_in.filter(|_| self.strangers.contains(&pid));
        if is_same { Some(pid) } else { stand_in.map(|id| id.pid) }
    }

    pub(super) fn why_unseen(&self) -> &'static str {
        if self.checked.is_some() {
            "this login is in a container, and cannot tell which process, if any of its own, the driver's pid is"
        } else if self.hidepid {
            "/proc hides other accounts' processes (hidepid)"
        } else {
            "the process has just ended, or is in another container"
        }
    }
}
