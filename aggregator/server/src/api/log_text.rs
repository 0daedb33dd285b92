//! Streams the text of a run's log from its host or, failing that, its saved last lines.

use std::{ops::Range, time::Duration};

use async_stream::try_stream;
use futures_util::{StreamExt, stream};
use gpuwatch_core::{
    redact,
    tail::{ANCHOR_BYTES, PANE_PREFIX, has_anchor},
    text::{MAX_PIECE_BYTES, WholeLines},
};
use gpuwatch_model::{changes::LastLines, runs::LogPlace, units};
use gpuwatch_proto::{FollowLogRequest, FollowLogResponse, LogText, PointId, ReadText, Run};
use tokio::time::sleep;
use tonic::{Code, Status};

use super::reply::Replies;
use crate::{clock::wall, database, engine::Engine, link::Urgency};

const RETRY: Duration = Duration::from_secs(1);
/// Enough to show a file's encoding.
const HEAD_BYTES: u32 = 2;

/// One of a run's logs. Its path comes from the model, never from the client.
struct Log {
    engine: Engine,
    run: Run,
    path: String,
}

pub async fn follow(
    engine: Engine,
    run: Run,
    request: FollowLogRequest,
) -> Result<Replies<FollowLogResponse>, Status> {
    let FollowLogRequest { last_bytes, offset, bytes_before, bytes_after, .. } = request;
    if [last_bytes.is_some(), offset.is_some(), request.point.is_some()]
        .into_iter()
        .filter(|it| *it)
        .count()
        > 1
    {
        return Err(Status::invalid_argument("give only one of last_bytes, offset and point"));
    }
    let (number, point) = match request.point {
        Some(point) => find_point(&engine, &run, point).await.map(|(log, at)| (log, Some(at)))?,
        None => (request.log, None),
    };
    let log = Log { path: path_of(&run, number)?, engine, run };
    let place = point.as_ref().map(|point| point.offset).or(offset);
    let mut file = match (log.head().await, place) {
        (Ok(file), None) => file,
        (Err(why), None) => {
            let saved = FollowLogResponse { log: number, ..log.saved(why, last_bytes).await? };
            return Ok(stream::iter([Ok(saved)]).boxed());
        }
        (head, Some(place)) => log.holding(head, place, point.map(|it| it.generation)).await?,
    };
    let start = match place {
        Some(place) => place.saturating_sub(bytes_before),
        None => last_bytes.map_or(0, |last| file.size.saturating_sub(last)),
    };
    // What other jobs wrote to the file before is left out, unless a place in that is asked for.
    let start = start.max(log.find().await?.bytes.start.min(place.unwrap_or(u64::MAX)));
    let end = place.zip(bytes_after).map(|(place, after)| place.saturating_add(after));
    let stop_at_end = request.stop_at_end || end.is_some();
    let mut lines = WholeLines::new(&file.bytes, start);

    Ok(Box::pin(try_stream! {
        let (mut is_last_pass, mut place) = (stop_at_end, place);
        let reply = |text: String, span: Range<u64>, place: &mut Option<u64>| {
            (!text.is_empty()).then(|| FollowLogResponse {
                text,
                saved_because: None,
                offset: Some(span.start),
                end_offset: Some(span.end),
                at_place: place.take_if(|place| span.end > *place).is_some(),
                log: number,
            })
        };
        loop {
            // A piece ends at the place, so that the next starts with it.
            let stops = [place, end].into_iter().flatten().filter(|stop| *stop > lines.offset());
            let limit = stops.fold(MAX_PIECE_BYTES.into(), |limit: u64, stop| limit.min(stop - lines.offset()));
            if end.is_some_and(|end| end <= lines.offset() && end < file.size) {
                // What is left is part of a line, and perhaps of a secret.
                return;
            }
            let piece = match log.read(lines.offset(), limit as u32, !is_last_pass).await {
                Err(status) if !is_last_pass && [Code::Unavailable, Code::NotFound].contains(&status.code()) => {
                    sleep(RETRY).await;
                    is_last_pass = log.has_ended().await?;
                    continue;
                }
                piece => piece?,
            };
            let is_rotated = piece.inode != file.inode || piece.size < lines.offset();
            let text = if is_rotated { lines.restart() } else { lines.push(&piece.bytes) };
            place.take_if(|_| is_rotated);
            if let Some(reply) = reply(text, lines.span(), &mut place) {
                yield reply;
            }
            if stop_at_end && lines.offset() >= file.size || !is_rotated && piece.bytes.is_empty() && is_last_pass {
                break;
            }
            file.inode = piece.inode;
            is_last_pass |= piece.bytes.is_empty() && log.has_ended().await?;
        }
        if let Some(reply) = reply(lines.restart(), lines.span(), &mut place) {
            yield reply;
        }
    }))
}

