//! A stretch of one series' points, packed as the agents pack them for the wire.

use bytes::Bytes;
use gpuwatch_core::packing::columns;
use gpuwatch_model::changes::{Points, SeriesId};
use gpuwatch_proto::{Point, Sample, SampleColumns};
use prost::Message;
use rusqlite::Result;
use serde::{Deserialize, Serialize};

use crate::db::blob::{self, damaged};

/// These fields, in this order, are part of the database's format.
#[derive(Clone, Deserialize, Serialize)]
pub struct Column {
    pub series: SeriesId,
    /// Of the file that the points were read from.
    pub generation: u32,
    /// The indexes of its first and last points.
    pub first: u64,
    pub last: u64,
    /// From each index to the next. Empty if none has been thinned away.
    strides: Vec<u64>,
    samples: Bytes,
}

/// The columns of one save, as they wait in memory. Each by itself would take twice the room.
#[derive(Clone, Deserialize, Serialize)]
pub struct Columns(Bytes);

impl Column {
    pub fn all(points: &Points) -> Vec<Self> {
        let column = |(&(series, generation), points): (&(SeriesId, u32), &Vec<Point>)| {
            let (first, last) = (points.first()?.index, points.last()?.index);
            let mut strides =
                Vec::from_iter(points.windows(2).map(|it| it[1].index.wrapping_sub(it[0].index)));
            if strides.iter().all(|stride| *stride == 1) {
                strides = Vec::new();
            }
            let sample = |&Point { value, step, epoch, time, offset, .. }| Sample {
                name: 0,
                value,
                step,
                epoch,
                time,
                offset,
            };
            let samples = columns::of(&Vec::from_iter(points.iter().map(sample)));
            let samples = SampleColumns { names: Vec::new(), ..samples }.encode_to_vec().into();
            Some(Self { series, generation, first, last, strides, samples })
        };
        points.iter().filter_map(column).collect()
    }

    pub fn points(&self) -> Result<Vec<Point>> {
        let mut packed = SampleColumns::decode(&self.samples[..]).map_err(damaged)?;
        packed.names = vec![0; packed.values.as_ref().map_or(0, |values| values.forms.len())];
        let samples =
            columns::samples(packed).ok_or_else(|| damaged("a column of points is short"))?;
        let (mut next, mut strides) = (self.first, self.strides.iter());
        let point = |Sample { value, step, epoch, time, offset, .. }| {
            let index = next;
            next = next.wrapping_add(*strides.next().unwrap_or(&1));
            Point { value, step, epoch, time, offset, index }
        };
        Ok(samples.into_iter().map(point).collect())
    }
}

impl Columns {
    pub fn new(points: &Points) -> Self {
        Self(blob::encode(&Column::all(points)).into_boxed_slice().into())
    }

    pub fn unpack(&self) -> Result<Vec<Column>> {
        blob::decode(&self.0)
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.0.len()
    }
}
