//! Converts format 1's runs, which were spread over ten tables, to records and chunks.

use std::collections::{BTreeSet, HashMap};

use gpuwatch_model::{
    changes::LastLines,
    registry::HostId,
    runs::{
        Attempt, LogFile, Position, ProgressGaps, RecordedGpuError, RunRecord, Segment, Series,
    },
};
use gpuwatch_proto::{Cursor, EventKind, Job, Point, ProcessId};
use rusqlite::{Connection, Result};

use super::{
    blob,
    sql::{Sql, message},
};
use crate::runs::{chunks::ChunkWriter, rows};

/// What a point takes if none of its figures compress, and the least room that the rest needs.
const POINT_BYTES: i64 = 22;
const LEAST_BYTES: i64 = 1 << 20;
const OLD_TABLES: &str = "points restarts echoes curves old_last_lines rhythms gpu_errors run_logs old_logs attempts old_runs";

/// A row of `old_logs`.
struct OldLog {
    host: HostId,
    file: LogFile,
    has_cursor: bool,
    /// The run that it last fed, and the last generation known to be that run's.
    run: Option<(String, u32)>,
}

struct Conversion<'a> {
    db: &'a Connection,
    logs: HashMap<i64, OldLog>,
    last_id: u64,
    /// How many points have been converted.
    points: u64,
    progress: &'a mut dyn FnMut(u64),
}

/// The run that is being converted.
struct Draft {
    run: RunRecord,
    /// Its launches, oldest first.
    launches: Vec<u64>,
    /// The place of each segment, by its launch and its log.
    places: HashMap<(u64, i64), usize>,
}

pub fn estimated_bytes(db: &Connection) -> Result<u64> {
    let sql = "SELECT (SELECT total(stored) * ?1 + total(length(name) + 100) FROM curves)
                   + (SELECT total(length(text)) / 2 FROM last_lines)
                   + (SELECT total(2 * length(job) + 500) FROM attempts)
                   + (SELECT total(2 * length(cursor) + 500) FROM logs)
                   + (SELECT total(length(detail)) + 100 * count(*) FROM events) + ?2";
    Ok(db.value::<f64>(sql, [POINT_BYTES, LEAST_BYTES])?.unwrap_or(0.0) as u64)
}

pub fn convert(db: &Connection, progress: &mut dyn FnMut(u64, u64)) -> Result<()> {
    db.execute_batch(
        "INSERT OR IGNORE INTO hosts (name)
             SELECT host FROM old_runs UNION SELECT host FROM attempts UNION SELECT host FROM old_logs;
         UPDATE hosts SET logins = coalesce((
             SELECT json_group_array(login) FROM (SELECT DISTINCT login FROM old_logs WHERE host = hosts.name AND login NOTNULL)
             HAVING count(*) > 0), json_array(name))",
    )?;
    let total = db.value::<i64>("SELECT sum(stored) FROM curves", [])?.unwrap_or(0).cast_unsigned();
    let last_id = db.value::<i64>("SELECT max(id) FROM attempts", [])?.unwrap_or(0).cast_unsigned();
    let progress = &mut |points| progress(points, total);
    let mut conversion = Conversion { db, logs: old_logs(db)?, last_id, points: 0, progress };
    for id in db.all("SELECT id FROM old_runs", [], |row| row.get::<_, String>(0))? {
        conversion.run(&id)?;
    }
    for OldLog { host, file, .. } in conversion.logs.values().filter(|log| log.has_cursor) {
        rows::put_log(db, &(*host, file.cursor.path.clone()), Some(&file.row()))?;
    }
    db.run("UPDATE counters SET last_id = ?", [conversion.last_id.cast_signed()])?;
    OLD_TABLES.split(' ').try_for_each(|table| db.execute_batch(&format!("DROP TABLE {table}")))
}

