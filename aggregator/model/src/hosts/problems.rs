//! What a person should look at, and how bad it is.

use gpuwatch_proto::{
    Disk, Figure, Gpu, GpuState, Host, Outcome, Problem, ProblemKind, Run, RunState, Severity, Word,
};

use super::heat::ThrottlingTracker;

/// After that it is still listed among the runs.
const FAILURE_IS_NEWS_SECONDS: f64 = 3600.0;
/// A disk is full with less than both. 2% of a petabyte is plenty, and so is most of a small disk.
const LOW_DISK: (f64, u64) = (0.02, 20 << 30);

pub fn new(kind: ProblemKind, host: Option<&str>, detail: &str) -> Problem {
    use ProblemKind::*;
    let severity = match kind {
        Storage | HostOffline | GpuBroken | RunFailed => Severity::Fault,
        _ => Severity::Warning,
    };
    Problem {
        kind: kind.into(),
        severity: severity.into(),
        host: host.map(Into::into),
        detail: detail.into(),
        ..Problem::default()
    }
}

/// The worst first.
pub fn of_host(
    host: &Host,
    heat: &ThrottlingTracker,
    slurm_trouble: Option<String>,
) -> Vec<Problem> {
    let problem = |kind, detail: &str| new(kind, Some(&host.name), detail);
    let mut problems = Vec::new();
    if host.online {
        // A pause is somebody's choice.
        let error = host.error.as_ref().filter(|_| !host.paused);
        problems.extend(error.map(|error| problem(ProblemKind::GpuUnreadable, error)));
        let is_explained = host.error.is_some() || host.gpus_pending;
        problems.extend(host.gpus.iter().filter_map(|gpu| {
            let (kind, detail) = of_gpu(gpu, is_explained)?;
            Some(Problem { gpu: gpu.reading.as_ref()?.index, ..problem(kind, detail) })
        }));
        problems.extend(heat.throttled().map(|(gpu, reasons)| Problem {
            gpu: Some(gpu),
            ..problem(ProblemKind::GpuThrottled, reasons)
        }));
        problems.extend(host.disks.iter().filter_map(|it| Some(problem(of_disk(it)?, &it.mount))));
        problems.extend(slurm_trouble.map(|trouble| problem(ProblemKind::Slurm, &trouble)));
        let caps = host.logins.iter().filter_map(|login| login.capped.as_ref());
        problems.extend(caps.map(|how| problem(ProblemKind::HostCapped, how)));
        let down = host.logins.iter().filter(|it| !it.online && !it.connecting && !host.idle);
        problems.extend(down.map(|login| {
            problem(ProblemKind::LoginOffline, &format!("{}: {}", login.name, login.error()))
        }));
    } else if !host.connecting && !host.idle {
        problems.push(problem(ProblemKind::HostOffline, host.error()));
    }
    problems.extend(host.warnings.iter().map(|warning| problem(ProblemKind::Enrolment, warning)));
    problems.sort_by_key(|problem| -problem.severity);
    problems
}

pub fn of_run(run: &Run, now: f64) -> Option<Problem> {
    let kind = match (run.state(), run.outcome()) {
        (RunState::Failed, _) if now - run.end_time? < FAILURE_IS_NEWS_SECONDS => {
            ProblemKind::RunFailed
        }
        (RunState::Running, Outcome::Nan | Outcome::Traceback | Outcome::Nccl | Outcome::Oom) => {
            ProblemKind::RunAiling
        }
        (RunState::Stalled, _) => ProblemKind::RunStalled,
        _ => run.overrun_seconds.map(|_| ProblemKind::RunShortOfTime)?,
    };
    let detail = match kind {
        ProblemKind::RunShortOfTime => run.slurm.as_ref()?.id.to_string(),
        ProblemKind::RunStalled => run.stall.as_ref()?.detail.clone(),
        _ if run.outcome().is_more_than_a_status() => run.outcome().word()?,
        _ => run.exit_status()?,
    };
    Some(Problem { run: Some(run.id.clone()), ..new(kind, Some(&run.host), &detail) })
}

