//! What is known of one job's logs, and when to look again.

use std::time::Duration;

use gpuwatch_proto::Purpose;

use super::{
    candidate::{Candidate, Strength},
    view::Views,
    waiting::Waiting,
};
use crate::{machine::OpenFiles, process::JobTree, tail::is_rotation};

pub(super) const SLURM_OUTPUT: &str = "Slurm sends its output there";
pub(super) const MAX_LOGS_PER_JOB: usize = 16;
const MAX_CANDIDATES: usize = 32;
/// A job whose pauses lead to no new log is looked at eagerly no more often than this, in the end.
const MAX_RESPITE: Duration = Duration::from_secs(600);
/// Just under two ticks of one second, so that a look is not put off to the third.
pub(super) const EAGER: Duration = Duration::from_millis(1900);
const STEADY: Duration = Duration::from_secs(10);
pub(super) const LAZY: Duration = Duration::from_secs(30);
/// A job opens its logs as it starts up, so a new one is looked at eagerly even if it has curves.
const STARTING: Duration = Duration::from_secs(10);
/// For this long, a job with no curve is looked at eagerly even if it seems to be asleep.
const YOUNG: Duration = Duration::from_secs(300);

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

#[derive(Default)]
pub(crate) struct Findings {
    pub candidates: Vec<Candidate>,
    pub output: Output,
    pub(super) is_piped: bool,
    pub(super) reads_terminal: bool,
    pub(super) waiting: Waiting,
    pub(super) cwd: Option<String>,
    pub(super) views: Views,
    pub(super) first_look: Duration,
    /// We were watching when it started, and so saw whichever job came just before it.
    pub(super) seen_from_birth: bool,
    /// When it last seemed to be done with a log, and how long after that a pause counts again.
    pub(super) last_pause: Option<Duration>,
    pub(super) respite: Duration,
    pub(super) last_look: Option<Duration>,
    pub(super) last_walk: Option<Duration>,
    /// Its processor time at the last update, and whether that had grown.
    pub(super) cpu_ticks: u64,
    pub(super) is_busy: bool,
}

impl Findings {
    /// What its process has been seen to wait for.
    pub fn purpose(&self) -> Purpose {
        self.waiting.purpose
    }

    /// A job with curves is no server, and one with no terminal has no prompt but in its log.
    pub(super) fn may_be_waiting(&self, has_curves: bool) -> bool {
        !self.is_busy && self.output != Output::Hidden && (!has_curves || self.reads_terminal)
    }

    pub(super) fn add_own_log(&mut self, job: &JobTree) {
        let Some(path) = job.own_log.clone() else { return };
        let reason = "`aggregator run` keeps its output there".into();
        self.add(Candidate::new(path, reason, Strength::Stream));
    }

    pub(super) fn add(&mut self, found: Candidate) {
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
                self.candidates.push(Candidate {
                    first_size: found.size,
                    is_surplus: true,
                    ..found
                });
                self.candidates.len() - 1
            }
        };
        if self.candidates[at].is_surplus {
            self.admit(at);
        }
        if self.candidates.len() > MAX_CANDIDATES {
            let spare = |it: &Candidate| it.is_surplus || it.strength > Strength::Named;
            self.candidates.remove(self.candidates.iter().rposition(spare).unwrap_or(at));
        }
    }

    /// Counts a candidate among the job's logs, if there is room or an old one gives way.
    fn admit(&mut self, at: usize) {
        let is_log = |it: &&Candidate| !it.is_surplus && it.strength <= Strength::Named;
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

    pub(super) fn add_outputs(&mut self, job: &JobTree) {
        let files = || job.outputs.iter().flatten().filter(|path| OpenFiles::is_file(path));
        // A file that may have several names is looked for under each.
        let is_sure =
            |path: &&String| job.outputs.iter().any(|names| names[..] == [(*path).clone()]);
        for path in files().filter(is_sure).cloned() {
            let reason = SLURM_OUTPUT.into();
            self.add(Candidate::new(path, reason, Strength::Stream));
        }
        self.output = match files().next() {
            _ if job.outputs.is_empty() => Output::Interactive,
            None => Output::Discarded,
            Some(_) => Output::File,
        };
    }

    pub(super) fn note_pause(&mut self, now: Duration) {
        let opens_logs = self.candidates.iter().any(|it| it.strength == Strength::Open);
        if opens_logs && self.last_pause.is_none_or(|last| now >= last + self.respite) {
            self.last_pause = Some(now);
            self.respite = (self.respite * 2).clamp(STARTING, MAX_RESPITE);
        }
    }

    /// It depends on earlier updates only, so that a look can be forecast.
    pub(super) fn is_due(&self, has_curves: bool, now: Duration) -> bool {
        let age = now.saturating_sub(self.first_look);
        let is_awake = age < YOUNG || self.is_busy;
        let has_paused = self.last_pause.is_some_and(|pause| now < pause + STARTING);
        let eager = age < STARTING || has_paused || (!has_curves && is_awake);
        // What it opens later is read from the top, so with curves there is no hurry.
        let calm = if has_curves { (age * 2 / 3).clamp(STEADY, LAZY) } else { STEADY };
        self.last_look.is_none_or(|last| now >= last + if eager { EAGER } else { calm })
    }

    /// Whether the log of a job that ended as this one started would by now be known as that job's.
    pub(super) fn knows_predecessor(&self) -> bool {
        self.seen_from_birth && self.last_look > Some(self.first_look)
    }

    /// Walking directories costs more than reading descriptors, most of all over NFS.
    pub(super) fn is_due_a_walk(&self, now: Duration) -> bool {
        now < self.first_look + YOUNG || self.last_walk.is_none_or(|last| now >= last + LAZY)
    }

    /// The job's terminal, if its output is to be found nowhere else.
    pub(super) fn only_terminal(&self) -> Option<&str> {
        match &self.output {
            Output::Terminal(terminal) if self.candidates.is_empty() => Some(terminal),
            _ => None,
        }
    }
}