impl Conversion<'_> {
    fn run(&mut self, id: &str) -> Result<()> {
        let run = record(self.db, id)?;
        let mut launches =
            Vec::from_iter(BTreeSet::from_iter(run.attempts.iter().map(|it| it.launch)));
        launches.extend(launches.is_empty().then_some(0));
        let mut draft = Draft { run, launches, places: HashMap::new() };
        let sql = "SELECT log_id, launch, pid, start_ticks, boot_id = 'slurm', summary, lines_due NOTNULL
                   FROM run_logs LEFT JOIN attempts ON attempts.id = attempt_id WHERE run_logs.run_id = ?";
        let logs = self.db.all(sql, [id], |row| {
            let (launch, pid): (Option<i64>, Option<u32>) = (row.get(1)?, row.get(2)?);
            let writer = match pid {
                Some(pid) => Some(process(pid, row.get(3)?, row.get(4)?)),
                None => None,
            };
            Ok((row.get(0)?, launch.map(i64::cast_unsigned), writer, message(row, 5)?, row.get(6)?))
        })?;
        let mut own = HashMap::<i64, usize>::new();
        for (log, launch, writer, summary, has_new_lines) in logs {
            let launch = launch.unwrap_or(draft.launches[0]);
            let at = self.segment(&mut draft, launch, log);
            let segment = &mut draft.run.segments[at];
            (segment.writer, segment.summary, segment.has_new_lines) =
                (writer, summary.unwrap_or_default(), has_new_lines);
            if let Some(OldLog { file, run: Some((run, _)), .. }) = self.logs.get_mut(&log)
                && run == id
            {
                file.segments.insert(segment.id, id.into());
                segment.cursor.open = file.cursor.open;
            }
            own.insert(log, at);
        }
        let sql =
            "SELECT id, name, log_id, count, replaying FROM curves WHERE run_id = ? ORDER BY id";
        let curves: Vec<(i64, String, i64, i64, i64)> =
            self.db.all(sql, [id], |row| row.try_into())?;
        for (curve, name, log, count, replaying) in &curves {
            // The suffix of a second log's curve is now worked out when it is shown.
            let plain = name.rsplit_once(" (").map(|(plain, _)| plain);
            let plain =
                plain.filter(|plain| curves.iter().any(|it| it.1 == *plain && it.2 != *log));
            let Some(last) =
                self.curve(&mut draft, (*curve, plain.unwrap_or(name)), *log, *count, *replaying)?
            else {
                continue;
            };
            let sql = "SELECT log_id FROM echoes WHERE curve_id = ?1
                       UNION SELECT log_id FROM run_logs WHERE run_id = ?2 AND feeder_id = ?3 AND log_id != ?3";
            for copy in self.db.all(sql, (curve, id, log), |row| row.get::<_, i64>(0))? {
                let copy = own.get(&copy).map(|at| &mut draft.run.segments[*at]);
                if let Some(copy) = copy.filter(|it| {
                    it.launch == last.0 && it.series.iter().all(|it| it.name != last.1.name)
                }) {
                    self.last_id += 1;
                    copy.series.push(Series {
                        id: self.last_id,
                        is_known_copy: true,
                        ..last.1.clone()
                    });
                }
            }
        }
        let sql = "SELECT log_id, time, text FROM old_last_lines WHERE run_id = ?";
        for (log, time, text) in self.db.all(sql, [id], |row| row.try_into())? {
            if let Some(at) = own.get(&log) {
                rows::put_last_lines(
                    self.db,
                    draft.run.segments[*at].id,
                    &blob::pack(&LastLines { time, text })?,
                )?;
            }
        }
        rows::put_run(self.db, id, Some(&draft.run.row()))
    }

    /// Cuts a curve at its restarts, and gives each stretch to one of the run's last launches.
    /// Returns the last stretch's launch and series.
    fn curve(
        &mut self,
        draft: &mut Draft,
        (curve, name): (i64, &str),
        log: i64,
        count: i64,
        replaying: i64,
    ) -> Result<Option<(u64, Series)>> {
        let sql = "SELECT position FROM restarts WHERE curve_id = ? AND position > 0 ORDER BY position DESC LIMIT ?";
        let mut starts: Vec<i64> =
            self.db.all(sql, (curve, draft.launches.len() as i64 - 1), |row| row.get(0))?;
        starts.push(0);
        starts.reverse();
        let launches = draft.launches[draft.launches.len() - starts.len()..].to_vec();
        let ends = starts.iter().skip(1).copied().chain([count]);
        let mut last = None;
        for ((start, end), launch) in starts.iter().copied().zip(ends).zip(launches) {
            let sql =
                "SELECT value, step, epoch, time, offset, position, generation, log_id FROM points
                       WHERE curve_id = ? AND position >= ? AND position < ? ORDER BY position";
            let points = self.db.all(sql, [curve, start, end], |row| {
                let unsigned =
                    |column| row.get::<_, Option<i64>>(column).map(|it| it.map(i64::cast_unsigned));
                let value = row.get::<_, Option<f64>>(0)?.unwrap_or(f64::NAN);
                let (offset, index) = (unsigned(4)?.unwrap_or(0), unsigned(5)?.unwrap_or(0));
                let point = Point {
                    value,
                    step: unsigned(1)?,
                    epoch: row.get(2)?,
                    time: row.get(3)?,
                    offset,
                    index,
                };
                Ok((point, row.get::<_, u32>(6)?, row.get::<_, i64>(7)?))
            })?;
            let Some(&(.., last_log)) = points.last() else { continue };
            let log = if end == count { log } else { last_log };
            let at = self.segment(draft, launch, log);
            let segment = &mut draft.run.segments[at];
            self.last_id += 1;
            let mut series = Series {
                id: self.last_id,
                name: name.into(),
                base: start.cast_unsigned(),
                ..Series::default()
            };
            let mut chunks = ChunkWriter::new(self.db, segment.id, segment.host);
            for stretch in points.chunk_by(|a, b| a.1 == b.1) {
                chunks.push((series.id, stretch[0].1), stretch.iter().map(|(point, ..)| *point))?;
            }
            chunks.finish()?;
            for (Point { value, step, epoch, index, .. }, ..) in &points {
                series.put(index - series.base, *value, Position { step: *step, epoch: *epoch });
            }
            series.count = (end - start).cast_unsigned();
            series.replaying = replaying.cast_unsigned().min(series.count);
            segment.series.push(series.clone());
            last = Some((launch, series));
            self.points += points.len() as u64;
            (self.progress)(self.points);
        }
        Ok(last)
    }

    /// The place of the segment for a launch and a log, which is added if need be.
    fn segment(&mut self, draft: &mut Draft, launch: u64, log: i64) -> usize {
        *draft.places.entry((launch, log)).or_insert_with(|| {
            self.last_id += 1;
            let mut segment = Segment { id: self.last_id, launch, ..Segment::default() };
            if let Some(OldLog { host, file, run, .. }) = self.logs.get(&log) {
                // A file that has passed to another run, or been started over, is of a later generation.
                let own = run.as_ref().filter(|(run, _)| *run == draft.run.id);
                let generation = own
                    .map_or(file.cursor.generation.wrapping_sub(1), |(_, generation)| *generation);
                let cursor =
                    Cursor { generation, open: false, parser: Vec::new(), ..file.cursor.clone() };
                (segment.host, segment.cursor) = (*host, cursor);
            }
            draft.run.segments.push(segment);
            draft.run.segments.len() - 1
        })
    }
}