fn path_of(run: &Run, log: u32) -> Result<String, Status> {
    match run.logs.get(log as usize) {
        Some(path) if path.starts_with(PANE_PREFIX) => Err(Status::failed_precondition(format!(
            "the output is in {path}, not in a file. Attach to it with tmux"
        ))),
        Some(path) => Ok(path.clone()),
        None => {
            let why = run.no_curve_reason.as_ref().filter(|_| run.logs.is_empty());
            let why = why
                .cloned()
                .unwrap_or_else(|| format!("it has {}, counted from 0", run.logs.len()));
            Err(Status::not_found(format!("run {} has no such log: {why}", run.id)))
        }
    }
}

/// Where a point's line starts.
struct LineStart {
    generation: u32,
    offset: u64,
}

/// Which of the run's logs gave a point, and where.
async fn find_point(
    engine: &Engine,
    run: &Run,
    point: PointId,
) -> Result<(u32, LineStart), Status> {
    let (index, missing) =
        (point.index, format!("run {} has no point {} of {:?}", run.id, point.index, point.curve));
    let found = engine.fleet.ask_of_run(&run.id, move |model, id| {
        let (plans, mut unsaved) = model.runs.curves(id, &model.registry)?;
        let plan = plans.into_iter().find(|plan| plan.name == point.curve && index < plan.count)?;
        let part = plan.parts.into_iter().rfind(|part| part.first <= index)?;
        Some((
            model.runs.log_name(id, part.segment, &model.registry)?,
            unsaved.remove(&part.segment),
            part,
        ))
    });
    let (name, unsaved, part) = found.await?.ok_or(Status::not_found(&missing))?;
    let place = database::query(&engine.store, move |it| {
        it.place(&part, index, &unsaved.unwrap_or_default())
    });
    let (generation, offset) = place.await?.ok_or(Status::not_found(missing))?;
    // A file that several hosts read is listed once.
    let log = run
        .logs
        .iter()
        .position(|it| *it == name)
        .or_else(|| run.logs.iter().position(|it| name.ends_with(it)));
    Ok((
        log.ok_or_else(|| gone(&format!("{name} is another run's now")))? as u32,
        LineStart { generation, offset },
    ))
}

fn gone(why: &str) -> Status {
    Status::failed_precondition(format!("that place in the log is gone: {why}"))
}

impl Log {
    /// The file's first bytes, if it is still this run's.
    async fn head(&self) -> Result<LogText, Status> {
        // Nobody follows an ended run's log, so the model cannot know that it was overwritten.
        if self.run.end_time.is_some() {
            let cursor = self.find().await?.cursor;
            let offset = cursor.anchor_end.saturating_sub(ANCHOR_BYTES);
            let end = self.read(offset, ANCHOR_BYTES as u32, false).await?;
            if !has_anchor(&cursor, offset, &end.bytes) {
                return Err(self.taken_over());
            }
        }
        self.read(0, HEAD_BYTES, false).await
    }

