//! What has yet to be saved. It is bounded, since the disk may be full for days.

use std::collections::{BTreeMap, VecDeque};

use gpuwatch_proto::{EventKind, GpuReading, RecordedGpu};

use super::{
    Covered, Spell,
    bucket::{Bucket, Millis, TIERS},
    usage::{Holder, Tally},
};

/// Of each tier, so that a long wait costs detail before it costs peaks or means.
const MAX_BUCKETS: usize = 360;
const MAX_ENTRIES: usize = 4096;
const MAX_GPUS: usize = 256;
const MAX_TEXT_BYTES: usize = 256;

#[derive(Default)]
pub struct Journal {
    /// By host.
    pub pages: BTreeMap<String, Page>,
}

/// Everything else here names a GPU by its place in `gpus`.
#[derive(Default)]
pub struct Page {
    pub gpus: Vec<RecordedGpu>,
    /// For each tier, by their start.
    pub buckets: [BTreeMap<Millis, Bucket>; TIERS.len()],
    pub news: VecDeque<(f64, News)>,
    pub holdings: VecDeque<Held>,
    /// By the hour, the GPU and who had it.
    pub usage: BTreeMap<(i64, usize, Holder), Tally>,
    pub present: Option<Present>,
}

/// The host at its latest reading.
pub struct Present {
    pub labels: Vec<String>,
    /// Its usage is in the books under another of the machine's names.
    pub is_twin: bool,
    /// The GPUs that it had, each with its spell if it was idle.
    pub gpus: Vec<(usize, Option<Spell>)>,
}

/// How things stand. The store knows whether that is a change.
pub enum News {
    Contact { lost_because: Option<String> },
    Boot(String),
    Health { gpu: usize, fault: Option<String> },
    Trouble { kind: EventKind, gpu: Option<usize>, detail: String },
    Run { id: String, kind: EventKind, detail: Option<String> },
}

pub struct Held {
    pub gpu: usize,
    pub user: Option<String>,
    pub since: Millis,
    pub until: Millis,
    pub peak_memory_bytes: Option<u64>,
    pub command: Option<String>,
}

impl Journal {
    pub(super) fn page(&mut self, host: &str) -> &mut Page {
        self.pages.entry(host.into()).or_default()
    }

    /// Adds the time that a host's readings in here stand for.
    pub fn cover(&self, host: &str, covered: &mut Covered) {
        let Some(Page { buckets, .. }) = self.pages.get(host) else { return };
        // A tier that is not full has dropped nothing.
        let finest = buckets.iter().find(|tier| tier.len() < MAX_BUCKETS).or(buckets.last());
        finest.into_iter().flat_map(BTreeMap::values).for_each(|it| covered.add_bucket(it));
    }
}

impl Page {
    /// The GPU's place, unless it has nothing to be known by or there are too many.
    pub(super) fn gpu(&mut self, reading: &GpuReading) -> Option<usize> {
        let gpu = RecordedGpu {
            id: gpu_id(reading)?,
            index: reading.index,
            name: reading.name.as_deref().map(shortened),
            memory_total_bytes: reading.memory_total_bytes,
        };
        if let Some(at) = self.gpus.iter().position(|known| known.id == gpu.id) {
            self.gpus[at] = gpu;
            return Some(at);
        }
        (self.gpus.len() < MAX_GPUS).then(|| {
            self.gpus.push(gpu);
            self.gpus.len() - 1
        })
    }

    pub(super) fn add_reading(&mut self, time: Millis, reading: &Bucket) {
        for (buckets, width) in self.buckets.iter_mut().zip(TIERS) {
            let bucket = buckets.entry(time - time % width);
            bucket.and_modify(|bucket| bucket.merge(reading)).or_insert_with(|| reading.clone());
            if buckets.len() > MAX_BUCKETS {
                buckets.pop_first();
            }
        }
    }

    pub(super) fn add_news(&mut self, time: f64, news: News) {
        push_bounded(&mut self.news, (time, news));
    }

    pub(super) fn add_usage(&mut self, key: (i64, usize, Holder), tally: Tally) {
        *self.usage.entry(key).or_default() += tally;
        if self.usage.len() > MAX_ENTRIES {
            self.usage.pop_first();
        }
    }

    pub(super) fn add_holding(&mut self, held: Held) {
        let leads_to_it = |earlier: &&mut Held| {
            (earlier.gpu, &earlier.user, earlier.until) == (held.gpu, &held.user, held.since)
        };
        match self.holdings.iter_mut().rfind(leads_to_it) {
            Some(earlier) => {
                earlier.until = held.until;
                earlier.peak_memory_bytes = earlier.peak_memory_bytes.max(held.peak_memory_bytes);
            }
            None => push_bounded(&mut self.holdings, held),
        }
    }
}

pub(super) fn gpu_id(gpu: &GpuReading) -> Option<String> {
    gpu.id().as_deref().map(shortened)
}

pub(super) fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].into()
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == MAX_ENTRIES {
        queue.pop_front();
    }
    queue.push_back(item);
}
