//! Slurm: when to ask it, and what its answer means. A query is one run of `query.sh`, which
//! the agent and the recipes each start beside their other work.

mod gres;
mod hostlist;
mod job;
mod name;

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_proto::{AskSlurm, SlurmReport};

pub use self::hostlist::{first_of, lists};
pub(crate) use self::name::shown_name;
use self::{gres::Node, job::Listed};
use crate::{machine::Now, process::JobTree};

/// A host that lacks this command has no Slurm.
pub const PROGRAM: &str = "squeue";
/// The least time from an answer to the next query.
pub const PERIOD: Duration = Duration::from_secs(30);
/// When a query is killed.
const DEADLINE: Duration = Duration::from_secs(10);
/// When it has failed, even if it cannot be killed.
pub const PATIENCE: Duration = Duration::from_secs(12);
/// How long one that cannot be killed keeps another from starting.
const STUCK: Duration = Duration::from_secs(600);
/// How often commands that belong to no cluster are tried. They say the same while DNS is down.
const UNCONFIGURED_PERIOD: Duration = Duration::from_secs(300);
/// A job that began and ended between two queries counts as alive for this long, to be read.
const AFTERLIFE: Duration = Duration::from_secs(3);
const MAX_ERROR_BYTES: usize = 300;
const SIGNS_OF_NO_CLUSTER: [&str; 2] =
    ["establish a configuration source", "Unable to process configuration file"];

#[derive(Default)]
pub struct SlurmWatch {
    /// `None` if Slurm is not to be asked.
    ask: Option<AskSlurm>,
    uid: u32,
    next_query: Duration,
    query: Option<Query>,
    has_tried: bool,
    is_unconfigured: bool,
    /// When the last answer came.
    answered: Option<Now>,
    /// The indexes of the GPUs that each job on this node has.
    gpus: BTreeMap<u32, Vec<u32>>,
    /// The account's jobs on other nodes, each with whether it is alive.
    own_jobs: Vec<(JobTree, bool)>,
}

struct Query {
    marker: String,
    began: Duration,
    is_overdue: bool,
}

impl SlurmWatch {
    pub fn new(ask: Option<AskSlurm>, uid: u32, now: Duration) -> Self {
        let delay = ask.and_then(|ask| Duration::try_from_secs_f64(ask.delay).ok());
        Self {
            ask,
            uid,
            next_query: now + delay.unwrap_or_default().min(PERIOD),
            ..Self::default()
        }
    }

    /// The command to start, if a query is due. `marker` gives letters and digits that no user can foresee.
    pub fn begin(&mut self, now: Duration, marker: impl FnOnce() -> String) -> Option<Vec<String>> {
        let is_free = self.query.as_ref().is_none_or(|query| now >= query.began + STUCK);
        let ask = self.ask.filter(|_| is_free && now >= self.next_query)?;
        let query = self.query.insert(Query { marker: marker(), began: now, is_overdue: false });
        let known = Vec::from_iter(self.gpus.keys().map(u32::to_string)).join("|");
        let shell = [
            "timeout",
            &DEADLINE.as_secs().to_string(),
            "sh",
            "-c",
            include_str!("query.sh"),
            "sh",
        ];
        let (as_login, only_own) = (ask.as_login.to_string(), ask.only_own_jobs.to_string());
        let arguments = [query.marker.clone(), as_login, only_own, known];
        Some(shell.into_iter().map(String::from).chain(arguments).collect())
    }

    /// Takes what the command printed, once it has ended, and gives what there is to report.
    pub fn poll(&mut self, output: Option<String>, now: Now) -> Option<SlurmReport> {
        let query = self.query.as_mut()?;
        let (was_overdue, marker) = (query.is_overdue, query.marker.clone());
        query.is_overdue = now.steady >= query.began + PATIENCE;
        let output = match output {
            Some(output) => output,
            None if query.is_overdue && !was_overdue => {
                self.has_tried = true;
                return Some(self.failure(""));
            }
            None => return None,
        };
        (self.query, self.has_tried, self.next_query) = (None, true, now.steady + PERIOD);
        let (output, divider) = (format!("\n{output}"), format!("\nS{marker} "));
        let sections = Vec::from_iter(
            output.split(&divider).map(|it| it.split_once('\n').unwrap_or((it, ""))),
        );
        match sections.last() {
            Some(("end", _)) => self.answer(&sections, &marker, now),
            _ => Some(self.failure(output.rsplit(&marker).next().unwrap_or_default())),
        }
    }

