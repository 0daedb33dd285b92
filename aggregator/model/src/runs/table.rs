//! The runs that are in memory: those that are alive or listed, and a few that were asked for.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use gpuwatch_proto::ProcessId;
use prost::Message;
use ring::digest::{SHA256, digest};

use super::record::{Attempt, LogFile, RunRecord, Segment};
use crate::{
    changes::{Changes, SegmentId},
    registry::HostId,
};

/// Stands for a boot id in the attempts that are known only from Slurm, which outlive the login node's boot.
const SLURM_BOOT: &str = "slurm";
/// How long a run that nothing needs stays in memory, after it was changed or loaded.
const KEPT_SECONDS: f64 = 120.0;
const FEW_RUNS: usize = 64;

/// One boot of one host, as a login sees it.
#[derive(Clone, Copy)]
pub struct Reporter<'a> {
    pub host: HostId,
    pub host_name: &'a str,
    pub login: &'a str,
    pub boot_id: &'a str,
}

/// Names one attempt.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JobKey {
    pub host: HostId,
    pub boot_id: String,
    pub process: ProcessId,
}

#[derive(Default)]
pub struct RunTable {
    pub(super) runs: HashMap<String, RunRecord>,
    pub(super) files: HashMap<HostId, HashMap<String, LogFile>>,
    pub(super) run_of_job: BTreeMap<JobKey, String>,
    /// Of every run on record, so that a new one never takes an old one's.
    ids: HashSet<u32>,
    /// When each run was last changed or loaded.
    used: HashMap<String, f64>,
    pub(super) unsaved: Changes,
    unsaved_runs: HashSet<String>,
    pub(super) unsaved_files: BTreeSet<(HostId, String)>,
    pub(super) unsaved_points: usize,
    /// The runs that have changed since this was last taken.
    pub changed: HashSet<String>,
    /// For each segment whose last lines are to be fetched: when, and its run.
    pub(super) lines_due: HashMap<SegmentId, (f64, String)>,
    /// How many runs and logs have been begun, which a host's quota counts.
    pub new_runs: u64,
    pub new_logs: u64,
    /// Something is unsaved that a host could not tell again: whose a log is, or an exit status.
    pub(super) has_urgent_changes: bool,
}

impl Reporter<'_> {
    pub(super) fn key(&self, process: ProcessId) -> JobKey {
        let boot_id = if process.from_slurm { SLURM_BOOT } else { self.boot_id };
        JobKey { host: self.host, boot_id: boot_id.into(), process }
    }
}

impl JobKey {
    pub fn of(attempt: &Attempt) -> Self {
        Self { host: attempt.host, boot_id: attempt.boot_id.clone(), process: attempt.process() }
    }

    pub fn names(&self, attempt: &Attempt) -> bool {
        (self.host, self.process, &self.boot_id)
            == (attempt.host, attempt.process(), &attempt.boot_id)
    }

    pub fn seed(&self, host_name: &str) -> String {
        format!("{host_name} {} {} {}", self.boot_id, self.process.pid, self.process.start_ticks)
    }
}

impl RunTable {
    pub fn new(ids: &[String], last_id: u64) -> Self {
        let ids = ids.iter().filter_map(|id| number(id)).collect();
        Self { ids, unsaved: Changes { last_id, ..Changes::default() }, ..Self::default() }
    }

    /// Takes a run from the store, unless it is here already or has since been done away with.
    /// Returns its id.
    pub fn load(&mut self, record: &[u8], now: f64) -> Option<String> {
        let mut run = RunRecord::decode(record).ok()?;
        let id = Some(run.id.clone()).filter(|id| self.is_on_record(id))?;
        self.used.insert(id.clone(), now);
        if !self.runs.contains_key(&id) {
            run.mask();
            self.runs.insert(id.clone(), run);
            self.index(&id);
        }
        Some(id)
    }

    pub fn is_on_record(&self, id: &str) -> bool {
        number(id).is_some_and(|number| self.ids.contains(&number))
    }

    /// The boot of a run's latest attempt on a host, if the host tells its boots apart.
    pub fn boot_of(&self, id: &str, host: HostId) -> Option<String> {
        let attempts = self.runs.get(id)?.attempts.iter().filter(|attempt| attempt.host == host);
        Some(attempts.max_by_key(|it| it.launch)?.boot_id.clone()).filter(|boot| !boot.is_empty())
    }

