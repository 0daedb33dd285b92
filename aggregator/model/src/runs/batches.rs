//! Applies what was read from a log: decides whose segment it is, and adds its points to that.

use std::collections::BTreeMap;

use gpuwatch_core::{
    compact::{self, Admission},
    redact,
    tail::estimated_times,
};
use gpuwatch_proto::{Cursor, LogBatch, Point, ProcessId, Sample};

use super::{
    new_files, progress_gaps,
    record::{MAX_SERIES, Segment},
    series::{Position, Series, places_of},
    summaries,
    table::{Reporter, RunTable},
};
use crate::changes::SegmentId;

const MAX_NAME_BYTES: usize = 512;
/// Of one run. Each takes memory, whether or not it is shown.
const MAX_SEGMENTS: usize = 4096;
/// A log whose steps keep going back is not starting over, but counting something else.
const MAX_ROUNDS: u32 = 64;

/// A segment, with its run.
type SegmentInRun = (SegmentId, String);

/// A batch, with its cursor taken out.
struct IncomingBatch<'a> {
    from: Reporter<'a>,
    cursor: &'a Cursor,
    batch: &'a LogBatch,
    /// When the log was last written.
    write_time: f64,
    now: f64,
}

impl RunTable {
    /// The stored runs that a batch may go on from.
    pub fn missing_for_batch(&self, from: Reporter<'_>, batch: &LogBatch) -> Vec<String> {
        let file = batch.cursor.as_ref().and_then(|cursor| self.file(from.host, &cursor.path));
        let Some(file) = file else { return Vec::new() };
        let is_changing = batch.cursor.as_ref().is_some_and(|it| it.writer != file.cursor.writer);
        let followed =
            file.segments.values().filter_map(|id| self.runs.get(id)).flat_map(|run| &run.follows);
        let ids = file
            .segments
            .values()
            .chain(followed)
            .chain(file.earlier_run.iter().filter(|_| is_changing));
        ids.filter(|id| !self.is_loaded(id) && self.is_on_record(id)).cloned().collect()
    }

    pub fn take_batch(&mut self, from: Reporter<'_>, mut batch: LogBatch, now: f64) {
        let times = estimated_times(&batch);
        for (sample, estimate) in batch.samples.iter_mut().zip(times) {
            let estimate = estimate.map(|time| (time * 1000.0).round() / 1000.0);
            sample.time = sample.time.or(estimate).filter(|time| time.is_finite());
        }
        let Some(mut cursor) = batch.cursor.take() else { return };
        if !self.claim_file(from, &cursor, batch.job.is_some()) {
            return;
        }
        let parser = std::mem::take(&mut cursor.parser);
        let write_time = now - batch.idle_seconds.clamp(0.0, now).max(0.0);
        let arrival = IncomingBatch { from, cursor: &cursor, batch: &batch, write_time, now };
        let targets = self.place(&arrival);
        if let Some(file) = self.edit_file(from.host, &cursor.path) {
            (file.cursor, file.read_time) = (Cursor { parser, ..cursor.clone() }, now);
            if file.login.is_none() && batch.summary.as_ref().is_none_or(|it| it.error.is_none()) {
                file.login = Some(from.login.into());
            }
        }
        for target in targets {
            self.feed(target, &arrival);
        }
    }

