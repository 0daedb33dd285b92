//! Merges a tier's buckets into steps, and lays those out as the API's columns.

use std::collections::HashMap;

use gpuwatch_proto::{GetHistoryResponse, RecordedGpu, Series};

use super::{
    bucket::{Bucket, Cell, Millis, find, seconds},
    figures::{Unit, name_and_unit},
    query::{MAX_POINTS, Plan, Query, QueryError},
};

pub struct Columns<'a> {
    query: &'a Query,
    plan: Plan,
    /// The step that is being merged, and its start.
    open: Option<(Millis, Bucket)>,
    times: Vec<Millis>,
    columns: Vec<Column>,
}

struct Column {
    subject: (Option<u32>, u8),
    /// `None` if it was not asked for.
    wanted: Option<(Unit, Series)>,
}

impl<'a> Columns<'a> {
    pub fn new(query: &'a Query, plan: Plan) -> Self {
        Self { query, plan, open: None, times: Vec::new(), columns: Vec::new() }
    }

    /// Takes the buckets in the order of time.
    pub fn add(&mut self, start: Millis, bucket: Bucket) -> Result<(), QueryError> {
        let start = start - start % self.plan.step;
        match &mut self.open {
            Some((open, step)) if *open == start => step.merge(&bucket),
            _ => {
                self.close_step()?;
                self.open = Some((start, bucket));
            }
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        gpus: &HashMap<u32, RecordedGpu>,
    ) -> Result<GetHistoryResponse, QueryError> {
        self.close_step()?;
        let gpu = |column: &Column| gpus.get(&column.subject.0?);
        self.columns.sort_by_key(|column| {
            let (row, figure) = column.subject;
            (row.is_none(), gpu(column).map(|gpu| gpu.index), row, figure)
        });
        let series = self.columns.into_iter().filter_map(|column| {
            // A GPU that has just appeared may not be on record yet.
            let gpu = column.subject.0.map_or(Some(None), |_| gpu(&column).cloned().map(Some))?;
            let (_, mut series) = column.wanted?;
            pad(&mut series, self.times.len());
            Some(Series { gpu, ..series })
        });
        Ok(GetHistoryResponse {
            host: self.query.host.clone(),
            since: seconds(self.plan.since),
            until: seconds(self.plan.until),
            step_seconds: seconds(self.plan.step) as u32,
            series: series.collect(),
            times: self.times.into_iter().map(seconds).collect(),
        })
    }

    fn close_step(&mut self) -> Result<(), QueryError> {
        let Some((start, step)) = self.open.take() else { return Ok(()) };
        // Steps can also be empty because readings are further apart than they are. That is no gap.
        let last_end = self.times.last().map(|last| last + self.plan.step);
        self.times.extend(last_end.filter(|end| *end < start && *end <= step.since));

        let mut next = 0;
        for cell in &step.cells {
            let at = find(&self.columns, next, |column| column.subject == cell.subject());
            let at = at.unwrap_or_else(|| self.add_column(cell));
            if let Some((unit, series)) = &mut self.columns[at].wanted {
                pad(series, self.times.len());
                series.min.push(unit.value(cell.min.into()));
                series.mean.push(unit.value(cell.sum as f64 / cell.weight as f64));
                series.max.push(unit.value(cell.max.into()));
                series.seconds.push(cell.weight as f64 / 1000.0);
            }
            next = at + 1;
        }
        self.times.push(start);
        let series = self.columns.iter().filter(|column| column.wanted.is_some()).count();
        if self.times.len() * series.max(1) > MAX_POINTS {
            return Err(QueryError::TooManyPoints);
        }
        Ok(())
    }

    fn add_column(&mut self, cell: &Cell) -> usize {
        let asked = &self.query.figures;
        let wanted = name_and_unit(cell)
            .filter(|(name, _)| asked.is_empty() || asked.iter().any(|asked| asked == name))
            .map(|(name, unit)| (unit, Series { figure: name.into(), ..Series::default() }));
        self.columns.push(Column { subject: cell.subject(), wanted });
        self.columns.len() - 1
    }
}

/// Makes it unknown up to this many times.
fn pad(series: &mut Series, length: usize) {
    if series.seconds.len() < length {
        for values in [&mut series.min, &mut series.mean, &mut series.max] {
            values.resize(length, f64::NAN);
        }
        series.seconds.resize(length, 0.0);
    }
}
