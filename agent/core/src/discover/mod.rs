//! Finds the files that a job logs to, with no help from the job.

mod advice;
mod claims;
mod descriptors;
mod paths;
mod pattern;
mod view;
mod waiting;

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_proto::{ProcessId, Purpose};

pub(crate) use self::{
    advice::no_curve_reason,
    claims::{LastRead, LogOwners},
    pattern::LogPattern,
};
pub use self::{
    advice::{log_notes, no_curve_in_log},
    pattern::check_pattern,
    waiting::waiting_question,
};
use self::{view::Views, waiting::Waiting};
use crate::{
    machine::{Forecast, Listing, Machine, Now, OpenFiles},
    process::JobTree,
    tail::{Holder, Pane, is_rotation},
};

pub(super) const MAX_LOGS_PER_JOB: usize = 16;
const MAX_CANDIDATES: usize = 32;
/// Logs that are written in turn, as ranks' are, must not keep taking each other's places.
const STALE_SECONDS: i64 = 60;
/// A job whose pauses lead to no new log is looked at eagerly no more often than this, in the end.
const MAX_RESPITE: Duration = Duration::from_secs(600);
/// Just under two ticks of one second, so that a look is not put off to the third.
const EAGER: Duration = Duration::from_millis(1900);
const STEADY: Duration = Duration::from_secs(10);
const LAZY: Duration = Duration::from_secs(30);
/// A job opens its logs as it starts up, so a new one is looked at eagerly even if it has curves.
const STARTING: Duration = Duration::from_secs(10);
/// For this long, a job with no curve is looked at eagerly even if it seems to be asleep.
const YOUNG: Duration = Duration::from_secs(300);

/// How sure it is that a file is a job's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// The job's stdout or stderr ends up in it.
    Stream,
    /// The job has it open, though perhaps only to give to a child.
    Open,
    /// The command line points to it, and it has been written since the job started.
    Named,
    /// It is where a tool that the job may be using writes.
    Guessed,
    /// It is a recent log near the job. That counts only if there is no other.
    Nearby,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Found {
    pub path: String,
    pub reason: String,
    pub strength: Strength,
    /// Its size, if it has been listed in this very update.
    pub size: Option<u64>,
    /// Its size when it was first listed.
    pub first_size: Option<u64>,
    /// When it was last written, if it has been listed.
    pub modified: Option<i64>,
    /// Who had it open for the job at the last look.
    pub holder: Option<Holder>,
    /// The job has too many logs, and this one is among its older.
    pub is_surplus: bool,
}

impl Found {
    pub fn new(path: String, reason: String, strength: Strength) -> Self {
        let (size, first_size, modified, holder) = (None, None, None, None);
        Self { path, reason, strength, size, first_size, modified, holder, is_surplus: false }
    }

    /// Whether the job's lines go to it as they are written.
    pub fn is_held(&self) -> bool {
        self.strength == Strength::Stream || self.holder.is_some()
    }

    /// Whether the job has left this log for a newer one.
    fn gives_way_to(&self, newer: &Self) -> bool {
        let was_closed = self.strength == Strength::Open && self.modified <= newer.modified;
        let is_stale = self
            .modified
            .zip(newer.modified)
            .is_some_and(|(ours, theirs)| ours + STALE_SECONDS < theirs);
        !self.is_held() && (newer.is_held() || was_closed || is_stale)
    }
}

/// Where a job's stdout goes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Output {
    /// The job's descriptors cannot be read.
    #[default]
    Hidden,
    Terminal(String),
    /// To a pipe or socket, and from there to no file that can be found.
    Elsewhere,
    Discarded,
    Deleted,
    File,
    /// It is a Slurm job on other nodes, started by `srun` or `salloc`.
    Interactive,
}

/// What is known of one job's logs.
#[derive(Default)]
pub(crate) struct Findings {
    pub candidates: Vec<Found>,
    pub output: Output,
    is_piped: bool,
    reads_terminal: bool,
    waiting: Waiting,
    cwd: Option<String>,
    views: Views,
    first_look: Duration,
    /// We were watching when it started, and so saw whichever job came just before it.
    seen_from_birth: bool,
    /// When it last seemed to be done with a log, and how long after that a pause counts again.
    last_pause: Option<Duration>,
    respite: Duration,
    last_look: Option<Duration>,
    last_walk: Option<Duration>,
    /// Its processor time at the last update, and whether that had grown.
    cpu_ticks: u64,
    is_busy: bool,
}

impl Findings {
    /// What its process has been seen to wait for.
    pub fn purpose(&self) -> Purpose {
        self.waiting.purpose
    }