    /// The file's head, if the file still has what was at this offset in that generation.
    async fn holding(
        &self,
        head: Result<LogText, Status>,
        offset: u64,
        generation: Option<u32>,
    ) -> Result<LogText, Status> {
        let head = head.map_err(|why| match why.code() {
            Code::NotFound | Code::FailedPrecondition => gone(why.message()),
            _ => why,
        })?;
        let cursor = self.find().await?.cursor;
        let is_another_file = generation.is_some_and(|generation| {
            generation != cursor.generation || cursor.inode.is_some_and(|it| it != head.inode)
        });
        if is_another_file || offset > head.size {
            return Err(gone(&format!("{} has been rotated or written over", self.path)));
        }
        Ok(head)
    }

    /// The saved last lines, in place of a log that cannot be read.
    async fn saved(
        &self,
        why: Status,
        last_bytes: Option<u64>,
    ) -> Result<FollowLogResponse, Status> {
        let path = self.path.clone();
        let segments = self.engine.fleet.ask_of_run(&self.run.id, move |model, id| {
            let segments = model.runs.segments_named(id, &path, &model.registry).into_iter();
            Vec::from_iter(segments.map(|it| (it.id, model.runs.unsaved_last_lines(it.id))))
        });
        let segments = segments.await?;
        let latest = database::query(&self.engine.store, |queries| {
            let mut saved = segments.into_iter().map(|(id, unsaved)| {
                unsaved.map_or_else(|| queries.last_lines(id), |it| Ok(Some(it)))
            });
            saved.find_map(Result::transpose).transpose()
        });
        let Some(LastLines { text, time }) = latest.await? else { return Err(why) };
        let text = redact::text(&text);
        let from = last_bytes.map_or(0, |last| (text.len() as u64).saturating_sub(last)) as usize;
        let mut starts = text.match_indices(['\n', '\r']).map(|(end, _)| end + 1);
        let start = if from == 0 { 0 } else { starts.find(|at| *at >= from).unwrap_or(text.len()) };
        let age = units::duration(wall() - time);
        let because = format!("these are the last lines, as saved {age} ago: {}", why.message());
        Ok(FollowLogResponse {
            text: text[start..].into(),
            saved_because: Some(because),
            ..FollowLogResponse::default()
        })
    }

    async fn find(&self) -> Result<LogPlace, Status> {
        let path = self.path.clone();
        let found = self
            .engine
            .fleet
            .ask_of_run(&self.run.id, move |model, id| {
                model.runs.find_log(id, &path, &model.registry)
            })
            .await?;
        found.ok_or_else(|| self.taken_over())
    }

    fn taken_over(&self) -> Status {
        Status::failed_precondition(format!(
            "a later run has taken over {}. This run's curves are still there",
            self.path
        ))
    }

    async fn read(&self, offset: u64, limit: u32, wait: bool) -> Result<LogText, Status> {
        let (Self { engine, path, .. }, LogPlace { host, login, cursor, bytes }) =
            (self, self.find().await?);
        // A host would send a padded file's NULs at once, so the wait for more text is made here.
        let text_end = cursor.padded_size.map_or(u64::MAX, |_| cursor.anchor_end).min(bytes.end);
        if wait && offset >= text_end {
            sleep(RETRY).await;
        }
        let file = cursor.rotated_path.unwrap_or(cursor.path);
        let request = ReadText { id: 0, path: file, owner: cursor.owner, offset, limit, wait };
        match engine.links.read_text(&host, login.as_deref(), request, Urgency::Now).await {
            Some(LogText { error: Some(why), .. }) => {
                Err(Status::not_found(format!("{path} cannot be read: {why}")))
            }
            Some(mut text) => {
                text.size = text.size.min(text_end.max(offset));
                text.bytes.truncate(text_end.saturating_sub(offset).min(limit.into()) as usize);
                Ok(text)
            }
            None => Err(Status::unavailable(format!(
                "the log is on {host}, which is out of contact. `aggregator status` says why"
            ))),
        }
    }

    async fn has_ended(&self) -> Result<bool, Status> {
        let found =
            self.engine.fleet.ask_of_run(&self.run.id, |model, id| model.run(id, wall())).await?;
        Ok(found.is_none_or(|run| run.end_time.is_some()))
    }
}