    /// The segments that a batch is of: one for each of its writers.
    fn place(&mut self, arrival: &IncomingBatch<'_>) -> Vec<SegmentInRun> {
        let IncomingBatch { from, cursor, batch, .. } = *arrival;
        let Some(file) = self.file(from.host, &cursor.path) else { return Vec::new() };
        let find = |(id, run): (&SegmentId, &String)| {
            let run = self.runs.get(run)?;
            Some((run, run.segment(*id)?))
        };
        let current = Vec::from_iter(file.segments.iter().filter_map(find));
        let targets = Vec::from_iter(current.iter().map(|(run, it)| (it.id, run.id.clone())));
        let last =
            current.iter().find(|(_, it)| it.writer == cursor.writer).or(current.first()).copied();
        let is_same_segment = last.is_some_and(|(_, it)| it.cursor.segment == cursor.segment);
        let is_same_file = last.is_some_and(|(_, it)| it.cursor.generation == cursor.generation);
        let last_writer = last.and_then(|(_, segment)| segment.writer);
        // A job's last bytes come after it has gone, and so may all of a brief one's.
        let job =
            batch.job.or(cursor.writer.filter(|it| !is_same_segment || Some(*it) != last_writer));
        let job =
            job.filter(|job| Some(*job) == last_writer || self.attempt(&from.key(*job)).is_some());
        let is_alive =
            |job: ProcessId| self.attempt(&from.key(job)).is_some_and(|(_, it)| it.alive);

        match (job, last) {
            (Some(job), Some((run, segment))) if is_same_segment && last_writer == Some(job) => {
                let has_failed = batch.summary.as_ref().is_some_and(|it| it.cause.is_some());
                let is_next_trials = run.is_superseded && (segment.series.is_empty() || has_failed);
                if is_next_trials {
                    self.begin(arrival, Some(job), cursor.segment_start)
                } else {
                    targets
                }
            }
            (Some(job), Some(_))
                if is_same_segment && is_same_file && last_writer.is_none_or(is_alive) =>
            {
                Vec::from_iter(self.hand_over(&targets[0], from, job))
            }
            (Some(job), _) => self.begin(arrival, Some(job), cursor.segment_start),
            (None, Some(_)) if is_same_segment && is_same_file => targets,
            (None, Some((run, segment)))
                if is_same_segment
                    && !batch.samples.is_empty()
                    && new_files::is_rotation(run, segment, cursor, batch) =>
            {
                targets
            }
            (None, None)
                if batch.samples.is_empty()
                    && cursor.writer.is_none()
                    && cursor.owner.is_none() =>
            {
                self.begin(arrival, None, cursor.segment_start)
            }
            // Points or a job will tell whose these bytes are. A rotated log may end in the new file.
            (None, _) if batch.samples.is_empty() => {
                if let Some((id, run)) =
                    targets.first().filter(|_| is_same_segment && cursor.follows_rotation)
                {
                    let segment = self.edit(run).and_then(|run| run.segment_mut(*id));
                    segment.into_iter().for_each(|it| {
                        it.summary = summaries::of(batch, &it.summary, it, arrival.write_time)
                    });
                }
                self.close(&targets, arrival.now);
                Vec::new()
            }
            (None, _) => self.begin(arrival, None, cursor.segment_start),
        }
    }

    /// Ends the file's segments, and begins one for each of its present writers.
    fn begin(
        &mut self,
        arrival: &IncomingBatch<'_>,
        job: Option<ProcessId>,
        start: u64,
    ) -> Vec<SegmentInRun> {
        let IncomingBatch { from, cursor, now, .. } = *arrival;
        let Some(file) = self.edit_file(from.host, &cursor.path) else { return Vec::new() };
        let before = Vec::from_iter(std::mem::take(&mut file.segments));
        let mut earlier =
            file.earlier_run.take().filter(|_| file.cursor.generation == cursor.generation);
        for (segment, id) in &before {
            let Some(run) = self.edit(id) else { continue };
            let Some(segment) = run.segment(*segment) else { continue };
            if segment.cursor.generation != cursor.generation || segment.is_shared() {
                earlier = None;
            } else if run.is_shown() || run.is_earlier {
                earlier = Some(id.clone());
                // A log with no known job has ended once another writes after it.
                run.end_time = run.end_time.or(run.attempts.is_empty().then_some(run.last_write));
            }
        }
        self.close(&before, now);
        let is_over = |id: &String| {
            let mut attempts = self.runs.get(id).into_iter().flat_map(|run| &run.attempts);
            cursor.other_writers.is_empty() && !attempts.any(|it| it.alive && it.host == from.host)
        };
        let follows = earlier.clone().filter(is_over);

        let mut targets = Vec::new();
        for writer in [job].into_iter().chain(cursor.other_writers.iter().copied().map(Some)) {
            let known = writer.and_then(|job| self.attempt(&from.key(job)));
            let (id, launch) = match known {
                Some((run, attempt)) => (run.id.clone(), attempt.launch),
                None if writer.is_some() => continue,
                None => (self.create_for_log(arrival), self.next_id()),
            };
            let (host, segment) = (from.host, self.next_id());
            let Some(run) = self.edit(&id) else { continue };
            let is_before =
                |it: &&Segment| it.launch == launch && it.file() == (host, &*cursor.path);
            let round = run.segments.iter().filter(is_before).count() as u32;
            let is_new_file = round == 0 && start == 0;
            let began = cursor.created.filter(|_| is_new_file).unwrap_or(cursor.modified);
            let cursor = cursor.clone();
            let new = Segment {
                id: segment,
                host,
                cursor,
                writer,
                launch,
                round,
                start,
                began,
                ..Segment::default()
            };
            if run.segments.len() >= MAX_SEGMENTS {
                let spare =
                    run.segments.iter().position(|it| it.series.is_empty() && !it.cursor.open);
                let Some(spare) = spare else {
                    run.lost_points += arrival.batch.samples.len() as u64;
                    continue;
                };
                run.segments.remove(spare);
            }
            // Most runs have one, and a `Vec` would make room for four.
            run.segments.reserve_exact(1);
            run.segments.push(new);
            run.follows.extend(follows.clone().filter(|it| *it != id && !run.follows.contains(it)));
            targets.push((segment, id));
        }
        if let Some(file) = self.edit_file(from.host, &cursor.path) {
            (file.segments, file.earlier_run) = (BTreeMap::from_iter(targets.clone()), earlier);
        }
        for (_, id) in &targets {
            self.decide_restart(id, now);
        }
        self.has_urgent_changes = true;
        self.targets_of(arrival)
    }

