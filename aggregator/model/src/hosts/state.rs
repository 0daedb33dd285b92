//! One host: what each of its links has said, and the one picture that clients get of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gpuwatch_proto::{
    Gpu, GpuReading, GpuState, Host, HostLoad, Login, Mode, Reading, Search, SlurmReport, Word,
    watch_fleet_response::Change,
};

use super::{
    arrivals::Arrivals,
    claim::{Claim, Hold},
    filling::DiskForecasts,
    gpu_state::{self, Thresholds},
    heat::ThrottlingTracker,
    idleness::Idleness,
    link::Link,
    problems,
    slurm::SlurmView,
    sparkline, users,
};
use crate::{notice::Notice, registry::HostId};

const MAX_VERSION_CHARS: usize = 64;

/// What GPUs are judged by, besides what their hosts say.
pub struct GpuRules {
    pub thresholds: Thresholds,
    pub claims: Vec<Claim>,
}

#[derive(Default)]
pub struct HostState {
    pub id: HostId,
    /// Its GPUs are most of it, so they move to each notice and are not copied. See [`Self::gpus`].
    pub host: Host,
    has_unpublished_gpus: bool,
    /// What clients were last told of it.
    pub published: Option<Arc<Notice>>,
    /// A map makes room for 11 at once, so each is boxed.
    pub links: BTreeMap<String, Box<Link>>,
    /// Why the GPUs cannot be read, by the last reading.
    gpu_error: Option<String>,
    read_interval: Duration,
    heat: ThrottlingTracker,
    filling: DiskForecasts,
    pub idleness: Idleness,
    arrivals: Arrivals,
}

impl HostState {
    /// The host as clients were last told of it.
    pub fn shown(&self) -> Option<&Host> {
        self.published.as_ref()?.host()
    }

    pub fn gpus(&self) -> &[Gpu] {
        self.shown().filter(|_| !self.has_unpublished_gpus).map_or(&self.host.gpus, |it| &it.gpus)
    }

    /// Judges the host. If it has changed, `record` is shown it as it was and as it is.
    pub fn publish(
        &mut self,
        rules: &GpuRules,
        now: f64,
        record: impl FnOnce(Option<&Host>, &Host),
    ) -> Option<Arc<Notice>> {
        if !self.has_unpublished_gpus {
            self.host.gpus = self.gpus().to_vec();
        }
        self.summarise(rules, now);
        self.has_unpublished_gpus = false;
        let is_same = |last: &Host| last.read_time == self.host.read_time && *last == self.host;
        let (is_same, gpus) =
            (self.shown().is_some_and(is_same), std::mem::take(&mut self.host.gpus));
        if is_same {
            return None;
        }
        let host = Host { gpus, ..self.host.clone() };
        record(self.shown(), &host);
        let notice = Notice::new(vec![host.name.clone()], Change::Host(host));
        Some(self.published.insert(notice).clone())
    }

    pub fn take_slurm(&mut self, login: &str, report: SlurmReport, now: f64) {
        let Some(link) = self.links.get_mut(login) else { return };
        link.slurm.take(report, now);
        link.slurm.learn_order(
            self.published.as_deref().and_then(Notice::host).map_or(&[], |host| &host.gpus),
        );
    }

