//! Memory, threads and descriptors on both sides, which must not grow with the faults.

use std::{fs, path::PathBuf, thread, time::Duration};

use gpuwatch_tests::Process;

use crate::fleet::Fleet;

/// The least of this many looks counts, since a thread or a file may be there for a moment.
const LOOKS: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(130);
/// Allocators keep some of what a burst has needed.
const MEMORY_FACTOR: f64 = 1.25;
const SPARE_KILOBYTES: f64 = 512.0;
const SPARE_HANDLES: u64 = 2;

pub struct Gauges {
    faults: usize,
    sides: Vec<(String, Use)>,
    /// What each has open, to explain a failure.
    files: Vec<Vec<PathBuf>>,
}

#[derive(Clone, Copy, Debug)]
struct Use {
    threads: u64,
    descriptors: u64,
    kilobytes: u64,
}

impl Gauges {
    pub fn read(fleet: &Fleet, faults: usize) -> Self {
        let agents = fleet.stations.iter().map(|it| (it.host.name.clone(), it.agent().unwrap()));
        let processes =
            Vec::from_iter([("aggregator".into(), fleet.server())].into_iter().chain(agents));
        let mut looks = vec![Vec::new(); processes.len()];
        for _ in 0..LOOKS {
            looks.iter_mut().zip(&processes).for_each(|(looks, (_, it))| looks.push(Use::of(it)));
            thread::sleep(BETWEEN_LOOKS);
        }
        let least = looks.into_iter().map(|looks| looks.into_iter().reduce(Use::least).unwrap());
        let files = processes.iter().map(|(_, process)| open_files(process)).collect();
        Self {
            faults,
            files,
            sides: processes.into_iter().map(|(name, _)| name).zip(least).collect(),
        }
    }
}

impl Use {
    /// With its children.
    fn of(process: &Process) -> Self {
        let family = process.family();
        let sum = |of: fn(&Process) -> u64| family.iter().map(of).sum();
        Self {
            threads: sum(|it| it.count("task")),
            descriptors: sum(|it| it.count("fd")),
            kilobytes: sum(|it| it.anonymous_bytes() / 1000),
        }
    }

    fn least(self, other: Self) -> Self {
        Self {
            threads: self.threads.min(other.threads),
            descriptors: self.descriptors.min(other.descriptors),
            kilobytes: self.kilobytes.min(other.kilobytes),
        }
    }

    fn is_within(self, before: Self) -> bool {
        self.threads <= before.threads + SPARE_HANDLES
            && self.descriptors <= before.descriptors + SPARE_HANDLES
            && self.kilobytes as f64 <= before.kilobytes as f64 * MEMORY_FACTOR + SPARE_KILOBYTES
    }
}

/// Prints them all, and holds the last to the first.
pub fn assert_flat(all: &[Gauges]) {
    let [first, .., last] = all else { panic!("the aggregator has not lived through a storm") };
    let row = |head: &str, cells: &mut dyn Iterator<Item = String>| {
        println!("{head:>6}{}", String::from_iter(cells.map(|cell| format!("{cell:>17}"))));
    };
    println!("\nkB of anonymous memory / threads / descriptors");
    row("Faults", &mut first.sides.iter().map(|(name, _)| name.clone()));
    for Gauges { faults, sides, .. } in all {
        let cell =
            |(_, it): &(_, Use)| format!("{}/{}/{}", it.kilobytes, it.threads, it.descriptors);
        row(&faults.to_string(), &mut sides.iter().map(cell));
    }
    for (at, ((name, before), (_, after))) in first.sides.iter().zip(&last.sides).enumerate() {
        let files = &last.files[at];
        assert!(
            after.is_within(*before),
            "{name} has grown from {before:?} to {after:?}: {files:?}"
        );
    }
}

fn open_files(process: &Process) -> Vec<PathBuf> {
    let entries = fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap().flatten();
    entries.flat_map(|entry| entry.path().read_link()).collect()
}
