//! The verdicts on many hosts together: what is free, who has the rest, and what is wrong.

use std::{cmp::Reverse, collections::BTreeMap};

use gpuwatch_proto::{
    Availability, GpuState, Host, ModelCount, Problem, ProblemKind, Run, RunState, Severity,
    Summary,
};

use crate::hosts::{problems, users};

const MAX_PROBLEMS: usize = 100;

pub fn of(hosts: &[&Host], runs: &[&Run], now: f64) -> Summary {
    let is_live = |run: &&&Run| matches!(run.state(), RunState::Running | RunState::Stalled);
    let mut summary = Summary {
        total_hosts: hosts.len() as u32,
        online_hosts: hosts.iter().filter(|host| host.online).count() as u32,
        running_runs: runs.iter().filter(is_live).count() as u32,
        users: users::across_hosts(hosts.iter().flat_map(|host| &host.users)),
        ..Summary::default()
    };
    let mut models = BTreeMap::new();
    for gpu in hosts.iter().flat_map(|host| &host.gpus) {
        *match gpu.state() {
            GpuState::Free => &mut summary.free_gpus,
            GpuState::Busy => &mut summary.busy_gpus,
            GpuState::Held => &mut summary.held_gpus,
            GpuState::Claimed => &mut summary.claimed_gpus,
            GpuState::Allocated => &mut summary.allocated_gpus,
            GpuState::Prohibited => &mut summary.prohibited_gpus,
            GpuState::Broken => &mut summary.broken_gpus,
            GpuState::Unknown | GpuState::Unspecified => &mut summary.unknown_gpus,
        } += 1;
        summary.total_gpus += 1;
        let name = gpu.reading.as_ref().and_then(|reading| reading.name.as_ref());
        let model = models
            .entry(name)
            .or_insert_with(|| ModelCount { name: name.cloned(), ..ModelCount::default() });
        model.free_gpus += u32::from(gpu.state() == GpuState::Free);
        model.total_gpus += 1;
    }
    summary.models = models.into_values().collect();
    summary.models.sort_by_key(|model| Reverse(model.free_gpus));
    summary.set_availability(match summary.free_gpus {
        0 if summary.unknown_gpus == summary.total_gpus => Availability::NoData,
        0 => Availability::NoneFree,
        _ => Availability::SomeFree,
    });

    let of_runs = Vec::from_iter(runs.iter().filter_map(|run| problems::of_run(run, now)));
    let mut all = Vec::from_iter(hosts.iter().flat_map(|host| &host.problems).chain(&of_runs));
    all.sort_by_key(|&problem| (Reverse(problem.severity), &problem.host));
    summary.total_problems = all.len() as u32;
    summary.problems = all.into_iter().take(MAX_PROBLEMS).cloned().collect();
    summary
}

/// The fleet does not know how the store is doing.
pub fn with_storage_problems(
    mut summary: Summary,
    error: Option<&str>,
    warning: Option<&str>,
) -> Summary {
    for (kind, detail) in [(ProblemKind::DatabaseLimit, warning), (ProblemKind::Storage, error)] {
        let Some(problem) = detail.map(|detail| problems::new(kind, None, detail)) else {
            continue;
        };
        let is_worse =
            |it: &Problem| it.severity() == Severity::Fault && it.severity != problem.severity;
        summary.problems.insert(summary.problems.partition_point(is_worse), problem);
        summary.problems.truncate(MAX_PROBLEMS);
        summary.total_problems += 1;
    }
    summary
}

#[cfg(test)]
mod tests {
    use GpuState::*;
    use gpuwatch_proto::{Gpu, GpuReading};

    use super::*;

    fn host(gpus: &[(&str, GpuState)]) -> Host {
        let gpu = |&(name, state): &(&str, GpuState)| Gpu {
            state: state.into(),
            reading: Some(GpuReading { name: Some(name.into()), ..GpuReading::default() }),
            ..Gpu::default()
        };
        Host { gpus: gpus.iter().map(gpu).collect(), ..Host::default() }
    }

    #[test]
    fn no_data_is_not_the_same_as_none_free() {
        for (states, expected) in [
            (&[][..], Availability::NoData),
            (&[Unknown, Unknown], Availability::NoData),
            (&[Unknown, Busy], Availability::NoneFree),
            (&[Broken], Availability::NoneFree),
            (&[Unknown, Busy, Free], Availability::SomeFree),
        ] {
            let host = host(&Vec::from_iter(states.iter().map(|state| ("H100", *state))));
            assert_eq!(of(&[&host], &[], 0.0).availability(), expected, "{states:?}");
        }
    }

    #[test]
    fn models_are_counted_across_hosts() {
        let hosts = [&host(&[("A100", Busy), ("H100", Free)]), &host(&[("H100", Unknown)])];
        let summary = of(&hosts, &[], 0.0);
        let models = summary.models.iter().map(|it| (it.name(), it.free_gpus, it.total_gpus));
        assert_eq!(Vec::from_iter(models), [("H100", 1, 2), ("A100", 0, 1)]);
        assert_eq!((summary.free_gpus, summary.busy_gpus, summary.total_gpus), (1, 1, 3));
    }

    #[test]
    fn of_very_many_problems_the_worst_are_listed_and_all_are_counted() {
        let with = |kind, name| Host {
            problems: vec![problems::new(kind, Some(name), "")],
            ..Host::default()
        };
        let (full, down) = (with(ProblemKind::DiskFull, "a"), with(ProblemKind::HostOffline, "z"));
        let hosts = [[&full; 500].as_slice(), &[&down]].concat();
        let summary = with_storage_problems(of(&hosts, &[], 0.0), Some("the disk is full"), None);
        assert_eq!((summary.problems.len(), summary.total_problems), (MAX_PROBLEMS, 502));
        let first = [0, 1, 2].map(|at| summary.problems[at].kind());
        assert_eq!(first, [ProblemKind::Storage, ProblemKind::HostOffline, ProblemKind::DiskFull]);
    }
}
