//! A job as `squeue` lists it, and the files that its output goes to.

use std::sync::Arc;

use gpuwatch_proto::{ProcessId, SlurmJob};

use super::name::shown_name;
use crate::process::{Command, JobTree};

/// Slurm pads a number in a file's name to no more than this.
const MAX_PADDING: usize = 10;

/// The fields are in the order of `query.sh`.
pub(super) struct Listed<'a> {
    pub job: SlurmJob,
    pub start_time: Option<f64>,
    name: &'a str,
    /// Only of the account's own.
    more: Vec<&'a str>,
    /// The host name of its first node, if Slurm has given that.
    first_host: Option<&'a str>,
}

impl<'a> Listed<'a> {
    /// A record that is cut short is left out.
    pub fn all(text: &'a str, marker: &str) -> Vec<Self> {
        let (after_id, after_field) = (format!("R{marker}"), format!("F{marker}"));
        let pieces = Vec::from_iter(text.split(&after_id));
        let listed = pieces.windows(2).filter_map(|pair| {
            let id = pair[0].rsplit('\n').next()?.parse().ok()?;
            let (fields, _) = pair[1].rsplit_once(&after_field)?;
            Self::parse(id, &Vec::from_iter(fields.split(&after_field)))
        });
        listed.collect()
    }

    /// Each line of `hosts` has a node's name and its host's. Slurm uses that up to the first dot.
    pub fn find_first_host(&mut self, hosts: &'a str) {
        let mut hosts = hosts.lines().filter_map(|line| line.trim().split_once(' '));
        let found = hosts.find(|(node, _)| self.more.get(1) == Some(node));
        self.first_host = found.and_then(|(_, host)| host.split('.').next());
    }

    /// The job as the logs know it, with its output files in place of processes.
    pub fn tree(&self, uid: u32) -> Option<JobTree> {
        let [is_batch, _, _, _, directory, stdout, stderr, command, ..] = self.more[..] else {
            return None;
        };
        let absolute = |path: String| match path.starts_with('/') {
            true => path,
            false => format!("{directory}/{path}"),
        };
        let is_given = |text: &&str| is_batch != "0" && !["", "(null)", "N/A"].contains(text);
        let names = |pattern| Vec::from_iter(self.names(pattern).into_iter().map(absolute));
        let mut outputs = Vec::from_iter([stdout, stderr].into_iter().filter(is_given).map(names));
        outputs.dedup();
        let command = if command == "(null)" { self.name } else { command };
        let start_ticks = self.job.submit_time() as u64;
        Some(JobTree {
            id: ProcessId { pid: self.job.id, start_ticks, from_slurm: true },
            uid,
            user: self.job.user().into(),
            command: Arc::new(Command::new(command.split(' ').map(Into::into).collect())),
            start_time: self.start_time,
            slurm: Some(SlurmJob {
                state: None,
                end_time: None,
                exit_code: None,
                ..self.job.clone()
            }),
            outputs,
            ..JobTree::default()
        })
    }

    fn parse(id: u32, fields: &[&'a str]) -> Option<Self> {
        let [state, submit, start, end, status, user, nodes, name, more @ ..] = fields else {
            return None;
        };
        let time = |text: &str| text.parse::<u64>().ok().map(|seconds| seconds as f64);
        let mut job = SlurmJob {
            id,
            name: Some(shown_name(name)),
            user: Some((*user).into()),
            state: Some((*state).into()),
            nodes: Some((*nodes).into()),
            end_time: time(end),
            exit_code: None,
            submit_time: time(submit),
        };
        job.exit_code = exit_code(status).filter(|_| !job.is_live());
        Some(Self { job, start_time: time(start), name, more: more.into(), first_host: None })
    }

    /// The names that an output file may have, since releases of Slurm differ.
    fn names(&self, pattern: &str) -> Vec<String> {
        let mut names = vec![self.expand(pattern, true), self.expand(pattern, false)];
        // Up to 23.11, `squeue` gives this for an array's task too.
        let default = pattern.strip_suffix(&format!("slurm-{}.out", self.job.id));
        if let Some(directory) = default.filter(|_| self.more.get(3) != Some(&"N/A")) {
            names.insert(0, directory.to_owned() + &self.expand("slurm-%A_%a.out", true));
        }
        names.dedup();
        names
    }

    /// Fills in `sbatch`'s file name pattern, such as `%x-%4j.out`. Only a Slurm that `is_recent`
    /// knows `%b`, `%r` and `%S`.
    fn expand(&self, pattern: &str, is_recent: bool) -> String {
        let [_, first_node, array, task, ..] = self.more[..] else { return pattern.into() };
        // What Slurm has for no number.
        let task = if task == "N/A" { "4294967294" } else { task };
        let [restarts, sluid] = [8, 9].map(|at| self.more.get(at).filter(|_| is_recent));
        if pattern.contains('\\') {
            return pattern.replace('\\', "");
        }
        let (mut path, mut rest, id) = (String::new(), pattern, self.job.id.to_string());
        while let Some((before, after)) = rest.split_once('%') {
            let (width, after) =
                after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
            let padded = |number: &str| {
                let width = width.parse().unwrap_or(0).min(MAX_PADDING);
                format!("{number:0>width$}")
            };
            let mut chars = after.chars();
            path += before;
            path += &match chars.next() {
                Some('j' | 'J') => padded(&id),
                Some('A') => padded(array),
                Some('a') => padded(task),
                Some('b') if is_recent => padded(&String::from_iter(task.chars().next_back())),
                Some('r') if let Some(count) = restarts => padded(count),
                Some('S') if let Some(sluid) = sluid => (*sluid).into(),
                Some('n' | 't') => padded("0"),
                Some('N') => self.first_host.unwrap_or(first_node).into(),
                Some('s') => "batch".into(),
                Some('u') => self.job.user().into(),
                Some('x') => self.name.into(),
                Some('%') => "%".into(),
                other => format!("%{width}{}", String::from_iter(other)),
            };
            rest = chars.as_str();
        }
        path + rest
    }
}

/// As a shell would give it: 128 and the signal, if there was one. From 23.02 `squeue` prints
/// `EXIT:SIGNAL`, and before that a wait status.
fn exit_code(status: &str) -> Option<u32> {
    let (code, signal): (u32, u32) = match status.split_once(':') {
        Some((code, signal)) => (code.parse().ok()?, signal.parse().ok()?),
        None => status.parse().ok().map(|status: u32| (status >> 8, status & 0x7f))?,
    };
    if signal == 0 { Some(code) } else { signal.checked_add(128) }
}
