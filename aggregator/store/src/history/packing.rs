//! Many buckets in few bytes: each figure as its difference from the bucket before.

use std::collections::BTreeMap;

use bytes::Bytes;
use gpuwatch_model::history::{Bucket, Cell, Millis, TIERS};
use rusqlite::Result;
use serde::{Deserialize, Serialize};

use crate::db::blob;

/// Buckets by their start.
pub type Buckets = BTreeMap<Millis, Bucket>;

/// Readings that wait in memory.
#[derive(Clone, Deserialize, Serialize)]
pub struct Readings {
    /// The finest that they have the detail for.
    pub tier: usize,
    packed: Bytes,
}

/// These fields, in this order, are part of the database's format.
#[derive(Deserialize, Serialize)]
pub struct PackedBucket {
    /// From the start of the bucket before.
    stride: Millis,
    lead: Millis,
    /// The GPU and the figure of each cell, unless they are those of the bucket before.
    subjects: Option<Vec<(Option<u32>, u8)>>,
    /// That of the first cell.
    weight: u64,
    mins: Vec<i64>,
    /// For each cell: its maximum, its weight and its sum, less what its minimum would make them.
    /// Empty if all are 0, as in one reading.
    spreads: Vec<(u32, i64, u64)>,
}

impl Readings {
    pub fn new(tier: usize, buckets: &[(Millis, Bucket)]) -> Self {
        Self {
            tier,
            packed: blob::encode(&pack(buckets.iter().map(|(start, it)| (start, it))))
                .into_boxed_slice()
                .into(),
        }
    }

    pub fn by_the_minute(all: &[Self]) -> Self {
        let mut minutes = Buckets::new();
        for (start, bucket) in
            all.iter().flat_map(|readings| readings.buckets().unwrap_or_default())
        {
            merge(&mut minutes, TIERS[2], start, &bucket);
        }
        Self::new(2, &Vec::from_iter(minutes))
    }

    pub fn buckets(&self) -> Result<Vec<(Millis, Bucket)>> {
        blob::decode(&self.packed).map(unpack)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.packed.len()
    }
}

/// Adds a bucket to the one of this width that it falls in.
pub fn merge(buckets: &mut Buckets, width: Millis, start: Millis, bucket: &Bucket) {
    buckets
        .entry(start - start % width)
        .and_modify(|it| it.merge(bucket))
        .or_insert_with(|| bucket.clone());
}

pub fn pack<'a>(buckets: impl Iterator<Item = (&'a Millis, &'a Bucket)>) -> Vec<PackedBucket> {
    let (mut last_start, mut last): (Millis, &[Cell]) = (0, &[]);
    let pack = |(&start, Bucket { since, cells }): (&Millis, &'a Bucket)| {
        let stride = start - std::mem::replace(&mut last_start, start);
        let before = std::mem::replace(&mut last, cells);
        let is_alike = cells.iter().map(Cell::subject).eq(before.iter().map(Cell::subject));
        let weight = cells.first().map_or(0, |cell| cell.weight);
        let min = |(at, cell): (usize, &Cell)| {
            i64::from(cell.min) - if is_alike { before[at].min.into() } else { 0 }
        };
        let spread = |it: &Cell| {
            let excess = it.sum.wrapping_sub(u64::from(it.min).wrapping_mul(it.weight));
            (it.max.wrapping_sub(it.min), it.weight.wrapping_sub(weight).cast_signed(), excess)
        };
        let is_flat = cells.iter().all(|cell| spread(cell) == (0, 0, 0));
        PackedBucket {
            stride,
            lead: start - since,
            subjects: (!is_alike).then(|| cells.iter().map(Cell::subject).collect()),
            weight,
            mins: cells.iter().enumerate().map(min).collect(),
            spreads: if is_flat { Vec::new() } else { cells.iter().map(spread).collect() },
        }
    };
    buckets.map(pack).collect()
}

pub fn unpack(packed: Vec<PackedBucket>) -> Vec<(Millis, Bucket)> {
    let (mut start, mut last): (Millis, Vec<Cell>) = (0, Vec::new());
    let unpack = |PackedBucket { stride, lead, subjects, weight, mins, spreads }| {
        if let Some(subjects) = subjects {
            let blank = |(gpu, figure)| Cell { gpu, figure, min: 0, max: 0, weight: 0, sum: 0 };
            last = subjects.into_iter().map(blank).collect();
        }
        for (at, (cell, min)) in last.iter_mut().zip(mins).enumerate() {
            let (max, more_weight, excess) = spreads.get(at).copied().unwrap_or_default();
            cell.min = cell.min.wrapping_add(min as u32);
            (cell.max, cell.weight) =
                (cell.min.wrapping_add(max), weight.wrapping_add_signed(more_weight));
            cell.sum = u64::from(cell.min).wrapping_mul(cell.weight).wrapping_add(excess);
        }
        start = start.wrapping_add(stride);
        (start, Bucket { since: start.wrapping_sub(lead), cells: last.clone() })
    };
    packed.into_iter().map(unpack).collect()
}
