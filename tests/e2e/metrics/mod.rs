//! Metrics, through a real Prometheus and a real VictoriaMetrics, and several aggregators on one fleet.

mod groups;
mod receivers;
mod scale_out;
mod scraping;

use std::fs;

use gpuwatch_tests::{Host, Lab};

/// The loss that the job of `start_training` pauses at, and the one that it ends with.
const LOSS_AT_PAUSE: f64 = 3.2493;
const LAST_LOSS: f64 = 0.5363;

/// On GPU 0. It pauses after step 3 of 20, until there is a file `job/go`.
fn start_training(host: &Host, utilization: u32) {
    set_load(host, utilization);
    let job = "python3 -u train.py --pause-after 3 --note private-words >train.log";
    host.hold_gpu(0, host.start("job", job));
}

fn set_load(host: &Host, utilization: u32) {
    host.set_gpus(&format!(
        "gpu util={utilization} used=30000 temp=71 power=632000 minor=1\ngpu minor=0"
    ));
}

fn server_log(lab: &Lab) -> String {
    fs::read_to_string(lab.path("server.log")).unwrap()
}