    fn targets_of(
        &self,
        IncomingBatch { from, cursor, .. }: &IncomingBatch<'_>,
    ) -> Vec<SegmentInRun> {
        Vec::from_iter(
            self.file(from.host, &cursor.path).into_iter().flat_map(|it| it.segments.clone()),
        )
    }

    fn create_for_log(
        &mut self,
        &IncomingBatch { from, cursor, write_time, now, .. }: &IncomingBatch<'_>,
    ) -> String {
        let place =
            if cursor.segment == 0 { String::new() } else { format!(" {}", cursor.segment_start) };
        let seed = format!("{} {} {}{place}", from.host_name, cursor.generation, cursor.path);
        let id =
            self.create(from.host, &seed, if cursor.segment == 0 { now } else { write_time }, now);
        self.edit(&id).into_iter().for_each(|run| run.is_earlier = cursor.is_earlier);
        id
    }

    fn close(&mut self, targets: &[SegmentInRun], now: f64) {
        for (segment, id) in targets {
            let is_open = self
                .runs
                .get(id)
                .and_then(|run| run.segment(*segment))
                .is_some_and(|it| it.cursor.open);
            if is_open
                && let Some(segment) = self.edit(id).and_then(|run| run.segment_mut(*segment))
            {
                segment.cursor.open = false;
                self.settle(id, now);
            }
        }
    }

    /// Gives a segment to the job that has been writing it all along.
    fn hand_over(
        &mut self,
        (segment, old_id): &SegmentInRun,
        from: Reporter<'_>,
        job: ProcessId,
    ) -> Option<SegmentInRun> {
        let (run, attempt) = self.attempt(&from.key(job))?;
        let (id, launch, has_points) = (run.id.clone(), attempt.launch, run.has_points());
        let old = self.edit(old_id)?;
        let at = old.segments.iter().position(|it| it.id == *segment)?;
        let had_writer = old.segments[at].writer.replace(job).is_some();
        (old.segments[at].launch, old.segments[at].round) = (launch, 0);
        // A run that was known by its log alone keeps its id.
        if old.attempts.is_empty() && old.is_shown() && !has_points {
            self.join(&id, old_id);
            return Some((*segment, old_id.clone()));
        }
        let moved = old.segments.remove(at);
        let mut follows = if old.attempts.is_empty() { old.follows.clone() } else { Vec::new() };
        follows.extend((!had_writer && old.has_points()).then(|| old_id.clone()));
        let run = self.edit(&id)?;
        run.segments.push(moved);
        run.follows.extend(follows);
        self.index(&id);
        if self
            .runs
            .get(old_id)
            .is_some_and(|old| old.attempts.is_empty() && old.segments.is_empty())
        {
            self.delete(old_id);
        }
        Some((*segment, id))
    }

    fn feed(&mut self, mut target: SegmentInRun, arrival: &IncomingBatch<'_>) -> Option<()> {
        let IncomingBatch { cursor, batch, write_time, now, .. } = *arrival;
        let segment = self.edit(&target.1)?.segment_mut(target.0)?;
        if segment.cursor.generation != cursor.generation {
            (segment.start, segment.is_at_new_file) = (0, true);
        }
        if !batch.samples.is_empty() && std::mem::take(&mut segment.is_at_new_file) {
            new_files::enter(segment, cursor, batch);
        }
        let (writer, mut samples) =
            (segment.writer, if segment.is_shared() { &[] } else { &batch.samples[..] });
        loop {
            let taken = self.append(&target, arrival, samples)?;
            let Some(next) = samples.get(taken) else { break };
            let segment = self.edit(&target.1)?.segment_mut(target.0)?;
            (segment.cursor.offset, segment.cursor.anchor_end) = (next.offset, 0);
            target = self.begin(arrival, writer, next.offset).pop()?;
            samples = &samples[taken..];
        }

        let (id, run) = (target.0, self.edit(&target.1)?);
        let attempt_time = run.attempts.last().map_or(0.0, |attempt| attempt.start_time);
        let before = std::mem::take(&mut run.segment_mut(id)?.summary);
        progress_gaps::record(&mut run.gaps, (batch, &before), write_time, attempt_time);
        run.last_write = run.last_write.max(write_time);
        // A job that came and went unseen, in a log that was found through another.
        if run.attempts.is_empty() && cursor.owner.is_some() && !cursor.open {
            run.end_time = Some(run.last_write);
        }
        let is_undecided = !run.follows.is_empty();
        let segment = run.segment_mut(id)?;
        segment.summary = summaries::of(batch, &before, segment, write_time);
        segment.cursor.clone_from(cursor);
        segment.has_new_lines = true;
        self.lines_due.entry(id).or_insert_with(|| (now, target.1.clone()));
        self.split_off_trial(&target, arrival.from, write_time, now);
        self.settle(&target.1, now);
        if is_undecided {
            self.decide_restart(&target.1, now);
        }
        Some(())
    }

