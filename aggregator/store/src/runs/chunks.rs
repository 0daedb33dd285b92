//! Writes a segment's points as chunks, merges the short ones, and thins a long curve's.

use std::collections::HashMap;

use gpuwatch_core::compact::{self, MAX_POINTS};
use gpuwatch_model::{
    changes::{Points, SegmentId, SeriesId},
    registry::HostId,
};
use gpuwatch_proto::Point;
use rusqlite::{Connection, Result};

use super::columns::Column;
use crate::db::{blob, sql::Sql};

/// A chunk is written once it has this many points.
const FULL_POINTS: usize = 100_000;
/// With fewer to a column, a chunk's own cost shows in the bytes that a point takes.
const SHORT_POINTS: usize = 128;
/// Smaller chunks share pages, which merging the others leaves mostly empty.
const SHORT_BYTES: usize = 16 << 10;
const MERGED_AT_ONCE: usize = 16;

const SHORT: u8 = 0;
const LONG: u8 = 1;
const THINNED: u8 = 2;

pub struct ChunkWriter<'a> {
    db: &'a Connection,
    segment: SegmentId,
    host: HostId,
    /// How many points each series has had, if they are to be thinned.
    counts: Option<HashMap<SeriesId, u64>>,
    points: Points,
    size: usize,
}

impl<'a> ChunkWriter<'a> {
    pub fn new(db: &'a Connection, segment: SegmentId, host: HostId) -> Self {
        Self { db, segment, host, counts: None, points: Points::new(), size: 0 }
    }

    /// Each series' points must come in order.
    pub fn push(
        &mut self,
        key: (SeriesId, u32),
        points: impl ExactSizeIterator<Item = Point>,
    ) -> Result<()> {
        self.size += points.len();
        self.points.entry(key).or_default().extend(points);
        if self.size >= FULL_POINTS {
            self.thin();
            if self.size >= FULL_POINTS / 2 {
                self.write(LONG)?;
            }
        }
        Ok(())
    }

    pub fn push_column(&mut self, column: &Column) -> Result<()> {
        self.push((column.series, column.generation), column.points()?.into_iter())
    }

    pub fn finish(mut self) -> Result<()> {
        self.thin();
        self.write(if self.size < SHORT_POINTS * self.points.len() { SHORT } else { LONG })
    }

    /// A bucket that spans two chunks keeps more than it need, which reading thins away.
    fn thin(&mut self) {
        let Some(counts) = &self.counts else { return };
        for ((series, _), points) in &mut self.points {
            compact::thin(points, counts.get(series).copied().unwrap_or(0), MAX_POINTS);
        }
        self.size = self.points.values().map(Vec::len).sum();
    }

    fn write(&mut self, kind: u8) -> Result<()> {
        let columns = Column::all(&std::mem::take(&mut self.points));
        self.size = 0;
        let Some(reach) = columns.iter().map(|column| column.last).max() else { return Ok(()) };
        let packed = blob::pack(&columns)?;
        let kind = match kind {
            _ if self.counts.is_some() => THINNED,
            _ if packed.len() < SHORT_BYTES => SHORT,
            kind => kind,
        };
        let row = (
            self.segment.cast_signed(),
            self.host,
            kind,
            reach.cast_signed(),
            packed.len() as i64,
            packed,
        );
        self.db.run("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }
}

/// A row of `chunks`, without its points.
struct Chunk {
    id: i64,
    host: HostId,
    kind: u8,
    reach: i64,
}

/// Rewrites a segment's chunks if that is due. With `is_over`, no more are expected.
pub fn compact(db: &Connection, segment: SegmentId, is_over: bool) -> Result<()> {
    let sql = "SELECT id, host_id, kind, reach FROM chunks WHERE segment = ? ORDER BY id";
    let chunks = db.all(sql, [segment.cast_signed()], |row| {
        let (id, host, kind, reach) = row.try_into()?;
        Ok(Chunk { id, host, kind, reach })
    })?;
    let Some(first) = chunks.first() else { return Ok(()) };
    let mut writer = ChunkWriter::new(db, segment, first.host);
    let short = chunks.iter().rev().take_while(|chunk| chunk.kind == SHORT).count();
    let rewritten = if is_thinning_due(&chunks) {
        writer.counts = Some(counts(db, &chunks)?);
        &chunks[..]
    } else if short >= MERGED_AT_ONCE || is_over && short > 1 {
        &chunks[chunks.len() - short..]
    } else {
        return Ok(());
    };
    for chunk in rewritten {
        read(db, chunk.id)?.iter().try_for_each(|column| writer.push_column(column))?;
    }
    writer.finish()?;
    // Not before, since the new chunks must get higher ids.
    for chunk in rewritten {
        db.run("DELETE FROM chunks WHERE id = ?", [chunk.id])?;
    }
    Ok(())
}

/// It is each time that the longest curve passes a multiple of the points that a curve keeps.
fn is_thinning_due(chunks: &[Chunk]) -> bool {
    let multiple = |chunk: &Chunk| chunk.reach / MAX_POINTS as i64;
    let thinned = chunks.iter().filter(|chunk| chunk.kind == THINNED).map(multiple).max();
    chunks.iter().any(|chunk| multiple(chunk) > thinned.unwrap_or(0))
}

pub fn newest_first(db: &Connection, segment: SegmentId) -> Result<Vec<i64>> {
    let sql = "SELECT id FROM chunks WHERE segment = ? ORDER BY id DESC";
    db.all(sql, [segment.cast_signed()], |row| row.get(0))
}

pub fn read(db: &Connection, chunk: i64) -> Result<Vec<Column>> {
    let sql = "SELECT columns FROM chunks WHERE id = ?";
    Ok(db.first(sql, [chunk], |row| blob::unpack(row.get_ref(0)?.as_blob()?))?.unwrap_or_default())
}

/// How many points each series has had.
fn counts(db: &Connection, chunks: &[Chunk]) -> Result<HashMap<SeriesId, u64>> {
    let (mut firsts, mut counts) = (HashMap::new(), HashMap::new());
    for chunk in chunks {
        for Column { series, first, last, .. } in read(db, chunk.id)? {
            let first = *firsts.entry(series).or_insert(first);
            counts.insert(series, last.saturating_sub(first) + 1);
        }
    }
    Ok(counts)
}