fn old_logs(db: &Connection) -> Result<HashMap<i64, OldLog>> {
    let sql =
        "SELECT old_logs.id, hosts.id, path, login, cursor, open, read_time, run_id, run_generation
               FROM old_logs JOIN hosts ON hosts.name = host";
    let logs = db.all(sql, [], |row| {
        let (cursor, path, open) = (message::<Cursor>(row, 4)?, row.get(2)?, row.get(5)?);
        let (has_cursor, cursor) =
            (cursor.is_some(), Cursor { path, open, ..cursor.unwrap_or_default() });
        let file =
            LogFile { cursor, login: row.get(3)?, read_time: row.get(6)?, ..LogFile::default() };
        let run = row.get::<_, Option<String>>(7)?.zip(row.get(8)?);
        Ok((row.get(0)?, OldLog { host: row.get(1)?, file, has_cursor, run }))
    })?;
    Ok(logs.into_iter().collect())
}

/// A run without its segments.
fn record(db: &Connection, id: &str) -> Result<RunRecord> {
    let sql = "SELECT hosts.id, start_time, end_time, last_write FROM old_runs JOIN hosts ON hosts.name = host WHERE old_runs.id = ?";
    let (host, start_time, end_time, last_write) =
        db.first(sql, [id], |row| row.try_into())?.unwrap_or_default();
    let sql = "SELECT hosts.id, attempts.boot_id, pid, start_ticks, alive, login, job, start_time, launch, first_run_id, step_before, slurm
               FROM attempts JOIN hosts ON hosts.name = host WHERE run_id = ? ORDER BY attempts.id";
    let attempts = db.all(sql, [id], |row| {
        let boot_id: String = row.get(1)?;
        let process = process(row.get(2)?, row.get(3)?, boot_id == "slurm");
        Ok(Attempt {
            host: row.get(0)?,
            boot_id,
            alive: row.get(4)?,
            login: row.get(5)?,
            job: Job { id: Some(process), ..message(row, 6)?.unwrap_or_default() },
            start_time: row.get(7)?,
            launch: row.get::<_, i64>(8)?.cast_unsigned(),
            first_run_id: row.get(9)?,
            step_before: row.get::<_, Option<i64>>(10)?.map(i64::cast_unsigned),
            slurm: message(row, 11)?,
            ..Attempt::default()
        })
    })?;
    let gaps = db.first("SELECT * FROM rhythms WHERE run_id = ?", [id], |row| {
        Ok(ProgressGaps {
            progress_time: row.get("progress_time")?,
            attempt_time: row.get("attempt_time")?,
            longest_gap: row.get("longest_gap")?,
            gaps: row.get("gaps")?,
            lines: row.get("lines")?,
            burst: row.get("burst")?,
            is_watched: row.get("is_watched")?,
        })
    })?;
    let gpu_error =
        db.first("SELECT cause, time, is_fault FROM gpu_errors WHERE run_id = ?", [id], |row| {
            Ok(RecordedGpuError {
                cause: message(row, 0)?.unwrap_or_default(),
                time: row.get(1)?,
                is_fault: row.get(2)?,
            })
        })?;
    let sql = "SELECT iif(kind = ?2, time, NULL) FROM events WHERE run_id = ?1 AND kind IN (?2, ?3) ORDER BY time DESC, id DESC LIMIT 1";
    let stalled_since =
        db.value(sql, (id, EventKind::RunStalled as i32, EventKind::RunResumed as i32))?;
    Ok(RunRecord {
        id: id.into(),
        host,
        start_time,
        end_time,
        last_write,
        attempts,
        gaps,
        gpu_error: gpu_error.map(Box::new),
        stalled_since,
        ..RunRecord::default()
    })
}

fn process(pid: u32, start_ticks: i64, from_slurm: bool) -> ProcessId {
    ProcessId { pid, start_ticks: start_ticks.cast_unsigned(), from_slurm }
}
