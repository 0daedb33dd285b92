//! The agents that the build script has put into this program, one for each architecture.

use std::sync::LazyLock;

use gpuwatch_deploy::install::Agent;

pub static AGENTS: LazyLock<Vec<Agent>> =
    LazyLock::new(|| agents(include!(concat!(env!("OUT_DIR"), "/gpuwatch-agent.rs"))));

pub static PUSH_AGENTS: LazyLock<Vec<Agent>> =
    LazyLock::new(|| agents(include!(concat!(env!("OUT_DIR"), "/gpuwatch-push.rs"))));

fn agents(built: &[(&'static str, &'static [u8])]) -> Vec<Agent> {
    built.iter().map(|(arch, bytes)| Agent::new(arch, bytes)).collect()
}