    pub fn is_loaded(&self, id: &str) -> bool {
        self.runs.contains_key(id)
    }

    /// Lets go of the runs that have not been used lately, unless they are `needed` or alive on
    /// a host that `is_watched`.
    pub fn evict(
        &mut self,
        now: f64,
        needed: impl Fn(&str) -> bool,
        is_watched: impl Fn(HostId) -> bool,
    ) {
        let is_idle = |run: &&RunRecord| {
            let is_recent =
                self.used.get(&run.id).is_some_and(|it| (now - it).abs() <= KEPT_SECONDS);
            let is_alive = run.is_live() && run.hosts().into_iter().any(&is_watched);
            !(is_recent || is_alive || self.unsaved_runs.contains(&run.id) || needed(&run.id))
        };
        for id in Vec::from_iter(self.runs.values().filter(is_idle).map(|run| run.id.clone())) {
            self.unload(&id);
        }
    }

    /// For a run that the store has expired, or cannot read.
    pub fn forget(&mut self, id: &str) {
        if self.unsaved_runs.contains(id) || self.runs.get(id).is_some_and(RunRecord::is_live) {
            return;
        }
        self.unload(id);
        self.ids.remove(&number(id).unwrap_or_default());
        self.changed.insert(id.into());
    }

    /// Each save writes every changed run again, so in a large fleet even urgent changes wait their turn.
    pub fn is_worth_saving_now(&self) -> bool {
        self.has_urgent_changes && self.unsaved_runs.len() <= FEW_RUNS
    }

    pub fn unsaved_points(&self) -> usize {
        self.unsaved_points
    }

    /// The points of the hosts that have `no_room` are dropped, and counted against their runs.
    pub fn take_changes(&mut self, no_room: impl Fn(HostId) -> bool) -> Changes {
        let last_id = self.unsaved.last_id;
        let mut changes =
            std::mem::replace(&mut self.unsaved, Changes { last_id, ..Changes::default() });
        let lost =
            BTreeMap::from_iter(changes.points.extract_if(.., |_, (host, _)| no_room(*host)));
        for id in std::mem::take(&mut self.unsaved_runs) {
            let row = self.runs.get_mut(&id).map(|run| {
                for (_, points) in run.segments.iter().filter_map(|segment| lost.get(&segment.id)) {
                    run.lost_points += points.values().map(Vec::len).sum::<usize>() as u64;
                    self.changed.insert(id.clone());
                }
                run.row()
            });
            changes.runs.insert(id, row);
        }
        for key in std::mem::take(&mut self.unsaved_files) {
            let row = self.file(key.0, &key.1).map(LogFile::row);
            changes.logs.insert(key, row);
        }
        (self.unsaved_points, self.has_urgent_changes) = (0, false);
        changes
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.unsaved.last_id += 1;
        self.unsaved.last_id
    }

    /// The id comes from what the run is, so a command that runs with no server arrives at the same one.
    pub(super) fn create(&mut self, host: HostId, seed: &str, start_time: f64, now: f64) -> String {
        let mut hash = digest(&SHA256, seed.as_bytes());
        while self.is_on_record(&id_of(hash.as_ref())) {
            // With the time, a seed that comes again and again does not retrace all its earlier ids.
            hash = digest(&SHA256, &[hash.as_ref(), &start_time.to_le_bytes()].concat());
        }
        let id = id_of(hash.as_ref());
        self.ids.extend(number(&id));
        self.runs.insert(
            id.clone(),
            RunRecord { id: id.clone(), host, start_time, ..RunRecord::default() },
        );
        self.used.insert(id.clone(), now);
        self.new_runs += 1;
        id
    }

    /// The run, which is noted as changed.
    pub(super) fn edit(&mut self, id: &str) -> Option<&mut RunRecord> {
        let run = self.runs.get_mut(id)?;
        for set in [&mut self.changed, &mut self.unsaved_runs] {
            if !set.contains(id) {
                set.insert(id.into());
            }
        }
        Some(run)
    }

    pub(super) fn attempt(&self, key: &JobKey) -> Option<(&RunRecord, &Attempt)> {
        let run = self.runs.get(self.run_of_job.get(key)?)?;
        Some((run, run.attempts.iter().rfind(|attempt| key.names(attempt))?))
    }

    pub(super) fn edit_attempt(&mut self, key: &JobKey) -> Option<&mut Attempt> {
        let id = self.run_of_job.get(key)?.clone();
        self.edit(&id)?.attempts.iter_mut().rfind(|attempt| key.names(attempt))
    }