    /// The account's live jobs on other nodes. `None` until Slurm has said.
    pub(crate) fn jobs(&self, now: Duration) -> Option<Vec<JobTree>> {
        let is_fresh = self.answered.is_some_and(|answered| now < answered.steady + AFTERLIFE);
        let live = self.own_jobs.iter().filter(|(_, is_live)| *is_live || is_fresh);
        (self.ask.is_none() || self.is_unconfigured || self.answered.is_some())
            .then(|| live.map(|it| it.0.clone()).collect())
    }

    /// Whether the first query is under way.
    pub fn is_starting(&self) -> bool {
        !self.has_tried && self.query.is_some()
    }

    fn answer(&mut self, sections: &[(&str, &str)], marker: &str, now: Now) -> Option<SlurmReport> {
        let section = |kind| sections.iter().find(|it| it.0 == kind).map(|it| it.1);
        let node = sections.iter().find_map(|it| it.0.strip_prefix("node ")).unwrap_or_default();
        if section("own").or(section("jobs")).is_none() {
            // Another account's link asks about this node.
            self.ask = None;
            return None;
        }
        let here = Listed::all(section("jobs").unwrap_or_default(), marker);
        self.gpus.retain(|id, _| here.iter().any(|it| it.job.id == *id && it.job.is_live()));
        for (heading, details) in sections {
            if let Some(id) = heading.strip_prefix("gpus ").and_then(|id| id.parse().ok()) {
                self.gpus.insert(id, gpus_of(id, details, node));
            }
        }

        let mut own = Listed::all(section("own").unwrap_or_default(), marker);
        own.retain(|it| node.is_empty() || !lists(it.job.nodes(), node));
        own.iter_mut().for_each(|it| it.find_first_host(section("hosts").unwrap_or_default()));
        let since = self.answered.replace(now).map(|last| last.clock.now - DEADLINE.as_secs_f64());
        let known = std::mem::take(&mut self.own_jobs);
        for listed in &own {
            let Some(job) = listed.tree(self.uid) else { continue };
            let is_new = since.is_some()
                && listed.start_time >= since
                && known.iter().all(|it| it.0.id != job.id);
            let has_run = !listed.job.nodes().is_empty();
            if listed.job.is_live() || is_new && has_run {
                self.own_jobs.push((job, listed.job.is_live()));
            }
        }

        let mut report = SlurmReport {
            node: (!node.is_empty()).then(|| node.into()),
            jobs: here.into_iter().chain(own).map(|listed| listed.job).collect(),
            ..SlurmReport::default()
        };
        let job_on = |index| self.gpus.iter().find(|it| it.1.contains(&index)).map(|it| *it.0);
        for listed in section("nodes").unwrap_or_default().lines().filter_map(Node::parse) {
            if listed.name == node {
                (report.slots, report.closed) =
                    (listed.slots(job_on), listed.closed().map(Into::into));
            } else if report.nodes.last().is_none_or(|last| last.name != listed.name) {
                report.nodes.push(listed.summary());
            }
        }
        Some(report)
    }

    /// `output` is what follows the last marker. After a command that failed, its last line says why.
    fn failure(&mut self, output: &str) -> SlurmReport {
        let has_answered = self.answered.is_some() || self.ask.is_some_and(|ask| ask.has_answered);
        if SIGNS_OF_NO_CLUSTER.iter().any(|sign| output.contains(sign)) && !has_answered {
            self.is_unconfigured = true;
            self.next_query += UNCONFIGURED_PERIOD - PERIOD;
            return SlurmReport { unconfigured: true, ..SlurmReport::default() };
        }
        let is_complaint =
            |line: &&str| ["error", "fatal", "not found"].iter().any(|it| line.contains(it));
        let error = match output.lines().rfind(|line| !line.is_empty()).filter(is_complaint) {
            Some(line) => line[..line.floor_char_boundary(MAX_ERROR_BYTES)].into(),
            None => format!("no answer came in {} s", DEADLINE.as_secs()),
        };
        SlurmReport { error: Some(error), ..SlurmReport::default() }
    }
}

/// From lines of `scontrol -d show job`, which for an array has the other tasks too.
fn gpus_of(job: u32, details: &str, node: &str) -> Vec<u32> {
    let heading = format!("JobId={job} ");
    let lines = details.lines().skip_while(|line| !line.starts_with(&heading)).skip(1);
    let mut places = lines.take_while(|line| !line.starts_with("JobId=")).filter_map(|line| {
        let field = |name| line.split(' ').find_map(|word| word.strip_prefix(name));
        field("GRES=").filter(|_| field("Nodes=").is_some_and(|nodes| lists(nodes, node)))
    });
    places.next().map(gres::indexes).unwrap_or_default()
}