    /// Adds samples to a segment until its steps start over. Returns how many it took.
    fn append(
        &mut self,
        (id, run): &SegmentInRun,
        arrival: &IncomingBatch<'_>,
        samples: &[Sample],
    ) -> Option<usize> {
        let run = self.runs.get_mut(run)?;
        let at = run.segments.binary_search_by_key(id, |segment| segment.id).ok()?;
        let names = &arrival.batch.names;
        let mut places = places_of(names, &run.segments[at].series);
        let (earlier, rest) = run.segments.split_at_mut(at);
        let (segment, later) = rest.split_first_mut()?;
        let mut others = None;
        let may_start_over = segment.writer.is_some() && segment.round < MAX_ROUNDS;
        let mut taken = 0;
        for line in samples.chunk_by(|a, b| a.offset == b.offset) {
            let lead = line.iter().find(|it| places.get(it.name as usize) == Some(&Some(0)));
            let starts_over = |it: &Sample| {
                segment.series[0].replaying == 0
                    && segment.series[0].starts_over_at(Position::of(it))
            };
            let series =
                |segments: &[Segment]| segments.iter().map(|it| it.series.len()).sum::<usize>();
            let has_room =
                || series(earlier) + series(later) + segment.series.len() <= MAX_SERIES / 2;
            if may_start_over && lead.is_some_and(starts_over) && has_room() {
                break;
            }
            taken += line.len();
            for sample in line {
                let Some(name) = names.get(sample.name as usize) else { continue };
                if places[sample.name as usize].is_none() {
                    let count = || series(earlier) + series(later);
                    let has_room =
                        *others.get_or_insert_with(count) + segment.series.len() < MAX_SERIES;
                    match admit(segment, name, sample.value, has_room) {
                        Admission::Refuse => continue,
                        Admission::Replace(_) => places = places_of(names, &segment.series),
                        Admission::Admit => {}
                    }
                    self.unsaved.last_id += 1;
                    let before = earlier.iter().rfind(|it| it.file() == segment.file());
                    let before = before.and_then(|it| it.series.iter().find(|it| it.name == *name));
                    let base = before.map_or(0, |before| before.base + before.count);
                    places[sample.name as usize] = Some(segment.series.len());
                    segment.series.push(Series {
                        id: self.unsaved.last_id,
                        name: name.clone(),
                        base,
                        ..Series::default()
                    });
                }
                let series = &mut segment.series[places[sample.name as usize]?];
                if series.skips(sample.value) {
                    continue;
                }
                let Sample { value, step, epoch, time, offset, .. } = *sample;
                let (time, index) = (time.or(Some(arrival.now)), series.base + series.count);
                series.put(series.count, value, Position::of(sample));
                let (_, points) = self
                    .unsaved
                    .points
                    .entry(*id)
                    .or_insert_with(|| (segment.host, BTreeMap::new()));
                let points = points.entry((series.id, arrival.cursor.generation)).or_default();
                points.push(Point { value, step, epoch, time, offset, index });
                self.unsaved_points += 1;
            }
        }
        Some(taken)
    }
}

/// Makes room for a new name among a segment's series, or counts it as left out.
fn admit(segment: &mut Segment, name: &str, value: f64, has_room: bool) -> Admission {
    // An agent of an earlier version may not know that the name is a secret's.
    if redact::is_secret_number(name, value) {
        return Admission::Refuse;
    }
    let admission = match has_room && name.len() <= MAX_NAME_BYTES {
        true => compact::admit(name, segment.series.iter().map(|it| (it.name.as_str(), it.count))),
        false => Admission::Refuse,
    };
    match admission {
        Admission::Admit => {}
        Admission::Replace(at) => {
            compact::count_left_out(&mut segment.left_out, &segment.series.remove(at).name)
        }
        Admission::Refuse => compact::count_left_out(&mut segment.left_out, name),
    }
    admission
}
