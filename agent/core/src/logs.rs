//! All of a host's logs: which to follow, for which job, and how far each has been read.

use std::{collections::BTreeMap, sync::Arc};

use gpuwatch_proto::{Candidate, Cursor, Job, Jobs, LogBatch, Search, Start};

use crate::{
    discover::{Claims, Discovery, Found, LogPattern, no_curve_reason},
    ingest::{Clock, Rules},
    machine::{Answer, Login, Machine, Now, Read},
    process::JobTree,
    tail::{PANE_PREFIX, Pane, Tail},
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

pub struct Logs {
    login: Login,
    rules: Arc<Rules>,
    patterns: Vec<LogPattern>,
    jobs: Vec<JobTree>,
    discovery: Discovery,
    claims: Claims,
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
        // A log left open is read to its end, even if its job ended while we were away.
        let (open, resting): (Vec<_>, _) =
            start.cursors.into_iter().partition(|cursor| cursor.open);
        let tails = open.into_iter().map(|it| (it.path.clone(), Tail::resume(it, rules.clone())));
        Self {
            patterns: start.logs.iter().map(|text| LogPattern::new(text, &login.home)).collect(),
            jobs: Vec::new(),
            discovery: Discovery::new(start.tmux),
            claims: Claims::default(),
            tails: tails.collect(),
            resting,
            reported: None,
            login,
            rules,
        }
    }

    /// Takes the live jobs, looks for their logs, and starts or stops following.
    pub async fn update<M: Machine>(
        &mut self,
        machine: &mut M,
        jobs: Vec<JobTree>,
        now: Now,
    ) -> Result<(), M::Error> {
        self.jobs = jobs;
        let (claims, tails) = (&self.claims, &self.tails);
        let has_curves = |job| {
            claims
                .logs_of(claims.whole(job))
                .any(|path| tails.get(path).is_some_and(Tail::has_points))
        };
        self.discovery.update(machine, &self.jobs, has_curves, now).await?;
        for pattern in &mut self.patterns {
            if let Some(listings) = pattern.listings(now.steady) {
                pattern.add(machine.list(&listings).await?.concat(), now.steady);
            }
        }
        self.claims = self
            .claims
            .settle(&self.jobs, &self.discovery, |found, job| self.is_leftover(found, job));
        self.assign();
        Ok(())
    }

    /// The jobs, if they differ from the last that were returned. Send them before any batch.
    pub fn changed_jobs(&mut self) -> Option<Jobs> {
        let whole_jobs = self.jobs.iter().filter(|job| !self.claims.is_merged(job.id));
        let jobs = Jobs {
            boot_id: self.login.boot_id.clone(),
            jobs: whole_jobs.map(|job| self.describe_job(job)).collect(),
            patterns: self.patterns.iter().map(|pattern| self.describe_pattern(pattern)).collect(),
        };
        (self.reported.as_ref() != Some(&jobs)).then(|| self.reported.insert(jobs).clone())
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
        (request, answer): (&Request, Answer),
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        match self.tails.get_mut(&request.log) {
            // An update since the request may have changed what is needed.
            Some(tail) if tail.request(request.limit) == request.read => {
                tail.absorb(machine, (&request.read, answer), clock).await
            }
            _ => Ok(Vec::new()),
        }
    }

    pub async fn read_panes<M: Machine>(
        &mut self,
        machine: &mut M,
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        let mut batches = Vec::new();
        for (path, tail) in &mut self.tails {
            let Some(pane) = Pane::of_log(path) else { continue };
            let job = self.jobs.iter().find(|job| Some(job.id) == self.claims.owner(path));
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

    fn assign(&mut self) {
        let mut wanted: BTreeMap<String, (Option<&JobTree>, Option<u32>)> = BTreeMap::new();
        for (path, id) in self.claims.all() {
            let job = self.jobs.iter().find(|job| job.id == id);
            wanted.insert(self.log_of(path).into(), (job, job.map(|job| job.uid)));
        }
        // The user vouches for a log that they named, whoever owns it.
        for path in self.patterns.iter().flat_map(|pattern| &pattern.matches) {
            wanted.entry(self.log_of(path).into()).or_default().1 = None;
        }

        for (path, tail) in &mut self.tails {
            if !wanted.contains_key(path) {
                tail.set_job(None);
            }
        }
        let done =
            self.tails.extract_if(.., |path, tail| !wanted.contains_key(path) && tail.is_done());
        self.resting.extend(done.map(|(_, tail)| tail.cursor()));
        self.resting.drain(..self.resting.len().saturating_sub(MAX_RESTING_CURSORS));

        for (path, (job, owner)) in wanted {
            if self.tails.len() >= MAX_TAILS && !self.tails.contains_key(&path) {
                continue;
            }
            let tail = self.tails.entry(path).or_insert_with_key(|path| {
                match self.resting.iter().position(|cursor| cursor.path == *path) {
                    Some(at) => Tail::resume(self.resting.remove(at), self.rules.clone()),
                    None => Tail::new(path, self.rules.clone()),
                }
            });
            tail.set_job(job);
            tail.set_owner(owner);
        }
    }

    /// A job that writes on to a renamed file leads to its new name, but it is the same log.
    fn log_of<'a>(&'a self, path: &'a str) -> &'a str {
        let moved_there = self.tails.iter().find(|(_, tail)| tail.file() == path);
        moved_there.map_or(path, |(log, _)| log)
    }

    /// A restart is younger than the job that it follows, and adds to the log. Whatever
    /// started that job, or merely runs in the same directory, does neither.
    fn is_leftover(&self, found: &Found, job: &JobTree) -> bool {
        let resting = || self.resting.iter().find(|cursor| cursor.path == found.path);
        let cursor = self.tails.get(&found.path).map(Tail::place).or_else(resting);
        cursor.filter(|cursor| cursor.writer.is_some_and(|writer| writer != job.id)).is_some_and(
            |cursor| {
                cursor.writer_start_time > job.start_time || found.size == Some(cursor.anchor_end)
            },
        )
    }

    fn tail(&self, path: &str) -> Option<&Tail> {
        self.tails.get(self.log_of(path))
    }

    fn describe_job(&self, job: &JobTree) -> Job {
        let parts = || self.jobs.iter().filter(|part| self.claims.whole(part.id) == job.id);
        let mut gpus: Vec<u32> = parts().flat_map(|part| part.gpus.iter().copied()).collect();
        gpus.sort_unstable();
        gpus.dedup();

        let findings = self.discovery.findings(job.id);
        let candidates =
            findings.iter().flat_map(|findings| &findings.candidates).map(|found| Candidate {
                path: found.path.clone(),
                reason: found.reason.clone(),
                rejection: self
                    .claims
                    .rejection(found, job.id)
                    .or_else(|| self.refusal(&found.path)),
            });
        let logs: Vec<&Tail> =
            self.claims.logs_of(job.id).filter_map(|path| self.tail(path)).collect();
        let search = Search {
            pid: Some(job.id.pid),
            user: Some(job.user.clone()),
            subject: job.command.masked().into(),
            candidates: candidates.collect(),
            no_curve_reason: no_curve_reason(findings.map(|it| (job, it)), &logs, self.login.uid),
        };
        Job {
            id: Some(job.id),
            start_time: job.start_time,
            training: !gpus.is_empty() || parts().any(|part| part.command.looks_like_training()),
            gpus,
            search: Some(search),
        }
    }

    fn describe_pattern(&self, pattern: &LogPattern) -> Search {
        let mut paths: Vec<&String> = pattern.matches.iter().collect();
        paths.sort();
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