    pub fn take_reading(&mut self, login: &str, reading: Reading, now: f64) {
        let Some(link) = self.links.get_mut(login) else { return };
        (link.login.online, link.login.connecting, link.login.error) = (true, false, None);
        (link.read_time, link.excused_until) = (now, None);
        link.cpu.read(&reading.jobs, now);
        (link.slurm.is_installed, link.slurm.interval) =
            (reading.has_slurm, link.interval.as_secs_f64());
        link.login.cost = reading.cost.or(link.login.cost);
        if let Some(version) = reading.agent_version {
            link.login.agent_version = Some(version.chars().take(MAX_VERSION_CHARS).collect());
        }
        if !link.reads_gpus {
            return;
        }
        let (host, sample) = (&mut self.host, reading.gpus.unwrap_or_default());
        let before =
            self.published.as_deref().and_then(Notice::host).map_or(&[][..], |host| &host.gpus);
        self.has_unpublished_gpus = true;
        // A source that has just started does not know which GPUs it is failing to see.
        let is_blind = (sample.error.is_some() || sample.pending) && sample.gpus.is_empty();
        if link.paused || is_blind {
            host.gpus = before.to_vec();
            host.gpus.iter_mut().for_each(blank_gpu);
        } else {
            self.arrivals.read(&sample.gpus, now);
            host.gpus = sample.gpus.into_iter().map(with_users).collect();
            link.slurm.learn_order(&host.gpus);
        }
        // The last reading may have been taken at another interval.
        let interval = std::mem::replace(&mut self.read_interval, link.interval).max(link.interval);
        let missed = sparkline::missed(now - host.read_time.unwrap_or(now), interval.as_secs_f64());
        sparkline::extend(&mut host.gpus, before, missed);
        host.read_time = Some(now);
        (host.gpu_source, host.gpu_source_reason) = (sample.source, sample.source_reason);
        (self.gpu_error, host.gpus_pending) = (sample.error, sample.pending);
        if link.paused {
            (host.gpu_source, host.gpu_source_reason) = (None, None);
            let name = &host.name;
            self.gpu_error =
                Some(format!("its GPUs are paused. `aggregator resume {name}` ends that"));
        }
        host.load = Some(reading.load.unwrap_or_default());
        if let Some(disks) = reading.disks {
            host.disks = disks.disks;
        }
        self.filling.read(&mut host.disks, now);
        self.heat.read(host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref()), now);
    }

    /// Returns whether a link has just been found silent.
    pub fn notice_silence(&mut self, now: f64) -> bool {
        self.links.values_mut().fold(false, |any, link| link.notice_silence(now) | any)
    }

    /// Brings `host` into line with the links.
    fn summarise(&mut self, rules: &GpuRules, now: f64) {
        let links = || self.links.values();
        let reader = links().find(|link| link.reads_gpus);
        let Some(lead) = reader.or(links().find(|link| !link.login.online)).or(links().next())
        else {
            return;
        };
        let host = &mut self.host;
        host.online = reader.is_some_and(|link| link.login.online);
        // With no reader, any link that is up is about to become it.
        host.connecting = match reader {
            Some(reader) => reader.login.connecting,
            None => links().any(|link| link.login.connecting || link.login.online),
        };
        let error = match (host.online, host.connecting) {
            (true, _) => self.gpu_error.clone(),
            (_, true) => Some("connecting".into()),
            _ => lead.login.error.clone(),
        };
        let is_awaited = lead.login.mode() == Mode::Push && lead.read_time == 0.0;
        let is_expected = host.connecting || is_awaited || lead.idle || host.online && lead.paused;
        if error.is_some() && error != host.error && !is_expected {
            (host.last_error, host.last_error_time) = (error.clone(), Some(now));
        }
        host.error = error;
        (host.agent_version, host.cost) = (lead.login.agent_version.clone(), lead.login.cost);
        (host.mode, host.mode_reason) = (lead.login.mode, lead.login.mode_reason.clone());
        host.interval = reader.map(|link| link.interval.as_secs_f64());
        host.boot_id = reader.map(|link| link.boot_id.clone()).filter(|id| !id.is_empty());
        host.backfilling = links().any(|link| link.backfilling);
        // A request that wakes the host waits for its GPUs too.
        host.idle = links().any(|link| link.idle) || host.idle && host.online && host.gpus_pending;
        host.paused = links().any(|link| link.paused);
        if !host.online {
            (host.load, host.gpus_pending) = (Some(HostLoad::default()), false);
            host.gpus.iter_mut().for_each(blank_gpu);
        }
        if reader.is_none() {
            host.disks.clear();
        }

        for link in links() {
            log_change(host.logins.iter().find(|before| before.name == link.login.name), link);
        }
        host.logins = links().map(|link| link.login.clone()).collect();
        host.labels = links().flat_map(|link| link.labels.clone()).collect();
        host.labels.sort();
        host.labels.dedup();
        host.users = users::of_gpus(&host.gpus);
        host.slurm = lead.slurm.summary().map(Box::new);
        let slurm_trouble = lead.slurm.trouble(&host.gpus);
        let in_runs = Vec::from_iter(links().flat_map(|link| link.claimed_gpus.iter().copied()));
        judge_gpus(host, (&mut self.idleness, &self.arrivals, &lead.slurm), (rules, &in_runs), now);
        self.host.warnings = self.warnings();
        self.host.problems = problems::of_host(&self.host, &self.heat, slurm_trouble);
    }

    /// The login that reports a run, or else the one that reads the GPUs.
    pub fn reporter(&self, login: Option<&String>) -> Option<&Link> {
        login.and_then(|login| self.links.get(login)).map(Box::as_ref).or(self.reader())
    }

    /// `None` if no link has said. A job's own account has the last word on it.
    pub fn searches(&self) -> Option<Vec<Search>> {
        let mut links = Vec::from_iter(self.links.values().filter(|it| it.searches.is_some()));
        links.sort_by_key(|link| link.reads_gpus);
        let mut all: Vec<Search> = Vec::new();
        for search in links.iter().flat_map(|link| link.searches.iter().flatten()) {
            if search.pid.is_none() || all.iter().all(|other| other.pid != search.pid) {
                all.push(search.clone());
            }
        }
        (!links.is_empty()).then_some(all)
    }

    /// Its boot id with each GPU's UUID. Two hosts that have one in common are one machine.
    pub fn identities(&self) -> impl Iterator<Item = (&str, &str)> {
        let boot_id = self.reader().map(|link| link.boot_id.as_str()).filter(|id| !id.is_empty());
        let uuids = self.gpus().iter().filter_map(|gpu| gpu.reading.as_ref()?.uuid.as_deref());
        uuids.filter_map(move |uuid| Some((boot_id?, uuid)))
    }

    fn reader(&self) -> Option<&Link> {
        self.links.values().find(|link| link.reads_gpus).map(Box::as_ref)
    }

    fn warnings(&self) -> Vec<String> {
        let name = &self.host.name;
        let twin = self.host.same_as.iter().map(|twin| {
            format!(
                "{name} and {twin} are one machine, so its GPUs are counted twice. \
                 Run `aggregator merge {twin} {name}`, or remove one if it is the same account"
            )
        });
        let reader = self.reader().filter(|reader| reader.login.online);
        let strangers = self.links.values().filter_map(|link| {
            let (ours, theirs) = (&link.login.name, reader?);
            let are_known = !link.boot_id.is_empty() && !theirs.boot_id.is_empty();
            (link.login.online && are_known && link.boot_id != theirs.boot_id).then(|| {
                format!(
                    "{ours} reaches another machine than {} does. \
                     Run `aggregator deploy-agent {ours} --name NAME` to see its GPUs",
                    theirs.login.name
                )
            })
        });
        twin.chain(strangers).collect()
    }
}

