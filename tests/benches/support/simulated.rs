//! A server with a fleet of busy simulated hosts.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use gpuwatch_tests::{Lab, Process, Running};
use serde_json::Value;

const START_PATIENCE: Duration = Duration::from_secs(900);

pub struct SimulatedFleet {
    /// Its commands go to the server.
    pub lab: Lab,
    pub server: Process,
    pub url: String,
    pub token: String,
    pub state_dir: PathBuf,
    _simulator: Running,
}

impl SimulatedFleet {
    /// Returns once every host has reported.
    pub fn start(hosts: usize) -> Self {
        let mut lab = Lab::default();
        let mut simulator = Command::new(lab.aggregator.with_file_name("simulator"));
        simulator.args(["--json", "--busy", "--hosts", &hosts.to_string()]).stdin(Stdio::piped());
        let simulator = Running::start(simulator.env("GPUWATCH_AGGREGATOR", &lab.aggregator));
        let ready: Value =
            serde_json::from_str(&simulator.line_within(START_PATIENCE, |_| true)).unwrap();
        let [url, token, state_dir] =
            ["url", "token", "state_dir"].map(|key| ready[key].as_str().unwrap().to_owned());
        lab.environment = vec![("GPUWATCH_STATE_DIR", state_dir.clone())];
        let server = Process::of(ready["server_pid"].as_u64().unwrap() as u32).unwrap();
        Self { lab, server, url, token, state_dir: state_dir.into(), _simulator: simulator }
    }
}
