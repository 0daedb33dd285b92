//! Makes one run of two, when a job turns out to be a restart, or one host's part of a larger job.
//! Until then it is a run of its own, so that nothing waits for a host that may never report.

use std::collections::BTreeMap;

use gpuwatch_proto::Word;

use super::{
    facts::RunFacts,
    launches,
    record::{Attempt, RunRecord},
    restarts,
    table::{JobKey, RunTable},
};
use crate::registry::Registry;

impl RunTable {
    /// The runs that have taken in a job whose own id began with `prefix`.
    pub fn heirs(&self, prefix: &str) -> Vec<String> {
        let is_heir = |run: &&RunRecord| {
            let mut former_ids = run.attempts.iter().map(|attempt| &attempt.first_run_id);
            !prefix.is_empty() && former_ids.any(|id| *id != run.id && id.starts_with(prefix))
        };
        self.runs.values().filter(is_heir).map(|run| run.id.clone()).collect()
    }

    /// Joins a run to one that it follows, as soon as it is known to be that job again.
    pub(super) fn decide_restart(&mut self, id: &str, now: f64) {
        for earlier_id in self.runs.get(id).map(|run| run.follows.clone()).unwrap_or_default() {
            let Some(run) = self.runs.get(id).filter(|run| !run.awaits_writer()) else { return };
            let earlier = self.runs.get(&earlier_id).filter(|earlier| earlier.id != id);
            let is_unseen = earlier.is_some_and(|earlier| earlier.is_earlier);
            match earlier.map_or(Some(false), |earlier| restarts::continues(run, earlier, now)) {
                None => {}
                Some(true) => return self.restart(id, &earlier_id, now),
                Some(false) => {
                    self.edit(id)
                        .into_iter()
                        .for_each(|run| run.follows.retain(|it| *it != earlier_id));
                    if is_unseen {
                        self.delete(&earlier_id);
                    }
                }
            }
        }
    }

    /// Makes one launch, and so one run, of the live attempts with this `key` that belong together.
    pub(super) fn gather(&mut self, key: &str) {
        let is_in_group =
            |it: &&Attempt| it.alive && launches::key(it).is_some_and(|its| its == key);
        let mut all = BTreeMap::new();
        for run in self.runs.values().filter(|run| run.is_live()) {
            for attempt in run.attempts.iter().filter(is_in_group) {
                all.entry(attempt.launch).or_insert_with(|| run.launch(attempt.launch));
            }
        }
        for team in launches::teams(all.into_values().collect()) {
            team[1..].iter().for_each(|other| self.merge_launches(other, &team[0]));
        }
    }

    /// A Slurm job can be reported twice: by a login node from the queue, and by its own node from
    /// its processes. The processes then say where it runs and whether it is alive.
    pub(super) fn join_slurm_views(&mut self, key: &JobKey) {
        let Some((run, own)) = self.attempt(key) else { return };
        let is_other_view = |it: &&Attempt| {
            (it.slurm_id(), it.user()) == (own.slurm_id(), own.user())
                && it.process().from_slurm != own.process().from_slurm
                && it.host != own.host
                && it.alive
                && it.job.training
        };
        let others = self.runs.values().filter(|other| other.id != run.id);
        let views = others.flat_map(|other| &other.attempts).filter(is_other_view);
        let Some(other) = views.min_by_key(|view| view.launch).map(JobKey::of) else { return };
        self.merge_launches(key, &other);
        let queued = if key.process.from_slurm { key } else { &other };
        self.edit_attempt(queued).into_iter().for_each(|attempt| attempt.alive = false);
    }

    /// Slurm starts a requeued job afresh, perhaps on another node, and usually starts its log over.
    pub(super) fn join_requeued(&mut self, key: &JobKey, now: f64) {
        let Some((run, own)) = self.attempt(key) else { return };
        let is_earlier_try = |earlier: &&RunRecord| restarts::is_requeue(own, earlier);
        let earlier = self
            .runs
            .values()
            .filter(is_earlier_try)
            .max_by(|a, b| a.start_time.total_cmp(&b.start_time));
        if let Some((id, earlier)) = earlier.map(|earlier| (run.id.clone(), earlier.id.clone())) {
            self.restart(&id, &earlier, now);
        }
    }

    /// Gives `whole` all that `part` has, and does away with that.
    pub(super) fn join(&mut self, part: &str, whole: &str) {
        if part != whole
            && self.is_loaded(whole)
            && let Some(part) = self.remove(part)
            && let Some(run) = self.edit(whole)
        {
            if !part.is_earlier {
                run.start_time = run.start_time.min(part.start_time);
                run.gaps = run.gaps.or(part.gaps);
            }
            run.last_write = run.last_write.max(part.last_write);
            run.lost_points += part.lost_points;
            run.gpu_error = run.gpu_error.take().or(part.gpu_error);
            run.end_time = run.end_time.and(part.end_time);
            run.attempts.extend(part.attempts);
            run.segments.extend(part.segments);
            run.follows.extend(part.follows);
            run.follows.retain(|id| *id != whole && *id != part.id);
        }
        self.index(whole);
    }

    fn merge_launches(&mut self, part: &JobKey, whole: &JobKey) {
        let find = |key| self.attempt(key).map(|(run, attempt)| (run.id.clone(), attempt.launch));
        let Some(((part, a), (whole, b))) = find(part).zip(find(whole)) else { return };
        let host = self.runs.get(&whole).map_or(0, |run| run.host);
        self.join(&part, &whole);
        if let Some(run) = self.edit(&whole) {
            relaunch(run, a.max(b), a.min(b));
            run.host = host;
        }
        self.index(&whole);
    }

    fn restart(&mut self, id: &str, earlier_id: &str, now: f64) {
        let Some(earlier) = self.runs.get(earlier_id) else { return };
        let is_unseen = earlier.is_earlier;
        let RunFacts { run: before, .. } = RunFacts::as_ended(earlier, &Registry::default(), now);
        let outcome =
            Some(before.outcome()).filter(|it| it.is_more_than_a_status()).and_then(Word::word);
        let ending =
            outcome.into_iter().chain(before.exit_status()).reduce(|a, b| format!("{a}, {b}"));
        // A shell that becomes the restart by `exec` may have been seen before the earlier job.
        let launch = self.next_id();
        let Some(run) = self.edit(id) else { return };
        let own = run
            .attempts
            .iter()
            .map(|it| it.launch)
            .chain(run.segments.iter().map(|it| it.launch))
            .max();
        relaunch(run, own.unwrap_or(0), launch);
        run.follows.clear();
        for attempt in run.attempts.iter_mut().filter(|attempt| attempt.launch == launch) {
            attempt.step_before = before.latest.iter().filter_map(|curve| curve.step).max();
            attempt.earlier_ending.clone_from(&ending);
            attempt.earlier_cause.clone_from(&before.cause);
        }
        if is_unseen { self.join(earlier_id, id) } else { self.join(id, earlier_id) }
    }
}

fn relaunch(run: &mut RunRecord, from: u64, to: u64) {
    let of_attempts = run.attempts.iter_mut().map(|attempt| &mut attempt.launch);
    let launches = of_attempts.chain(run.segments.iter_mut().map(|segment| &mut segment.launch));
    launches.filter(|launch| **launch == from).for_each(|launch| *launch = to);
}
