//! Series and their values. What is put in here is fit for any receiver, whatever a host sent.

use std::{collections::BTreeMap, sync::Arc};

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};

use super::catalogue::Metric;

pub const MAX_LABEL_BYTES: usize = 128;
const HASH_BYTES: usize = 4;

/// Sorted by name, with no empty value: to Prometheus, that is the same as no label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Arc<[(&'static str, Arc<str>)]>);

/// At most one value for each series.
#[derive(Debug, Default)]
pub struct Samples {
    families: BTreeMap<&'static str, Family>,
    /// How many owners, runs and curves were over their limits.
    pub omitted: usize,
}

#[derive(Debug)]
pub struct Family {
    pub metric: Metric,
    pub series: BTreeMap<Labels, f64>,
}

/// A number that may be unknown.
pub trait Figure {
    fn known(self) -> Option<f64>;
}

impl Labels {
    pub fn of(name: &'static str, value: &str) -> Self {
        Self::default().with(name, value)
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        self.and([(name, value)])
    }

    pub fn and<const N: usize>(&self, more: [(&'static str, &str); N]) -> Self {
        let more = more.into_iter().filter(|(_, value)| !value.is_empty());
        let more = more.map(|(name, value)| (name, bounded(value)));
        let mut pairs: Vec<_> = self.0.iter().cloned().chain(more).collect();
        pairs.sort_by_key(|(name, _)| *name);
        Self(pairs.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (*name, &**value))
    }
}

/// A value that has to be cut or cleaned ends in a hash, so that it stays distinct from others.
fn bounded(value: &str) -> Arc<str> {
    if value.len() <= MAX_LABEL_BYTES && !value.contains(char::is_control) {
        return value.into();
    }
    let hash = HEXLOWER.encode(&digest(&SHA256, value.as_bytes()).as_ref()[..HASH_BYTES]);
    let start = &value[..value.floor_char_boundary(MAX_LABEL_BYTES - hash.len() - 1)];
    format!("{}~{hash}", start.replace(char::is_control, " ")).into()
}

impl Samples {
    /// An unknown figure makes no sample.
    pub fn add(&mut self, metric: Metric, labels: &Labels, figure: impl Figure) {
        if let Some(value) = figure.known() {
            let new = || Family { metric, series: BTreeMap::new() };
            let family = self.families.entry(metric.name).or_insert_with(new);
            family.series.entry(labels.clone()).or_insert(value);
        }
    }

    /// Keeps the first `limit` items, and counts the rest.
    pub fn limit<T>(&mut self, items: &mut Vec<T>, limit: usize) {
        self.omitted += items.len().saturating_sub(limit);
        items.truncate(limit);
    }

    pub fn families(&self) -> impl Iterator<Item = &Family> {
        self.families.values()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Labels, f64)> {
        self.families().flat_map(|Family { metric, series }| {
            series.iter().map(|(labels, value)| (metric.name, labels, *value))
        })
    }

    pub fn has(&self, name: &str, labels: &Labels) -> bool {
        self.families.get(name).is_some_and(|family| family.series.contains_key(labels))
    }
}

/// What a log printed. Unlike a reading, it means something even if it is not finite.
pub struct Printed(pub f64);

impl Figure for Printed {
    fn known(self) -> Option<f64> {
        // One of the NaNs would end the series.
        Some(if self.0.is_nan() { f64::NAN } else { self.0 })
    }
}

impl Figure for f64 {
    fn known(self) -> Option<f64> {
        self.is_finite().then_some(self)
    }
}

impl Figure for bool {
    fn known(self) -> Option<f64> {
        Some(self.into())
    }
}

impl<T: Figure> Figure for Option<T> {
    fn known(self) -> Option<f64> {
        self?.known()
    }
}

macro_rules! whole_figures {
    ($($kind:ty),*) => {$(
        impl Figure for $kind {
            fn known(self) -> Option<f64> {
                Some(self as f64)
            }
        }
    )*};
}

whole_figures!(u32, u64, usize);

pub fn ratio(percent: impl Figure) -> Option<f64> {
    Some(percent.known()? / 100.0)
}
