//! Turns the hosts' changes into entries of history.

use std::collections::{BTreeMap, HashMap};

use gpuwatch_proto::{EventKind, Gpu, GpuProcess, GpuReading, GpuState, Host, ProblemKind};

use super::{
    bucket::{Millis, millis},
    covered::Covered,
    entries::{Held, HostHistory, News, RecordedReading, open_holding},
    figures::{Counts, OF_GPU, OF_HOST},
    idle_period::IdlePeriod,
    usage,
};
use crate::registry::{GpuId, HostId, Registry, shortened};

/// A reading that is this much later than two intervals comes after a gap.
const GRACE: Millis = 2000;
/// The most that the first reading after a gap stands for.
const FIRST_READING: Millis = 1000;

#[derive(Default)]
pub struct Recorder {
    pub history: BTreeMap<HostId, HostHistory>,
    pub news: Vec<(HostId, f64, News)>,
    /// For a host that has had late readings since its last live one: where they end.
    late_until: HashMap<HostId, Millis>,
}

impl Recorder {
    /// `before` is the host as it was last given.
    pub fn take_host(
        &mut self,
        id: HostId,
        (before, host): (Option<&Host>, &Host),
        registry: &mut Registry,
        now: f64,
    ) {
        let unknown = Host { connecting: true, ..Host::default() };
        let before = before.unwrap_or(&unknown);
        if let Some(online) = contact(host).filter(|online| contact(before) != Some(*online)) {
            let lost_because = (!online).then(|| shortened(host.error()).into());
            self.news.push((id, now, News::Contact { lost_because }));
        }
        if let Some(boot_id) = host.boot_id.as_ref().filter(|_| host.boot_id != before.boot_id) {
            self.news.push((id, now, News::Boot(shortened(boot_id).into())));
        }
        if let Some(time) = host.read_time.filter(|_| host.read_time != before.read_time)
            && host.online
        {
            let (live, late) = (before.read_time.map(millis), self.late_until.remove(&id));
            let (was_read, until) = (before.online || late > live, millis(time));
            let since = stands_since(live.max(late), was_read, until, millis(host.interval()));
            // Late readings may have told of faults, so this one must say again which GPUs are broken.
            let before = if late.is_some() { &unknown } else { before };
            let gpus = self.take_reading(id, (before, host), registry, (since, until));
            let idle = gpus.iter().filter_map(|(id, gpu)| Some((*id, IdlePeriod::of(gpu, time)?)));
            self.history.entry(id).or_default().idle = Some(idle.collect());
            let present = gpus.iter().map(|(id, _)| *id).filter(|_| host.same_as.is_none());
            registry.set_present(id, &host.labels, &Vec::from_iter(present));
        }
        for problem in host.problems.iter().filter(|problem| !before.problems.contains(problem)) {
            let kind = match problem.kind() {
                ProblemKind::GpuThrottled => EventKind::ThermalThrottling,
                ProblemKind::DiskFilling => EventKind::DiskFilling,
                _ => continue,
            };
            let mut readings = host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref());
            let gpu = problem.gpu.and_then(|index| readings.find(|it| it.index == Some(index)));
            let (gpu, detail) =
                (gpu.and_then(|it| registry.gpu(id, it)), shortened(&problem.detail).into());
            self.news.push((id, now, News::Trouble { kind, gpu, detail }));
        }
    }

    /// Takes readings that were never live, each as the host was then and oldest first. They count
    /// only for time that is not `covered`, as an agent sends some twice, and another account may
    /// have read the host meanwhile. So they need no cursor.
    pub fn take_late(
        &mut self,
        id: HostId,
        readings: Vec<Host>,
        registry: &mut Registry,
        mut covered: Covered,
    ) {
        let unsaved = self.history.get(&id).into_iter().flat_map(|history| &history.readings);
        unsaved.for_each(|reading| covered.add_bucket(&reading.bucket()));
        let mut before = Host::default();
        for host in readings {
            let time = millis(host.read_time());
            let (previous, until) = covered.gap_before(time);
            let since = stands_since(previous, true, time, millis(host.interval()));
            if since < until {
                covered.add(since, until);
                self.take_reading(id, (&before, &host), registry, (since, until));
                let latest = self.late_until.entry(id).or_default();
                (*latest, before) = (until.max(*latest), host);
            }
        }
    }

    /// Returns the GPUs that history is kept of.
    fn take_reading<'a>(
        &mut self,
        id: HostId,
        (before, host): (&Host, &'a Host),
        registry: &mut Registry,
        (since, time): (Millis, Millis),
    ) -> Vec<(GpuId, &'a Gpu)> {
        let history = self.history.entry(id).or_default();
        let mut figures = Vec::with_capacity(1 + host.gpus.len());
        figures.push(Counts::of(&OF_HOST, None, host));
        let mut seen = Vec::<(GpuId, &Gpu)>::with_capacity(host.gpus.len());
        for gpu in &host.gpus {
            let Some(reading) = &gpu.reading else { continue };
            let is_new = |gpu: &GpuId| seen.iter().all(|(other, _)| other != gpu);
            let Some(gpu_id) = registry.gpu(id, reading).filter(is_new) else { continue };
            seen.push((gpu_id, gpu));
            figures.push(Counts::of(&OF_GPU, Some(gpu_id), reading));
            // It is nearly always where it was.
            let mut earlier = before.gpus.get(seen.len() - 1).into_iter().chain(&before.gpus);
            let earlier =
                earlier.find(|it| it.reading.as_ref().is_some_and(|it| it.is_same(reading)));
            let news = health(gpu_id, (earlier, gpu), host.read_time());
            self.news.extend(news.into_iter().map(|(time, news)| (id, time, news)));
            hold(&mut history.holdings, gpu_id, reading, (since, time));
            // A machine with two names has its usage counted under the first.
            for (hour, holder, tally) in
                usage::entries(gpu, since, time).filter(|_| host.same_as.is_none())
            {
                *history.usage.entry((hour, gpu_id, holder)).or_default() += tally;
            }
        }
        history.readings.push(RecordedReading { since, time, figures });
        seen
    }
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

