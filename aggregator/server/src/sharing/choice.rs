//! Picks the GPUs to offer, from the fleet's verdicts.

use std::{cmp::Reverse, collections::BTreeMap};

use gpuwatch_core::gpu::selecting;
use gpuwatch_proto::{
    FindFreeGpusRequest, Gpu, GpuReading, GpuState, Host, Miss, Obstacle, Offer, Word,
};

pub struct Choice<'a> {
    pub host: &'a Host,
    pub gpus: Vec<&'a GpuReading>,
    wants_uuids: bool,
}

/// One host's GPUs, sorted.
struct SortedGpus<'a> {
    host: &'a Host,
    /// The best first.
    fitting: Vec<&'a GpuReading>,
    obstacles: BTreeMap<String, Vec<u32>>,
}

/// The best host has GPUs with no process, all of one model. After that it is the one with
/// fewest to spare, which leaves the larger gaps for larger jobs. The error is the nearest miss.
pub fn choose<'a>(
    hosts: impl Iterator<Item = &'a Host>,
    wanted: &FindFreeGpusRequest,
    now: f64,
) -> Result<Choice<'a>, Option<Miss>> {
    let count = wanted.count.max(1) as usize;
    let hosts = hosts.filter(|host| {
        !host.gpus.is_empty() && wanted.labels.iter().all(|it| host.labels.contains(it))
    });
    let (enough, short): (Vec<_>, Vec<_>) =
        hosts.map(|host| sort(host, wanted, now)).partition(|it| it.fitting.len() >= count);
    let best = enough.into_iter().min_by_key(|SortedGpus { fitting, .. }| {
        let shared = fitting[..count].iter().filter(|gpu| is_shared(gpu)).count();
        (shared, fitting[..count].iter().any(|gpu| gpu.name != fitting[0].name), fitting.len())
    });
    let Some(SortedGpus { host, fitting: mut gpus, .. }) = best else {
        return Err(short.into_iter().min_by_key(|it| it.distance(count)).map(SortedGpus::miss));
    };
    gpus.truncate(count);
    gpus.sort_by_key(|gpu| gpu.index);
    Ok(Choice { host, gpus, wants_uuids: wanted.uuids })
}

impl Choice<'_> {
    pub fn offer(&self) -> Offer {
        let shared = self.gpus.iter().filter(|gpu| is_shared(gpu));
        let all = Vec::from_iter(self.host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref()));
        Offer {
            host: self.host.name.clone(),
            gpus: self.gpus.iter().map(|gpu| gpu.index()).collect(),
            env: selecting(&self.gpus, &all, self.wants_uuids).into_iter().collect(),
            models: self.gpus.iter().map(|gpu| gpu.name().into()).collect(),
            shared_gpus: shared.map(|gpu| gpu.index()).collect(),
            claim: None,
        }
    }
}

fn sort<'a>(host: &'a Host, wanted: &FindFreeGpusRequest, now: f64) -> SortedGpus<'a> {
    let mut sorted = SortedGpus { host, fitting: Vec::new(), obstacles: BTreeMap::new() };
    for (gpu, place) in host.gpus.iter().zip(0..) {
        let Some(reading) = &gpu.reading else { continue };
        match obstacle((host, gpu, reading), wanted, now) {
            Some(reason) => sorted.set_aside(reason, reading.index.unwrap_or(place)),
            None => sorted.fitting.push(reading),
        }
    }
    // With enough of one model, the first few are all of it.
    let (all, count) = (sorted.fitting.clone(), wanted.count as usize);
    let empty =
        |gpu: &GpuReading| all.iter().filter(|it| it.name == gpu.name && !is_shared(it)).count();
    sorted
        .fitting
        .sort_by_key(|gpu| (is_shared(gpu), Reverse(empty(gpu).min(count)), &gpu.name, gpu.index));
    let vendor = sorted.fitting.first().map(|gpu| &gpu.vendor);
    for other in Vec::from_iter(sorted.fitting.extract_if(.., |gpu| Some(&gpu.vendor) != vendor)) {
        sorted.set_aside("vendor".into(), other.index());
    }
    sorted
}

