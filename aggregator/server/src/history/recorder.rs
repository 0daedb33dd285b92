//! Turns the fleet's changes into entries of a journal.

use std::collections::{BTreeMap, HashMap, HashSet};

use gpuwatch_proto::{
    EventKind, Gpu, GpuProcess, GpuReading, GpuState, Host, ProblemKind, Run,
    watch_fleet_response::Change,
};

use super::{
    Covered, Spell,
    bucket::{Bucket, Millis, millis},
    figures::{OF_GPU, OF_HOST, cells},
    journal::{Held, Journal, News, Page, Present, gpu_id, shortened},
    story::Story,
    usage,
};

/// A reading that is this much later than two intervals comes after a gap.
const GRACE: Millis = 2000;
/// The most that the first reading after a gap stands for.
const FIRST_READING: Millis = 1000;

#[derive(Default)]
pub struct Recorder {
    journal: Journal,
    /// The [`essence`] of each, as it was last seen.
    hosts: HashMap<String, Host>,
    /// For a host that has had late readings since its last live one: where they end.
    late_until: HashMap<String, Millis>,
    runs: HashMap<String, Story>,
}

impl Recorder {
    pub fn observe(&mut self, change: &Change, now: f64) {
        match change {
            Change::Snapshot(snapshot) => {
                let hosts: HashSet<_> = snapshot.hosts.iter().map(|host| &host.name).collect();
                let runs: HashSet<_> = snapshot.runs.iter().map(|run| &run.id).collect();
                self.hosts.retain(|name, _| hosts.contains(name));
                self.late_until.retain(|name, _| hosts.contains(name));
                self.runs.retain(|id, _| runs.contains(id));
                snapshot.hosts.iter().for_each(|host| self.host(host, now));
                snapshot.runs.iter().for_each(|run| self.run(run, now));
            }
            Change::Host(host) => self.host(host, now),
            Change::Run(run) => self.run(run, now),
            Change::HostRemoved(name) => {
                self.hosts.remove(name);
                self.late_until.remove(name);
            }
            Change::RunRemoved(id) => drop(self.runs.remove(id)),
            Change::Summary(_) => {}
        }
    }

    /// Takes a host's readings that never passed through the fleet, each as the host was then and
    /// oldest first. They count only where neither the journal nor the `covered` time has any, as
    /// an agent sends some twice, and another account may have read the host meanwhile.
    pub fn add_late(&mut self, name: &str, readings: Vec<Host>, mut covered: Covered) {
        self.journal.cover(name, &mut covered);
        let mut before = Host::default();
        for host in readings {
            let time = millis(host.read_time());
            let (previous, until) = covered.gap_before(time);
            let since = stands_since(previous, true, time, millis(host.interval()));
            if since >= until {
                continue;
            }
            covered.add(since, until);
            take_reading(self.journal.page(name), &before, &host, (since, until));
            before = host;
            if let Some(live) = self.hosts.get_mut(name) {
                // The next live reading must say again which GPUs are broken.
                live.gpus.iter_mut().for_each(|gpu| gpu.set_state(GpuState::Unknown));
                let latest = self.late_until.entry(name.into()).or_default();
                *latest = until.max(*latest);
            }
        }
    }

    /// One host's part of the journal.
    pub fn take_page(&mut self, host: &str) -> Journal {
        Journal { pages: self.journal.pages.remove_entry(host).into_iter().collect() }
    }

    pub fn take_journal(&mut self) -> Journal {
        std::mem::take(&mut self.journal)
    }

    pub fn watched_hosts(&self) -> Vec<String> {
        self.hosts.keys().cloned().collect()
    }

    fn host(&mut self, host: &Host, now: f64) {
        let before = self
            .hosts
            .insert(host.name.clone(), essence(host))
            .unwrap_or_else(|| Host { connecting: true, ..Host::default() });
        let page = self.journal.page(&host.name);
        if let Some(online) = contact(host).filter(|online| contact(&before) != Some(*online)) {
            let lost_because = (!online).then(|| shortened(host.error()));
            page.add_news(now, News::Contact { lost_because });
        }
        if let Some(id) = host.boot_id.as_ref().filter(|_| host.boot_id != before.boot_id) {
            page.add_news(now, News::Boot(shortened(id)));
        }
        if let Some(time) = host.read_time.filter(|_| host.read_time != before.read_time)
            && host.online
        {
            let (live, late) = (before.read_time.map(millis), self.late_until.remove(&host.name));
            let (was_read, until) = (before.online || late > live, millis(time));
            let since = stands_since(live.max(late), was_read, until, millis(host.interval()));
            take_reading(page, &before, host, (since, until));
            let present =
                |gpu: &Gpu| Some((page.gpu(gpu.reading.as_ref()?)?, Spell::of(gpu, time)));
            let gpus = host.gpus.iter().filter_map(present).collect();
            page.present = Some(Present {
                labels: host.labels.clone(),
                is_twin: host.same_as.is_some(),
                gpus,
            });
        }
        note_strain(page, &before, host, now);
    }

    fn run(&mut self, run: &Run, now: f64) {
        for (time, kind, detail) in self.runs.entry(run.id.clone()).or_default().news(run, now) {
            let news =
                News::Run { id: run.id.clone(), kind, detail: detail.as_deref().map(shortened) };
            self.journal.page(&run.host).add_news(time, news);
        }
    }
}