fn health(id: GpuId, (before, gpu): (Option<&Gpu>, &Gpu), now: f64) -> Vec<(f64, News)> {
    let Some(reading) = &gpu.reading else { return Vec::new() };
    let known = before.and_then(|it| it.reading.as_ref()).map_or(&[][..], |it| &it.xids);
    let mut news = Vec::new();
    for xid in reading.xids.iter().filter(|xid| !known.contains(xid)) {
        let meaning = xid.meaning.as_ref().map(|meaning| format!(": {meaning}"));
        let detail = shortened(&format!("Xid {}{}", xid.code, meaning.unwrap_or_default())).into();
        let time = xid.time.filter(|time| (0.0..now).contains(time)).unwrap_or(now);
        news.push((time, News::Trouble { kind: EventKind::Xid, gpu: Some(id), detail }));
    }
    let is_broken =
        |gpu: &Gpu| (gpu.state() != GpuState::Unknown).then(|| gpu.state() == GpuState::Broken);
    if is_broken(gpu).is_some() && is_broken(gpu) != before.and_then(is_broken) {
        let fault = reading.fault.as_deref().map(|it| shortened(it).into());
        news.push((now, News::Health { gpu: id, fault }));
    }
    news
}

/// Adds to each user's holding of a GPU.
fn hold(
    holdings: &mut Vec<Held>,
    gpu: GpuId,
    reading: &GpuReading,
    (since, until): (Millis, Millis),
) {
    for (at, first) in reading.job_processes().enumerate() {
        let is_own = |process: &&GpuProcess| process.user == first.user;
        if reading.job_processes().take(at).any(|earlier| is_own(&earlier)) {
            continue;
        }
        let own = || reading.job_processes().skip(at).filter(is_own);
        let memory = own().filter_map(|it| it.memory_bytes).reduce(u64::saturating_add);
        let user = first.user.as_deref().map(shortened);
        match open_holding(holdings, gpu, user, since) {
            Some(held) => held.extend(until, memory),
            None => holdings.push(Held {
                gpu,
                user: user.map(Into::into),
                since,
                until,
                peak_memory_bytes: memory,
                command: own().find_map(|it| it.command.as_deref()).map(|it| shortened(it).into()),
            }),
        }
    }
}
