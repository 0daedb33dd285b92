use std::{collections::BTreeSet, sync::Arc};

use gpuwatch_core::ingest::{Clock, Ingest, Outcome, Rules};

use super::*;

const ORIGIN: f64 = 1.8e9;

#[test]
fn the_seed_decides_everything() {
    let readings = |seed| fleet(20, seed, ORIGIN).into_iter().map(|host| host.reading(ORIGIN));
    assert!(readings(7).eq(readings(7)));
    assert!(readings(7).zip(readings(8)).all(|(one, other)| one != other));
}

#[test]
fn only_a_fleet_of_eight_or_more_has_troubles() {
    let troubles = |hosts| fleet(hosts, 1, ORIGIN).iter().filter(|it| it.trouble.is_some()).count();
    assert_eq!([1, 7, 8, 200].map(troubles), [0, 0, 6, 18]);
}

#[test]
fn a_busy_host_has_eight_gpus_and_logs_six_values_a_second() {
    let host = busy_fleet(1, 1, ORIGIN).remove(0);
    let mut points = 0;
    for job in host.live_jobs(ORIGIN) {
        let mut ingest = Ingest::new(Arc::default());
        for report in (0..).take_while(|report| job.time_of(*report) <= job.start + 100.0) {
            let clock = Clock { now: job.time_of(report), utc_offset: 0 };
            ingest.feed(job.text(report).as_bytes(), clock, &mut |_| points += 1);
        }
    }
    assert_eq!((host.reading(ORIGIN).gpus.unwrap().gpus.len(), points), (8, 600));
}

#[test]
fn figures_stay_possible_and_jobs_keep_coming_for_a_day() {
    for host in fleet(24, 2, ORIGIN) {
        let mut pids = BTreeSet::new();
        for time in (-1800..86_400).step_by(397).map(|seconds| ORIGIN + f64::from(seconds)) {
            let reading = host.reading(time);
            let load = reading.load.unwrap();
            assert!((0.0..=100.0).contains(&load.cpu_percent()), "{load:?}");
            assert!(load.memory_used_bytes < load.memory_total_bytes, "{load:?}");
            for gpu in reading.gpus.unwrap().gpus {
                assert!(gpu.utilization_percent() <= 100, "{gpu:?}");
                assert!(gpu.temperature_celsius() < 85, "{gpu:?}");
                assert!(gpu.memory_used_bytes <= gpu.memory_total_bytes, "{gpu:?}");
                assert!(gpu.power_watts <= gpu.power_limit_watts, "{gpu:?}");
                assert!(gpu.utilization_percent() == 0 || !gpu.processes.is_empty(), "{gpu:?}");
            }
            pids.extend(host.live_jobs(time).iter().map(|job| job.pid));
        }
        assert!(pids.len() >= 8 * host.jobs.len(), "{} had only {pids:?}", host.name);
    }
}

#[test]
fn the_real_ingest_reads_each_log_as_it_was_meant() {
    let hosts = fleet(16, 3, ORIGIN);
    for job in hosts.iter().flat_map(|host| &host.jobs).filter(|job| job.log().is_some()) {
        let (mut ingest, mut names) = (Ingest::new(Arc::new(Rules::default())), BTreeSet::new());
        for report in 0..=job.last_report() {
            let clock = Clock { now: job.time_of(report), utc_offset: 3600 };
            ingest.feed(job.text(report).as_bytes(), clock, &mut |point| {
                let printed_with = point.step.unwrap() / (job.pace as u64 * 10 / 3);
                assert_eq!(point.time, Some(job.time_of(printed_with).floor()), "{point:?}");
                names.insert(point.name.to_owned());
            });
        }
        let curves: &[&str] = match job.work {
            Work::Language => &["grad_norm", "loss", "lr", "tok/s", "val_loss"],
            Work::Vision => &["acc", "loss", "lr", "val_acc", "val_loss"],
            Work::Speech => &["lr", "train_loss", "val_loss", "val_wer"],
            Work::Diffusion | Work::Notebook => &["loss", "lr", "val/loss"],
        };
        assert_eq!(Vec::from_iter(names), curves);
        let outcome = match (job.out_of_memory_at, job.nan_from) {
            (Some(_), _) => Outcome::Oom,
            (_, Some(_)) => Outcome::Nan,
            _ => Outcome::Ok,
        };
        let summary = ingest.summary();
        assert_eq!(summary.outcome, outcome, "{job:?}");
        assert_eq!(summary.progress.unwrap().complete, outcome != Outcome::Oom, "{job:?}");
    }
}
