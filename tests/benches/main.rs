//! The benchmarks, which `tests/bench` runs. Each part prints its figures beside its targets.

mod parts {
    pub mod connections;
    pub mod deploy;
    pub mod endings;
    pub mod export;
    pub mod fleet;
    pub mod growth;
    pub mod history;
    pub mod latency;
    pub mod nodes;
    pub mod peers;
    pub mod store;
}

mod support {
    pub mod client;
    pub mod meter;
    pub mod report;
    pub mod simulated;
}

use std::env;

const PARTS: [(&str, fn()); 11] = [
    ("peers", parts::peers::measure),
    ("growth", parts::growth::measure),
    ("latency", parts::latency::measure),
    ("deploy", parts::deploy::measure),
    ("endings", parts::endings::measure),
    ("fleet", parts::fleet::measure),
    ("connections", parts::connections::measure),
    ("history", parts::history::measure),
    ("store", parts::store::measure),
    ("nodes", parts::nodes::measure),
    ("export", parts::export::measure),
];

fn main() {
    let named: Vec<String> = env::args().collect();
    for (_, measure) in PARTS.iter().filter(|(name, _)| named.iter().any(|it| it == name)) {
        measure();
    }
}