    /// A job with curves is no server, and one with no terminal has no prompt but in its log.
    fn may_be_waiting(&self, has_curves: bool) -> bool {
        !self.is_busy && self.output != Output::Hidden && (!has_curves || self.reads_terminal)
    }

    fn add_own_log(&mut self, job: &JobTree) {
        let Some(path) = job.own_log.clone() else { return };
        let reason = "`aggregator run` keeps its output there".into();
        self.add(Found::new(path, reason, Strength::Stream));
    }

    fn add(&mut self, found: Found) {
        if self.candidates.iter().any(|known| is_rotation(&known.path, &found.path)) {
            return;
        }
        let at = match self.candidates.iter().position(|known| known.path == found.path) {
            Some(at) => {
                let known = &mut self.candidates[at];
                if found.strength < known.strength {
                    (known.strength, known.reason) = (found.strength, found.reason);
                }
                known.size = found.size.or(known.size);
                known.first_size = known.first_size.or(found.size);
                known.modified = found.modified.or(known.modified);
                known.holder = known.holder.or(found.holder);
                at
            }
            None => {
                self.candidates.push(Found { first_size: found.size, is_surplus: true, ..found });
                self.candidates.len() - 1
            }
        };
        if self.candidates[at].is_surplus {
            self.admit(at);
        }
        if self.candidates.len() > MAX_CANDIDATES {
            let spare = |it: &Found| it.is_surplus || it.strength > Strength::Named;
            self.candidates.remove(self.candidates.iter().rposition(spare).unwrap_or(at));
        }
    }

    /// Counts a candidate among the job's logs, if there is room or an old one gives way.
    fn admit(&mut self, at: usize) {
        let is_log = |it: &&Found| !it.is_surplus && it.strength <= Strength::Named;
        let new = self.candidates[at].clone();
        if new.strength <= Strength::Named {
            if self.candidates.iter().filter(is_log).count() >= MAX_LOGS_PER_JOB {
                let old =
                    self.candidates.iter_mut().filter(|it| is_log(&&**it) && it.gives_way_to(&new));
                let Some(oldest) = old.min_by_key(|it| it.modified) else { return };
                oldest.is_surplus = true;
            }
            self.respite = Duration::ZERO;
        }
        self.candidates[at].is_surplus = false;
    }

    fn add_outputs(&mut self, job: &JobTree) {
        let files = || job.outputs.iter().flatten().filter(|path| OpenFiles::is_file(path));
        // A file that may have several names is looked for under each.
        let is_sure =
            |path: &&String| job.outputs.iter().any(|names| names[..] == [(*path).clone()]);
        for path in files().filter(is_sure).cloned() {
            let reason = paths::SLURM_OUTPUT.into();
            self.add(Found::new(path, reason, Strength::Stream));
        }
        self.output = match files().next() {
            _ if job.outputs.is_empty() => Output::Interactive,
            None => Output::Discarded,
            Some(_) => Output::File,
        };
    }

    /// It depends on earlier updates only, so that a look can be forecast.
    fn is_due(&self, has_curves: bool, now: Duration) -> bool {
        let age = now.saturating_sub(self.first_look);
        let is_awake = age < YOUNG || self.is_busy;
        let has_paused = self.last_pause.is_some_and(|pause| now < pause + STARTING);
        let eager = age < STARTING || has_paused || (!has_curves && is_awake);
        // What it opens later is read from the top, so with curves there is no hurry.
        let calm = if has_curves { (age * 2 / 3).clamp(STEADY, LAZY) } else { STEADY };
        self.last_look.is_none_or(|last| now >= last + if eager { EAGER } else { calm })
    }

    /// Whether the log of a job that ended as this one started would by now be known as that job's.
    fn knows_predecessor(&self) -> bool {
        self.seen_from_birth && self.last_look > Some(self.first_look)
    }

    /// Walking directories costs more than reading descriptors, most of all over NFS.
    fn is_due_a_walk(&self, now: Duration) -> bool {
        now < self.first_look + YOUNG || self.last_walk.is_none_or(|last| now >= last + LAZY)
    }

    /// Where a look at this time lists files.
    fn places(&self, job: &JobTree, has_curves: bool, now: Duration) -> Vec<paths::Place> {
        let mut places: Vec<paths::Place> =
            paths::open_files(self, job, has_curves).chain(paths::slurm_outputs(job)).collect();
        if self.is_due_a_walk(now) {
            places.extend(paths::places(job, self, !has_curves));
        }
        places
    }

    /// The job's terminal, if its output is to be found nowhere else.
    fn only_terminal(&self) -> Option<&str> {
        match &self.output {
            Output::Terminal(terminal) if self.candidates.is_empty() => Some(terminal),
            _ => None,
        }
    }
}

