//! Who else had memory on a run's GPUs.

use std::{cmp::Reverse, collections::HashSet};

use gpuwatch_proto::{Finding, FindingKind, GpuProcess, Holding, Run};

use super::{circumstances::Circumstances, context::HostContext};
use crate::{runs::RunFacts, units::GIBIBYTE};

const MAX_NEIGHBOURS: usize = 3;
/// One that left longer ago than this was no longer in the run's way.
const LEFT_SECONDS: f64 = 30.0;

struct Neighbour {
    gpu: u32,
    who: String,
    since: f64,
    memory_bytes: Option<u64>,
}

/// Those with the most memory.
pub fn of(circumstances: &Circumstances<'_>) -> Vec<Finding> {
    let mut all = on_record(circumstances);
    all.extend(present(circumstances).into_iter().chain(other_jobs(circumstances)));
    all.retain(|it| {
        circumstances.context.gpus.contains(&it.gpu) && it.since <= surely_alive(circumstances)
    });
    all.sort_by_key(|it| Reverse(it.memory_bytes));
    let mut told = HashSet::new();
    all.retain(|it| told.insert((it.gpu, it.who.clone())));
    let findings = all.into_iter().map(|Neighbour { gpu, who, since, memory_bytes }| {
        let detail = match memory_bytes {
            Some(bytes) => {
                format!("{who} took up to {:.1} GiB of GPU {gpu}", bytes as f64 / GIBIBYTE)
            }
            None => format!("{who} was also on GPU {gpu}"),
        };
        circumstances.finding(FindingKind::Neighbour, since, Some(gpu), detail)
    });
    findings.take(MAX_NEIGHBOURS).collect()
}

/// A run is found gone up to a reading late, and by then the next job may have its GPU.
fn surely_alive(Circumstances { run, context, last_alive, .. }: &Circumstances<'_>) -> f64 {
    let is_late = run.end_time == Some(*last_alive) && !context.is_end_timed;
    let interval = context.live.as_ref().and_then(|host| host.interval).filter(|_| is_late);
    last_alive - interval.map_or(0.0, |interval| interval / 2.0)
}

/// A process with no known owner may be the run's own.
fn stranger(run: &Run, user: Option<&String>) -> Option<String> {
    user.filter(|user| run.user.as_ref().is_some_and(|own| own != *user))
        .map(|user| format!("User {user}"))
}

/// A holding is dated from the reading before the one that first showed it.
fn first_seen(context: &HostContext, held: &Holding) -> f64 {
    let interval = context.live.as_ref().and_then(|host| host.interval).unwrap_or(0.0);
    // The record marks a gap a millisecond after a reading.
    let later = context.readings.times.iter().filter(|time| **time > held.start_time + 0.002);
    later.fold(held.start_time + interval, |first, time| first.min(*time))
}

fn on_record(circumstances: &Circumstances<'_>) -> Vec<Neighbour> {
    let since = (circumstances.last_alive - LEFT_SECONDS).max(circumstances.window.start);
    let holdings = circumstances.context.holdings.iter().filter(|held| held.end_time >= since);
    let neighbours = holdings.filter_map(|held| {
        Some(Neighbour {
            gpu: held.gpu.as_ref()?.index?,
            who: stranger(circumstances.run, held.user.as_ref())?,
            since: first_seen(circumstances.context, held),
            memory_bytes: held.peak_memory_bytes,
        })
    });
    neighbours.collect()
}

/// Once a run has ended, whoever is on its GPU may have come after it. Then only the record counts.
fn present(circumstances: &Circumstances<'_>) -> Vec<Neighbour> {
    let gpus = circumstances.live.iter().flat_map(|host| &host.gpus);
    let neighbours = gpus.flat_map(|gpu| {
        gpu.users.iter().filter_map(|user| {
            Some(Neighbour {
                gpu: gpu.reading.as_ref()?.index?,
                who: stranger(circumstances.run, user.name.as_ref())?,
                since: circumstances.now,
                memory_bytes: user.memory_bytes,
            })
        })
    });
    neighbours.collect()
}

/// The record goes by user, so it cannot tell these from the run itself.
fn other_jobs(circumstances: &Circumstances<'_>) -> Vec<Neighbour> {
    let Circumstances { run, context, last_alive, live, .. } = circumstances;
    let is_sibling = |RunFacts { run: other, .. }: &&RunFacts| {
        let overlaps = other
            .end_time
            .is_none_or(|end| end > (last_alive - LEFT_SECONDS).max(run.start_time + LEFT_SECONDS));
        other.id != run.id && other.user == run.user && other.is_on(&context.host) && overlaps
    };
    let memory = |other: &Run, index: u32| {
        let mut gpus = live.iter().flat_map(|it| &it.gpus).filter_map(|it| it.reading.as_ref());
        let processes = &gpus.find(|gpu| gpu.index == Some(index))?.processes;
        processes.iter().find(|it: &&GpuProcess| Some(it.pid) == other.pid)?.memory_bytes
    };
    let neighbours = context.runs.iter().filter(is_sibling).flat_map(
        |RunFacts { run: other, gpu_time, .. }| {
            other.gpus_on(&context.host).iter().map(move |&gpu| Neighbour {
                gpu,
                who: format!("Run {} of the same user", other.id),
                // It may have waited for the GPU long after it started.
                since: gpu_time.unwrap_or(other.start_time),
                memory_bytes: memory(other, gpu),
            })
        },
    );
    neighbours.collect()
}
