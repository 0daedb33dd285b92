//! How long `deploy-agent` takes, from its start to its end, which comes after the first reading.

use gpuwatch_tests::{BUSY_GPUS, Workload};

use crate::support::report::{at_most, percentile, seconds_of};

const ROUNDS: usize = 7;

pub fn measure() {
    eprintln!("Deploying to {ROUNDS} new hosts, twice each…");
    let (mut first, mut later) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let load = Workload::default();
        for (times, uploads) in [(&mut first, true), (&mut later, false)] {
            times.push(seconds_of(|| {
                let host = load.lab.json(&["deploy-agent", "gpu1"])["hosts"][0].take();
                assert_eq!(host["uploaded_bytes"] != 0, uploads, "{host}");
                assert_eq!(host["gpus"].as_array().unwrap().len(), BUSY_GPUS as usize, "{host}");
            }));
        }
    }
    println!();
    at_most(1.0).judge(
        "deploy-agent, the first time: the median",
        percentile(&mut first, 0.5),
        "s",
    );
    at_most(0.4).judge("deploy-agent, later: the median", percentile(&mut later, 0.5), "s");
}