/// The findings for every live job, by pid and start time. Misses are retried.
#[derive(Default)]
pub(crate) struct Discovery {
    findings: BTreeMap<ProcessId, Findings>,
    /// Whether a job on a terminal may have its tmux pane read.
    read_panes: bool,
    has_updated: bool,
}

impl Discovery {
    pub fn new(read_panes: bool) -> Self {
        Self { read_panes, ..Self::default() }
    }

    pub fn findings(&self, job: ProcessId) -> Option<&Findings> {
        self.findings.get(&job)
    }

    /// The job may be done with a log. If it opens logs itself, its next is looked for eagerly.
    pub fn note_pause(&mut self, job: ProcessId, now: Duration) {
        let Some(findings) = self.findings.get_mut(&job) else { return };
        let opens_logs = findings.candidates.iter().any(|it| it.strength == Strength::Open);
        if opens_logs && findings.last_pause.is_none_or(|last| now >= last + findings.respite) {
            findings.last_pause = Some(now);
            findings.respite = (findings.respite * 2).clamp(STARTING, MAX_RESPITE);
        }
    }

    /// What an update at this time will ask, if the jobs stay as they are.
    pub fn forecast(
        &self,
        jobs: &[JobTree],
        has_curves: impl Fn(ProcessId) -> bool,
        now: Duration,
    ) -> Forecast {
        let mut forecast = Forecast::default();
        for job in jobs {
            let has_curves = has_curves(job.id);
            let Some(findings) = self.findings(job.id) else { continue };
            if findings.may_be_waiting(has_curves) {
                forecast.commands.extend(findings.waiting.question(job, now));
            }
            if !findings.is_due(has_curves, now) {
                continue;
            }
            forecast.open_files.extend(&job.members);
            forecast.open_files.extend(descriptors::readers(job).filter(|_| findings.is_piped));
            let places = findings.places(job, has_curves, now);
            forecast.listings.extend(places.into_iter().map(|place| place.listing));
            if self.read_panes && findings.only_terminal().is_some() {
                forecast.commands.push(Pane::LIST.map(String::from).into());
            }
        }
        forecast
    }

    /// Looks at the jobs that are due a look.
    pub async fn update<M: Machine>(
        &mut self,
        machine: &mut M,
        jobs: &[JobTree],
        has_curves: impl Fn(ProcessId) -> bool,
        Now { steady: now, .. }: Now,
    ) -> Result<(), M::Error> {
        self.findings.retain(|id, _| jobs.iter().any(|job| job.id == *id));
        let seen_from_birth = std::mem::replace(&mut self.has_updated, true);
        let mut due = Vec::new();
        for job in jobs {
            let new = || Findings { first_look: now, seen_from_birth, ..Findings::default() };
            let findings = self.findings.entry(job.id).or_insert_with(new);
            findings.candidates.iter_mut().for_each(|found| found.size = None);
            if findings.may_be_waiting(has_curves(job.id)) {
                let age = now.saturating_sub(findings.first_look);
                findings.waiting.check(machine, job, (age, now)).await?;
            }
            findings.add_own_log(job);
            if findings.is_due(has_curves(job.id), now) {
                findings.last_look = Some(now);
                due.push(job);
            }
            findings.is_busy = job.cpu_ticks != findings.cpu_ticks;
            findings.cpu_ticks = job.cpu_ticks;
        }
        if due.is_empty() {
            return Ok(());
        }

        let mut open = descriptors::inspect(machine, &due).await?;
        let mut searches = Vec::new();
        for job in due {
            let Some(findings) = self.findings.get_mut(&job.id) else { continue };
            findings.views.translate(machine, job, &mut open).await?;
            match job.id.from_slurm {
                true => findings.add_outputs(job),
                false => descriptors::add_held(findings, job, &open),
            }
            let places = findings.places(job, has_curves(job.id), now);
            searches.extend(places.into_iter().map(|place| (job, place)));
            if findings.is_due_a_walk(now) {
                findings.last_walk = Some(now);
            }
            if let Some(terminal) = findings.only_terminal().filter(|_| self.read_panes)
                && let Some(pane) = Pane::on_terminal(machine, terminal).await?
            {
                let reason = "its tmux pane, read as best effort".into();
                let path = pane.log_path(job.id.pid);
                findings.add(Found::new(path, reason, Strength::Named));
            }
        }
        if searches.is_empty() {
            return Ok(());
        }
        let listings: Vec<Listing> =
            searches.iter().map(|(_, place)| place.listing.clone()).collect();
        for ((job, place), files) in searches.iter().zip(machine.list(&listings).await?) {
            if let Some(findings) = self.findings.get_mut(&job.id) {
                place.add_files(findings, job, files);
            }
        }
        Ok(())
    }
}
