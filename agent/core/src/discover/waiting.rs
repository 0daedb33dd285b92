//! Finds out whether a job that sleeps on its GPU is waiting for a person or for requests.
//! Neither is a hang, and often neither its command nor its log tells.

use std::time::Duration;

use gpuwatch_proto::Purpose;

use crate::{machine::Machine, process::JobTree};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// Well within the time that a stall takes.
const LONGEST_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Waiting {
    pub purpose: Purpose,
    next_check: Duration,
}

/// The command that asks about one process.
pub fn waiting_question(pid: u32) -> Vec<String> {
    ["sh", "-c", include_str!("waiting.sh"), "sh", &pid.to_string()].map(String::from).into()
}

impl Waiting {
    /// The command that tells, if it is due for this sleeping job.
    pub fn question(&self, job: &JobTree, now: Duration) -> Option<Vec<String>> {
        let is_settled = job.purpose >= Purpose::Server || self.purpose == Purpose::Server;
        let is_due = !job.gpus.is_empty() && !is_settled && now >= self.next_check;
        job.program.filter(|_| is_due).map(waiting_question)
    }

    /// `age` is how long the job has been watched.
    pub async fn check<M: Machine>(
        &mut self,
        machine: &mut M,
        job: &JobTree,
        (age, now): (Duration, Duration),
    ) -> Result<(), M::Error> {
        let Some(argv) = self.question(job, now) else { return Ok(()) };
        self.next_check = now + (age / 2).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let answer = machine.output(&Vec::from_iter(argv.iter().map(String::as_str))).await?;
        self.purpose = match answer.as_deref().and_then(|text| text.lines().next()) {
            Some("person") => Purpose::Interactive,
            // A launcher and its ranks listen for one another.
            Some("requests") if !job.command.is_launcher() && job.group.is_none() => {
                Purpose::Server
            }
            _ => Purpose::Unspecified,
        };
        Ok(())
    }
}