/// As much of a host as its next state is compared with.
fn essence(host: &Host) -> Host {
    let reading = |it: &GpuReading| GpuReading {
        index: it.index,
        uuid: it.uuid.clone(),
        bus_id: it.bus_id.clone(),
        xids: it.xids.clone(),
        ..GpuReading::default()
    };
    let gpu = |it: &Gpu| Gpu {
        state: it.state,
        reading: it.reading.as_ref().map(reading),
        ..Gpu::default()
    };
    let &Host { online, connecting, idle, read_time, .. } = host;
    let (boot_id, problems) = (host.boot_id.clone(), host.problems.clone());
    let gpus = host.gpus.iter().map(gpu).collect();
    Host { online, connecting, idle, read_time, boot_id, problems, gpus, ..Host::default() }
}

/// `None` while nobody can say.
fn contact(host: &Host) -> Option<bool> {
    (host.online || !host.connecting && !host.idle).then_some(host.online)
}

/// A reading stands for the time since the previous one, unless there was a gap between them.
fn stands_since(
    previous: Option<Millis>,
    was_read: bool,
    time: Millis,
    interval: Millis,
) -> Millis {
    match previous.filter(|previous| *previous < time) {
        Some(previous) if was_read && time - previous <= 2 * interval + GRACE => previous,
        previous => (time - interval.clamp(1, FIRST_READING)).max(previous.unwrap_or(0)),
    }
}

fn take_reading(page: &mut Page, before: &Host, host: &Host, (since, time): (Millis, Millis)) {
    let mut figures = Vec::from_iter(cells(&OF_HOST, (None, host), time - since));
    let mut seen = Vec::new();
    for gpu in &host.gpus {
        let Some(reading) = &gpu.reading else { continue };
        let Some(place) = page.gpu(reading).filter(|place| !seen.contains(place)) else { continue };
        seen.push(place);
        figures.extend(cells(&OF_GPU, (Some(place as u32), reading), time - since));
        let id = gpu_id(reading);
        let earlier = before.gpus.iter().find(|it| it.reading.as_ref().and_then(gpu_id) == id);
        note_health(page, place, (earlier, gpu), host.read_time());
        for held in holdings(place, reading, since, time) {
            page.add_holding(held);
        }
        // A machine with two names is in the books under the first.
        for (hour, holder, tally) in
            usage::entries(gpu, since, time).into_iter().filter(|_| host.same_as.is_none())
        {
            page.add_usage((hour, place, holder), tally);
        }
    }
    page.add_reading(time, &Bucket { since, cells: figures });
}

fn note_health(page: &mut Page, place: usize, (before, gpu): (Option<&Gpu>, &Gpu), now: f64) {
    let Some(reading) = &gpu.reading else { return };
    let known = before.and_then(|it| it.reading.as_ref()).map_or(&[][..], |it| &it.xids);
    for xid in reading.xids.iter().filter(|xid| !known.contains(xid)) {
        let meaning = xid.meaning.as_ref().map(|meaning| format!(": {meaning}"));
        let detail = shortened(&format!("Xid {}{}", xid.code, meaning.unwrap_or_default()));
        let time = xid.time.filter(|time| (0.0..now).contains(time)).unwrap_or(now);
        page.add_news(time, News::Trouble { kind: EventKind::Xid, gpu: Some(place), detail });
    }
    let is_broken =
        |gpu: &Gpu| (gpu.state() != GpuState::Unknown).then(|| gpu.state() == GpuState::Broken);
    if is_broken(gpu).is_some() && is_broken(gpu) != before.and_then(is_broken) {
        let fault = reading.fault.as_deref().map(shortened);
        page.add_news(now, News::Health { gpu: place, fault });
    }
}

fn note_strain(page: &mut Page, before: &Host, host: &Host, now: f64) {
    for problem in host.problems.iter().filter(|problem| !before.problems.contains(problem)) {
        let kind = match problem.kind() {
            ProblemKind::GpuThrottled => EventKind::ThermalThrottling,
            ProblemKind::DiskFilling => EventKind::DiskFilling,
            _ => continue,
        };
        let mut readings = host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref());
        let gpu = problem.gpu.and_then(|index| readings.find(|it| it.index == Some(index)));
        let gpu = gpu.and_then(|reading| page.gpu(reading));
        page.add_news(now, News::Trouble { kind, gpu, detail: shortened(&problem.detail) });
    }
}

/// One for each user.
fn holdings(gpu: usize, reading: &GpuReading, since: Millis, until: Millis) -> Vec<Held> {
    let mut by_user = BTreeMap::<Option<&str>, Vec<&GpuProcess>>::new();
    for process in reading.job_processes() {
        by_user.entry(process.user.as_deref()).or_default().push(process);
    }
    let held = |(user, processes): (Option<&str>, Vec<&GpuProcess>)| Held {
        gpu,
        user: user.map(shortened),
        since,
        until,
        peak_memory_bytes: processes
            .iter()
            .filter_map(|process| process.memory_bytes)
            .reduce(u64::saturating_add),
        command: processes.iter().find_map(|process| process.command.as_deref()).map(shortened),
    };
    by_user.into_iter().map(held).collect()
}
