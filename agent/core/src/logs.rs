//! All of a host's logs: which to follow, for which job, and how far each has been read.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gpuwatch_proto::{Candidate, Cursor, Exit, Job, Jobs, LogBatch, ProcessId, Search, Start};

use crate::{
    discover::{Discovery, LastRead, LogOwners, LogPattern, Strength, no_curve_reason},
    ingest::{Clock, Rules},
    machine::{Forecast, Listing, Login, Machine, Now, Read, ReadResult},
    process::JobTree,
    records::Records,
    slurm::SlurmWatch,
    sort,
    tail::{PANE_PREFIX, Pane, Tail, Writer},
};

/// How many cursors of logs that are no longer followed are kept, on either side.
pub const MAX_RESTING_CURSORS: usize = 1000;
const MAX_TAILS: usize = 512;

/// A read that one log is waiting for.
pub struct Request {
    log: String,
    limit: usize,
    pub read: Read,
}

/// Why a log is to be followed.
#[derive(Default)]
struct Wanted {
    writers: Vec<Writer>,
    /// The account that must own it.
    owner: Option<u32>,
}

pub struct Logs {
    login: Login,
    rules: Arc<Rules>,
    patterns: Vec<LogPattern>,
    jobs: Vec<JobTree>,
    /// Slurm has yet to say which of its jobs are alive.
    awaits_slurm: bool,
    records: Records,
    /// Those that have yet to be reported.
    exits: Vec<Exit>,
    discovery: Discovery,
    owners: LogOwners,
    tails: BTreeMap<String, Tail>,
    /// Logs that are not followed now, which a restarted job may append to. Oldest first.
    resting: Vec<Cursor>,
    reported: Option<Jobs>,
}

impl Logs {
    pub fn new(start: Start, login: Login) -> Self {
        let rules = start.rules.unwrap_or_default();
        // The aggregator has already refused rules that do not compile.
        let rules = Arc::new(
            Rules::new(&rules.patterns, &rules.include, &rules.exclude).unwrap_or_default(),
        );
        let records = Records::new(login.clone(), start.max_record_age, &start.cursors);
        // A log left open is read to its end, even if its job ended while we were away.
        let (open, resting): (Vec<_>, _) =
            start.cursors.into_iter().partition(|cursor| cursor.open);
        let tails = open.into_iter().map(|it| (it.path.clone(), Tail::resume(it, rules.clone())));
        Self {
            patterns: start.logs.iter().map(|text| LogPattern::new(text, &login.home)).collect(),
            jobs: Vec::new(),
            awaits_slurm: false,
            records,
            exits: Vec::new(),
            discovery: Discovery::new(start.tmux),
            owners: LogOwners::default(),
            tails: tails.collect(),
            resting,
            reported: None,
            login,
            rules,
        }
    }

    /// What an update at this time, and the reading that goes with it, will ask besides
    /// the [`Self::requests`], if nothing has changed.
    pub fn forecast(&self, now: Duration) -> Forecast {
        let has_curves = |job| has_curves(&self.owners, &self.tails, job);
        let mut forecast = self.discovery.forecast(&self.jobs, has_curves, now);
        let named = self.patterns.iter().filter_map(|pattern| pattern.listings(now)).flatten();
        let moved = self.tails.values().filter(|tail| tail.place().rotated_path.is_some());
        forecast.listings.extend(named.chain(moved.map(Tail::parts)));
        self.records.add_forecast(&mut forecast, now);
        for pane in self.tails.keys().filter_map(|path| Pane::of_log(path)) {
            forecast.commands.push(pane.capture().into_iter().map(Into::into).collect());
        }
        forecast
    }

    /// Takes the exits that the kernel has told of. Call it before the update that lacks their jobs.
    pub(crate) fn add_exits(&mut self, exits: Vec<Exit>) {
        self.exits.extend(exits);
    }

