//! What the agent costs amid things that it does not watch, and under logs that are far too busy.

use gpuwatch_tests::{Account, Mode, Workload};

use crate::support::{
    meter::Meter,
    report::{at_most, each_second, rounded},
};

const SECONDS: u64 = 60;
/// Long enough for the agent to have met everything once, and for a flood to have used up its burst.
const WARM_UP_SECONDS: u64 = 30;

pub fn measure() {
    println!("\n{:44}{:>12}{:>8}{:>8}", "The attached agent", "% of a core", "MB", "kB/s");
    let loads = [
        ("the usual load", Workload::default()),
        ("with 5,000 processes of another account", crowded(Account::Neighbour)),
        ("with 5,000 processes of its own account", crowded(Account::Tester)),
        ("with 100 local and 100 FUSE mounts", with_mounts()),
        ("with a bar redrawn 1,000 times a second", Workload::with_first_job("--bar --rate 1000")),
    ];
    let cpu = side_by_side(&loads, 3);
    drop(loads);
    let flood = Workload::with_first_job("--rate 100 --flood 4000");
    // The other logs of a flooding host may fall behind for a while.
    let flooded = side_by_side(&[("with a log that grows by 30 MB a second", flood)], 10);
    let [processes, mounts, bar] = [cpu[1].max(cpu[2]), cpu[3], cpu[4]].map(|it| it / cpu[0]);
    println!(
        "CPU against the usual load: {processes:.2}× with processes, {mounts:.2}× with mounts, {bar:.2}× with the bar"
    );
    // The cap is 5%, and leaves out sshd and the helper.
    at_most(6.0).judge("CPU under the flood", flooded[0], "%");
}

fn crowded(account: Account) -> Workload {
    let load = Workload::default();
    load.host.start_as(account, "crowd", "for _ in {1..5000}; do sleep 600 & done");
    gpuwatch_tests::eventually(|| load.host.processes().len(), |count| *count > 5000);
    load
}

fn with_mounts() -> Workload {
    let load = Workload::default();
    load.host.as_root(
        "mkdir /mnt/source /mnt/shared; bindfs /mnt/source /mnt/shared
         for n in $(seq 100); do
             mkdir /mnt/local$n /mnt/fuse$n
             mount -t tmpfs tmpfs /mnt/local$n; mount --bind /mnt/shared /mnt/fuse$n
         done",
    );
    load
}

/// Returns each one's CPU.
fn side_by_side(loads: &[(&str, Workload)], most_seconds_behind: u64) -> Vec<f64> {
    eprintln!("Watching for {SECONDS} s…");
    let serve = |(_, load): &(_, Workload)| {
        load.lab.enrol(&load.host, Mode::Agent, &[]);
        let server = load.lab.serve_every("1s");
        load.await_curves(1);
        server
    };
    let _servers = Vec::from_iter(loads.iter().map(serve));
    each_second(WARM_UP_SECONDS).for_each(drop);
    let agents = Vec::from_iter(loads.iter().map(|(_, load)| load.agent("/agent-")));
    let mut meters = Vec::from_iter(agents.into_iter().map(Meter::start));
    for () in each_second(SECONDS) {
        loads.iter().for_each(|(_, load)| load.host.vary_gpus());
        meters.iter_mut().for_each(Meter::look_at_memory);
    }
    let costs = Vec::from_iter(meters.iter().map(Meter::cost));
    for ((name, load), cost) in loads.iter().zip(&costs) {
        load.assert_within(most_seconds_behind);
        let [cpu, memory, wire] =
            [cost.cpu_percent, cost.megabytes, cost.kilobytes_a_second].map(rounded);
        println!("{name:44}{cpu:12}{memory:8}{wire:8}");
    }
    costs.iter().map(|cost| cost.cpu_percent).collect()
}