fn of_gpu(gpu: &Gpu, is_explained: bool) -> Option<(ProblemKind, &str)> {
    let reading = gpu.reading.as_ref()?;
    match gpu.state() {
        GpuState::Broken => Some((ProblemKind::GpuBroken, reading.fault())),
        GpuState::Unknown if !is_explained => {
            let mut figures = [Figure::Utilization, Figure::Memory, Figure::Processes].into_iter();
            let why = figures.find_map(|figure| reading.gap(figure)?.error.as_deref())?;
            Some((ProblemKind::GpuUnreadable, why))
        }
        _ => None,
    }
}

fn of_disk(disk: &Disk) -> Option<ProblemKind> {
    let (share, bytes) = LOW_DISK;
    let room = disk.available_bytes.zip(disk.total_bytes);
    if room.is_some_and(|(left, total)| left < bytes && (left as f64) < share * total as f64) {
        return Some(ProblemKind::DiskFull);
    }
    disk.full_time.map(|_| ProblemKind::DiskFilling)
}

#[cfg(test)]
mod tests {
    use ProblemKind::*;
    use gpuwatch_proto::{GpuReading, Login};

    use super::*;

    #[test]
    fn a_host_has_problems_only_when_something_is_wrong() {
        let up = || Host { online: true, ..Host::default() };
        let error = || Some("why".to_owned());
        let gpu = |state: GpuState| {
            let mut reading = GpuReading::default();
            reading.failed(Figure::Memory, "why");
            Gpu { state: state.into(), reading: Some(reading), ..Gpu::default() }
        };
        let disk = |left: u64, total: u64| {
            let (available_bytes, total_bytes) = (Some(left << 30), Some(total << 30));
            Disk { available_bytes, total_bytes, ..Disk::default() }
        };
        let sick = || vec![gpu(GpuState::Unknown), gpu(GpuState::Broken), gpu(GpuState::Busy)];
        for (host, expected) in [
            (Host::default(), &[HostOffline][..]),
            (Host { connecting: true, ..Host::default() }, &[]),
            (Host { idle: true, ..Host::default() }, &[]),
            (Host { error: error(), paused: true, ..up() }, &[]),
            (Host { gpus: sick(), ..up() }, &[GpuBroken, GpuUnreadable]),
            (Host { gpus: sick(), error: error(), ..up() }, &[GpuBroken, GpuUnreadable]),
            (Host { disks: vec![disk(1, 8), disk(30, 9000), Disk::default()], ..up() }, &[]),
            (Host { disks: vec![disk(19, 1000)], ..up() }, &[DiskFull]),
            (
                Host { disks: vec![Disk { full_time: Some(9.0), ..disk(500, 1000) }], ..up() },
                &[DiskFilling],
            ),
            (Host { logins: vec![Login::default()], ..up() }, &[LoginOffline]),
            (Host { warnings: vec!["twins".into()], ..up() }, &[Enrolment]),
        ] {
            let kinds = Vec::from_iter(
                of_host(&host, &ThrottlingTracker::default(), None).iter().map(Problem::kind),
            );
            assert_eq!(kinds, expected, "{host:?}");
        }
    }

    #[test]
    fn a_failed_run_is_a_problem_for_an_hour() {
        for (state, outcome, now, expected) in [
            (RunState::Failed, Outcome::Oom, 3599.0, Some((RunFailed, Severity::Fault))),
            (RunState::Failed, Outcome::Oom, 3600.0, None),
            (RunState::Running, Outcome::Nan, 9999.0, Some((RunAiling, Severity::Warning))),
            (RunState::Running, Outcome::Ok, 0.0, None),
            (RunState::Ended, Outcome::Cancelled, 0.0, None),
        ] {
            let (state, outcome) = (state.into(), outcome.into());
            let run = Run { state, outcome, end_time: Some(0.0), ..Run::default() };
            assert_eq!(of_run(&run, now).map(|it| (it.kind(), it.severity())), expected, "{run:?}");
        }
    }
}