    /// Takes the live jobs, looks for their logs, and starts or stops following.
    pub async fn update<M: Machine>(
        &mut self,
        machine: &mut M,
        (jobs, slurm): (Vec<JobTree>, &SlurmWatch),
        now: Now,
    ) -> Result<(), M::Error> {
        let elsewhere = slurm.jobs(now.steady);
        (self.jobs, self.awaits_slurm) = (jobs, elsewhere.is_none());
        let exits = self.records.update(machine, &mut self.jobs, now).await?;
        self.exits.extend(exits);
        self.jobs.extend(elsewhere.into_iter().flatten());
        self.owners.mark_orphans(&mut self.jobs);
        let has_curves = |job| has_curves(&self.owners, &self.tails, job);
        self.discovery.update(machine, &self.jobs, has_curves, now).await?;
        for pattern in &mut self.patterns {
            if let Some(listings) = pattern.listings(now.steady) {
                pattern.add(machine.list(&listings).await?.concat(), now.steady);
            }
        }
        self.owners = self.owners.settle(&self.jobs, &self.discovery, self);
        for (path, tail) in &mut self.tails {
            if let Some(job) = self.owners.owner(path).filter(|_| tail.has_paused(now.steady)) {
                self.discovery.note_pause(job, now.steady);
            }
        }
        self.notice_renames(machine).await?;
        self.assign(machine).await
    }

    /// The jobs, if they differ from the last that were returned or one has exited. Send them before any batch.
    pub fn changed_jobs(&mut self) -> Option<Jobs> {
        let whole_jobs = self.jobs.iter().filter(|job| !self.owners.is_merged(job.id));
        let jobs = Jobs {
            boot_id: self.login.boot_id.clone(),
            jobs: whole_jobs.map(|job| self.describe_job(job)).collect(),
            patterns: self.patterns.iter().map(|pattern| self.describe_pattern(pattern)).collect(),
            awaits_slurm: self.awaits_slurm,
            exits: Vec::new(),
        };
        (self.reported.as_ref() != Some(&jobs) || !self.exits.is_empty()).then(|| Jobs {
            exits: std::mem::take(&mut self.exits),
            ..self.reported.insert(jobs).clone()
        })
    }

    /// One read of up to `limit` new bytes for each log that is `wanted`, so that none starves another.
    pub fn requests(&self, limit: usize, wanted: impl Fn(&Tail) -> bool) -> Vec<Request> {
        let wanted = self.files().filter(|(_, tail)| wanted(tail));
        wanted
            .map(|(log, tail)| Request { log: log.clone(), limit, read: tail.request(limit) })
            .collect()
    }

    pub async fn absorb<M: Machine>(
        &mut self,
        machine: &mut M,
        (request, answer): (&Request, ReadResult),
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        // An update since the request may have changed what is needed.
        let tail = self.tails.get_mut(&request.log);
        let Some(tail) = tail.filter(|tail| tail.request(request.limit) == request.read) else {
            return Ok(Vec::new());
        };
        let batches = tail.absorb(machine, (&request.read, answer), clock).await?;
        if !tail.is_behind()
            && let Some(ended) = self.records.end_replay(&request.log)
        {
            tail.set_writers(Vec::new(), false);
            self.jobs.retain(|job| job.id != ended);
        }
        Ok(batches)
    }

    pub(crate) async fn read_panes<M: Machine>(
        &mut self,
        machine: &mut M,
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        let mut batches = Vec::new();
        for (path, tail) in &mut self.tails {
            let Some(pane) = Pane::of_log(path) else { continue };
            let job = self.jobs.iter().find(|job| Some(job.id) == self.owners.owner(path));
            batches
                .extend(tail.read_pane(machine, &pane, job.map(|job| &*job.command), clock).await?);
        }
        Ok(batches)
    }

    /// The followed logs that are files, by path.
    pub fn files(&self) -> impl Iterator<Item = (&String, &Tail)> {
        self.tails.iter().filter(|(path, _)| !path.starts_with(PANE_PREFIX))
    }

    pub fn is_behind(&self) -> bool {
        self.files().any(|(_, tail)| tail.is_behind())
    }

    /// Whether a log's past is still being read. One that grows too fast may stay behind for good.
    pub fn is_backfilling(&self) -> bool {
        self.records.is_backfilling()
            || self.files().any(|(_, tail)| tail.is_behind() && tail.unread_bytes() == 0)
    }