    /// The attempts in memory that were on a host, with their runs.
    pub(super) fn attempts_on(&self, host: HostId) -> impl Iterator<Item = (&RunRecord, &Attempt)> {
        let [first, end] = [host, host + 1].map(|host| JobKey { host, ..JobKey::default() });
        self.run_of_job.range(first..end).filter_map(|(key, _)| self.attempt(key))
    }

    pub(super) fn file(&self, host: HostId, path: &str) -> Option<&LogFile> {
        self.files.get(&host)?.get(path)
    }

    pub(super) fn edit_file(&mut self, host: HostId, path: &str) -> Option<&mut LogFile> {
        let file = self.files.get_mut(&host)?.get_mut(path)?;
        self.unsaved_files.insert((host, path.into()));
        Some(file)
    }

    /// Ends or revives a run, and deletes one that has turned out to be nothing. A run ends only
    /// when its logs have been read out, so that its last lines are part of the verdict.
    pub(super) fn settle(&mut self, id: &str, now: f64) {
        let Some(run) = self.runs.get(id) else { return };
        let is_alive = run.attempts.iter().any(|attempt| attempt.alive)
            || !run.is_superseded && run.segments.iter().any(|it| keeps_alive(it, run));
        let has_ended = !run.attempts.is_empty() && !is_alive;
        if run.attempts.is_empty() && run.segments.is_empty() || has_ended && !run.is_shown() {
            return self.delete(id);
        }
        if !run.attempts.is_empty()
            && has_ended != run.end_time.is_some()
            && let Some(run) = self.edit(id)
        {
            run.end_time = has_ended.then_some(now);
            self.index(id);
        }
        if let Some(time) = self.used.get_mut(id) {
            *time = now;
        }
    }

    /// Takes a run off the record, and returns it with its segments' points still stored.
    pub(super) fn remove(&mut self, id: &str) -> Option<RunRecord> {
        self.edit(id)?;
        self.ids.remove(&number(id)?);
        self.unload(id)
    }

    pub(super) fn delete(&mut self, id: &str) {
        for segment in self.remove(id).into_iter().flat_map(|run| run.segments) {
            self.unsaved.points.remove(&segment.id);
            self.unsaved.dropped_segments.push(segment.id);
        }
    }

    /// Points a run's jobs and files at it, after it has gained some.
    pub(super) fn index(&mut self, id: &str) {
        let Some(run) = self.runs.get_mut(id) else { return };
        run.host = run.head().map_or(run.host, |head| head.host);
        run.segments.sort_by_key(|segment| segment.id);
        for attempt in run.attempts.iter().filter(|_| !run.is_superseded) {
            self.run_of_job.insert(JobKey::of(attempt), id.into());
        }
        for segment in &run.segments {
            let file =
                self.files.get_mut(&segment.host).and_then(|it| it.get_mut(&segment.cursor.path));
            let known = file.and_then(|file| file.segments.get_mut(&segment.id));
            if let Some(known) = known.filter(|known| *known != id) {
                *known = id.into();
                self.unsaved_files.insert((segment.host, segment.cursor.path.clone()));
            }
            // Once a run has ended, the next may overwrite its log at any moment.
            if segment.has_new_lines {
                self.lines_due.insert(segment.id, (0.0, id.into()));
            }
        }
    }

    fn unload(&mut self, id: &str) -> Option<RunRecord> {
        let run = self.runs.remove(id)?;
        self.used.remove(id);
        for key in run.attempts.iter().map(JobKey::of) {
            if self.run_of_job.get(&key).is_some_and(|its| its == id) {
                self.run_of_job.remove(&key);
            }
        }
        Some(run)
    }
}

/// A login node only helps to read the output of a Slurm job whose processes are known.
fn keeps_alive(segment: &Segment, run: &RunRecord) -> bool {
    segment.cursor.open && !(segment.writer.is_some_and(|it| it.from_slurm) && run.has_processes())
}

/// The id that a run with this seed gets, unless another has it.
pub(super) fn first_id(seed: &str) -> String {
    id_of(digest(&SHA256, seed.as_bytes()).as_ref())
}

fn id_of(hash: &[u8]) -> String {
    hash.iter().take(4).map(|byte| format!("{byte:02x}")).collect()
}

fn number(id: &str) -> Option<u32> {
    u32::from_str_radix(id, 16).ok().filter(|_| id.len() == 8)
}