fn judge_gpus(
    host: &mut Host,
    (idleness, arrivals, slurm): (&mut Idleness, &Arrivals, &SlurmView),
    (rules, in_runs): (&GpuRules, &[u32]),
    now: f64,
) {
    let (read_time, interval, count) = (host.read_time(), host.interval(), host.gpus.len());
    host.gpus.iter_mut().for_each(|gpu| gpu_state::by_reading(gpu, rules.thresholds));
    idleness.read(&mut host.gpus, read_time, interval);
    let claims = Vec::from_iter(rules.claims.iter().filter(|claim| claim.is_on(host)));
    for gpu in &mut host.gpus {
        let with = |hold| claims.iter().find(|claim| claim.hold(gpu, now) == Some(hold));
        let index = gpu.reading.as_ref().and_then(|reading| reading.index);
        let is_taken = with(Hold::Taken).is_some() || index.is_some_and(|it| in_runs.contains(&it));
        gpu.claim = with(Hold::Waiting).map(|claim| claim.summary()).map(Box::new);
        let may_be_allocated = slurm.annotate(gpu, count, now);
        let has_newcomer = gpu.reading.as_ref().is_some_and(|it| arrivals.has_newcomer(it, now));
        if has_newcomer && gpu.state() == GpuState::Free {
            idleness.restart(gpu);
        }
        let context = gpu_state::Context { is_taken, has_newcomer, may_be_allocated, read_time };
        gpu.set_state(gpu_state::in_context(gpu, context, rules.thresholds));
    }
}

fn with_users(mut reading: GpuReading) -> Gpu {
    reading.processes.shrink_to_fit();
    let gpu = Gpu { reading: Some(reading), ..Gpu::default() };
    Gpu { users: users::of_gpus(std::slice::from_ref(&gpu)), ..gpu }
}

fn blank_gpu(gpu: &mut Gpu) {
    gpu.users.clear();
    gpu.reading = gpu.reading.as_ref().map(GpuReading::without_figures);
}

fn log_change(before: Option<&Login>, Link { login: after, idle, .. }: &Link) {
    let Some(before) = before else { return };
    let (name, mode) = (&after.name, after.mode().word().unwrap_or_default());
    let because = |reason: &Option<String>| {
        reason
            .as_ref()
            .map(|it| format!(": {}", it.replace(char::is_control, " ")))
            .unwrap_or_default()
    };
    if after.online && !(before.online && before.mode == after.mode) {
        tracing::info!("{name}: online in {mode} mode{}", because(&after.mode_reason));
    } else if *idle && before.online && !after.online {
        tracing::info!("{name}: nobody is watching, so sampling has stopped");
    } else if !idle && !after.online && !after.connecting && before.error != after.error {
        tracing::warn!("{name}: offline{}", because(&after.error));
    }
}
