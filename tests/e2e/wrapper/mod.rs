//! `aggregator run`, and the agent's own.

mod fidelity;
mod queue;
mod records;

use gpuwatch_tests::{Host, Lab};

/// A host that has the aggregator, and a lab that does not yet watch it.
fn host_with_aggregator() -> (Lab, Host) {
    let (lab, host) = Lab::with_host();
    host.install_aggregator();
    (lab, host)
}

/// Where the tester's records are, as a shell on the host finds them.
const RECORDS: &str = "~/.local/state/gpuwatch/runs/*";