    /// A name that is new to us may be a followed log's new name, and not another log.
    async fn notice_renames<M: Machine>(&mut self, machine: &mut M) -> Result<(), M::Error> {
        let named = self.patterns.iter().flat_map(|pattern| &pattern.matches).map(String::as_str);
        let paths = self.owners.paths().chain(named);
        let new: Vec<Listing> =
            paths.filter(|path| self.tail(path).is_none()).map(Listing::file).collect();
        if new.is_empty() || !(1..MAX_TAILS).contains(&self.tails.len()) {
            return Ok(());
        }
        for file in machine.list(&new).await?.concat() {
            for tail in self.tails.values_mut() {
                if tail.follow_into(machine, &file).await? {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn assign<M: Machine>(&mut self, machine: &mut M) -> Result<(), M::Error> {
        let mut wanted: BTreeMap<String, Wanted> = BTreeMap::new();
        for path in self.owners.paths() {
            let ids = self.owners.writers(path);
            let jobs = || self.jobs.iter().filter(|job| ids.contains(&job.id));
            let writers = jobs().map(|job| self.writer(job, path)).collect();
            let owner = jobs().next().map(|job| job.uid);
            wanted.insert(self.log_of(path).into(), Wanted { writers, owner });
        }
        // The user vouches for a log that they named, whoever owns it.
        for path in self.patterns.iter().flat_map(|pattern| &pattern.matches) {
            wanted.entry(self.log_of(path).into()).or_default().owner = None;
        }

        let last_writer_lives =
            |tail: &Tail| self.jobs.iter().any(|job| Some(job.id) == tail.place().writer);
        for (path, tail) in &mut self.tails {
            if !wanted.contains_key(path) {
                let Cursor { writer, other_writers, open, .. } = tail.place();
                let may_live = writer.iter().chain(other_writers);
                let may_live = may_live.filter(|job| job.from_slurm && *open && self.awaits_slurm);
                let writers =
                    may_live.map(|&id| Writer { id, path: path.clone(), ..Writer::default() });
                tail.set_writers(writers.collect(), last_writer_lives(tail));
            }
        }
        let done =
            self.tails.extract_if(.., |path, tail| !wanted.contains_key(path) && tail.is_done());
        self.resting.extend(done.map(|(_, tail)| tail.cursor()));
        self.resting.drain(..self.resting.len().saturating_sub(MAX_RESTING_CURSORS));

        let (mut newcomers, mut listings) = (Vec::new(), Vec::new());
        for (path, Wanted { writers, owner }) in wanted {
            if self.tails.len() >= MAX_TAILS && !self.tails.contains_key(&path) {
                continue;
            }
            let mut is_new = false;
            let tail = self.tails.entry(path).or_insert_with_key(|path| {
                let resting = self.resting.iter().position(|cursor| cursor.path == *path);
                is_new = resting.is_none() && !path.starts_with(PANE_PREFIX);
                match resting {
                    Some(at) => Tail::resume(self.resting.remove(at), self.rules.clone()),
                    None => Tail::new(path, self.rules.clone()),
                }
            });
            let job_start = writers.first().and_then(|writer| writer.start_time);
            tail.set_writers(writers, last_writer_lives(tail));
            tail.set_owner(owner);
            if is_new {
                newcomers.push((tail.file().to_owned(), job_start));
                listings.push(Listing::file(tail.file()));
                listings.extend(job_start.map(|_| tail.parts()));
            }
        }
        let mut listed = machine.list(&listings).await?.into_iter();
        for (path, job_start) in newcomers {
            let Some(tail) = self.tails.get_mut(&path) else { continue };
            if let Some(file) = listed.next().unwrap_or_default().pop() {
                tail.set_created(file.created);
            }
            if let Some(job_start) = job_start {
                tail.go_back_to(job_start, listed.next().unwrap_or_default());
            }
        }
        Ok(())
    }

    /// A job that writes on to a renamed file leads to its new name, but it is the same log.
    fn log_of<'a>(&'a self, path: &'a str) -> &'a str {
        let moved_there = self.tails.iter().find(|(_, tail)| tail.file() == path);
        moved_there.map_or(path, |(log, _)| log)
    }

    fn writer(&self, job: &JobTree, path: &str) -> Writer {
        let mut candidates =
            self.discovery.findings(job.id).into_iter().flat_map(|it| &it.candidates);
        let found = candidates.find(|found| found.path == path);
        let is_known = self.parts(job).all(JobTree::has_all_members);
        let pids = self.parts(job).flat_map(|part| &part.members).filter(|_| is_known);
        Writer {
            id: job.id,
            path: path.into(),
            start_time: job.start_time,
            is_stream: found.is_some_and(|found| found.strength == Strength::Stream),
            owns_file: job.own_log.as_deref() == Some(path),
            holder: found.and_then(|found| found.holder),
            pids: pids.copied().collect(),
        }
    }

    /// The job, and those that are merged into it.
    fn parts(&self, job: &JobTree) -> impl Iterator<Item = &JobTree> {
        self.jobs.iter().filter(|part| self.owners.whole(part.id) == job.id)
    }

    fn tail(&self, path: &str) -> Option<&Tail> {
        self.tails.get(self.log_of(path))
    }

    fn describe_job(&self, job: &JobTree) -> Job {
        let parts = || self.parts(job);
        let mut gpus: Vec<u32> = parts().flat_map(|part| part.gpus.iter().copied()).collect();
        sort::by(&mut gpus, Ord::cmp);
        gpus.dedup();

        let purposes = |part: &JobTree| {
            self.discovery
                .findings(part.id)
                .map(|it| it.purpose())
                .into_iter()
                .chain([part.purpose])
        };
        let findings = self.discovery.findings(job.id);
        let candidates =
            findings.iter().flat_map(|findings| &findings.candidates).map(|found| Candidate {
                path: found.path.clone(),
                reason: found.reason.clone(),
                rejection: self
                    .owners
                    .rejection(found, job.id)
                    .or_else(|| self.owners.sharing(&found.path, job.id))
                    .or_else(|| self.refusal(&found.path)),
            });
        let logs: Vec<&Tail> =
            self.owners.logs_of(job.id).filter_map(|path| self.tail(path)).collect();
        let sharing =
            || self.owners.logs_of(job.id).find_map(|path| self.owners.sharing(path, job.id));
        let reason = no_curve_reason(findings.map(|it| (job, it)), &logs, self.login.uid);
        let search = Search {
            pid: (!job.id.from_slurm).then_some(job.id.pid),
            slurm_job_id: job.id.from_slurm.then_some(job.id.pid),
            user: Some(job.user.clone()),
            subject: job.command.masked().into(),
            candidates: candidates.collect(),
            no_curve_reason: reason.map(|reason| sharing().unwrap_or(reason)),
        };
        Job {
            id: Some(job.id),
            start_time: job.start_time,
            own: job.uid == self.login.uid,
            training: job.left_by.is_none() && parts().any(JobTree::is_training),
            gpus,
            search: Some(search),
            group: parts().find_map(|part| part.group.clone()).filter(|_| job.left_by.is_none()),
            slurm: job.slurm.clone().map(Box::new),
            container: job.container.clone(),
            purpose: parts().flat_map(purposes).max().unwrap_or_default().into(),
            name: job.name.clone(),
            claimed_gpus: job.claimed_gpus.clone(),
            left_by: job.left_by,
            requeues: job.requeues,
            is_past: job.own_log.is_some() && job.members.is_empty(),
        }
    }

    fn describe_pattern(&self, pattern: &LogPattern) -> Search {
        let mut paths: Vec<&String> = pattern.matches.iter().collect();
        sort::by(&mut paths, Ord::cmp);
        let logs: Vec<&Tail> = paths.iter().filter_map(|path| self.tail(path)).collect();
        let candidates = paths.into_iter().map(|path| Candidate {
            path: path.clone(),
            reason: "named with --log".into(),
            rejection: self.refusal(path),
        });
        Search {
            subject: pattern.text.clone(),
            candidates: candidates.collect(),
            no_curve_reason: no_curve_reason(None, &logs, self.login.uid),
            ..Search::default()
        }
    }

    fn refusal(&self, path: &str) -> Option<String> {
        match self.tail(path) {
            Some(tail) => tail.refusal().map(ToString::to_string),
            None => Some(format!("{MAX_TAILS} logs are already followed on this host")),
        }
    }
}

impl LastRead for Logs {
    fn cursor(&self, path: &str) -> Option<&Cursor> {
        let resting = || self.resting.iter().find(|cursor| cursor.path == path);
        self.tail(path).map(Tail::place).or_else(resting)
    }

    fn has_curves(&self, job: ProcessId) -> bool {
        has_curves(&self.owners, &self.tails, job)
    }
}

fn has_curves(owners: &LogOwners, tails: &BTreeMap<String, Tail>, job: ProcessId) -> bool {
    owners.logs_of(owners.whole(job)).any(|path| tails.get(path).is_some_and(Tail::has_points))
}