fn is_shared(gpu: &GpuReading) -> bool {
    gpu.job_processes().next().is_some()
}

/// What no wait can mend comes first.
fn obstacle(
    (host, gpu, reading): (&Host, &Gpu, &GpuReading),
    wanted: &FindFreeGpusRequest,
    now: f64,
) -> Option<String> {
    let (total, used) = (reading.memory_total_bytes, reading.memory_used_bytes);
    let lacks = |bytes: Option<u64>| bytes.unwrap_or(0) < wanted.memory_bytes;
    let reason = match gpu.state() {
        _ if !is_model(reading.name(), &wanted.model) => "model",
        _ if total.is_some() && lacks(total) => "memory",
        _ if reading.mig_enabled => "mig",
        GpuState::Unknown if !host.online => "offline",
        GpuState::Free if reading.index.is_none() => "unknown",
        GpuState::Free if host.slurm.as_ref().is_some_and(|it| it.closed.is_some()) => "closed",
        GpuState::Free
            if lacks(total.zip(used).map(|(total, used)| total.saturating_sub(used))) =>
        {
            "memory"
        }
        GpuState::Free
            if gpu.idle_since.map_or(0.0, |since| (now - since).max(0.0)) < wanted.idle_seconds =>
        {
            "idle_for"
        }
        GpuState::Free => return None,
        state => return state.word().or(Some("unknown".into())),
    };
    Some(reason.into())
}

/// Each word must start where letters or digits do, and a number must end as the name's does.
fn is_model(name: &str, wanted: &str) -> bool {
    if wanted.is_empty() {
        return true;
    }
    // People write RTX4090 for RTX 4090.
    let joined = name.split(' ').fold(String::new(), |text, word| {
        let is_number = word.starts_with(char::is_numeric) && text.ends_with(char::is_alphabetic);
        text + if is_number { "" } else { " " } + word
    });
    let (name, wanted) = (format!("{name} {joined}").to_lowercase(), wanted.to_lowercase());
    let are_both = |is: fn(char) -> bool, a: Option<char>, b: Option<char>| {
        a.is_some_and(is) && b.is_some_and(is)
    };
    wanted.split(|char: char| !char.is_alphanumeric()).filter(|word| !word.is_empty()).all(|word| {
        name.match_indices(word).any(|(at, _)| {
            let (before, first) = (name[..at].chars().next_back(), word.chars().next());
            let (last, after) = (word.chars().next_back(), name[at + word.len()..].chars().next());
            !are_both(char::is_alphabetic, before, first)
                && !are_both(char::is_numeric, before, first)
                && !are_both(char::is_numeric, last, after)
        })
    })
}

impl SortedGpus<'_> {
    fn set_aside(&mut self, reason: String, index: u32) {
        self.obstacles.entry(reason).or_default().push(index);
    }

    /// A host that has the right GPUs, though they are taken, is nearer than one that has not.
    fn distance(&self, count: usize) -> impl Ord + use<> {
        let unfit = Obstacle::LASTING.iter().filter_map(|it| self.obstacles.get(*it));
        let suitable = self.host.gpus.len() - unfit.map(Vec::len).sum::<usize>();
        Reverse((
            suitable.min(count),
            self.fitting.len(),
            self.host.online,
            !self.obstacles.contains_key("model"),
        ))
    }

    fn miss(self) -> Miss {
        let mut gpus = Vec::from_iter(self.fitting.iter().map(|gpu| gpu.index()));
        gpus.sort_unstable();
        let obstacles = self.obstacles.into_iter().map(|(reason, gpus)| Obstacle { reason, gpus });
        Miss { host: self.host.name.clone(), gpus, obstacles: obstacles.collect() }
    }
}
