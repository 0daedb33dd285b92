//! Logs that a job, or whatever reads its pipe, holds open.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    candidate::{Candidate, Strength},
    findings::{Findings, Output},
    paths,
};
use crate::{
    machine::{Machine, OpenFiles},
    process::JobTree,
    tail::Holder,
};

/// As in `python train.py | grep -v Warning | ts | tee train.log`.
const MAX_PIPE_HOPS: usize = 4;

type Open = BTreeMap<u32, OpenFiles>;

/// The descriptors of the jobs' members and, where they write to a pipe, of who may be reading it.
pub(super) async fn inspect<M: Machine>(
    machine: &mut M,
    jobs: &[&JobTree],
) -> Result<Open, M::Error> {
    let by_pid = |files: OpenFiles| (files.pid, files);
    let members: Vec<u32> = jobs.iter().flat_map(|job| &job.members).copied().collect();
    let mut open: Open = machine.open_files(&members).await?.into_iter().map(by_pid).collect();

    let readers = jobs.iter().filter(|job| is_piped(job, &open)).flat_map(|job| job.pipe_readers());
    let readers: BTreeSet<u32> = readers.filter(|pid| !open.contains_key(pid)).collect();
    if !readers.is_empty() {
        open.extend(machine.open_files(&Vec::from_iter(readers)).await?.into_iter().map(by_pid));
    }
    Ok(open)
}

fn is_piped(job: &JobTree, open: &Open) -> bool {
    job.members.iter().filter_map(|pid| open.get(pid)).any(|files| pipes(files).next().is_some())
}

pub(super) fn add_held(findings: &mut Findings, job: &JobTree, open: &Open) {
    findings.is_piped = is_piped(job, open);
    findings.cwd = open.get(&job.id.pid).map(|leader| leader.cwd.clone());
    let Some(leader) = open.get(&job.id.pid) else { return };
    findings.reads_terminal =
        leader.link(0).is_some_and(|it| it.starts_with("/dev/pts/") || it.starts_with("/dev/tty"));
    let members: Vec<&OpenFiles> = job.members.iter().filter_map(|pid| open.get(pid)).collect();
    let mut held = Vec::new();
    let mut add = |(pid, descriptor), path: &str, strength, reason| {
        let holder = Some(Holder { pid, descriptor });
        held.push(Candidate { holder, ..Candidate::new(path.into(), reason, strength) });
    };

    for files in &members {
        for (fd, stream) in [(1, "stdout"), (2, "stderr")] {
            if let Some(path) = files.link(fd).filter(|link| OpenFiles::is_file(link)) {
                add(
                    (files.pid, fd),
                    path,
                    Strength::Stream,
                    format!("{stream} of pid {}", files.pid),
                );
            }
        }
    }

    let mut piped_to_file = false;
    for reader in pipe_readers(job, &members, open) {
        for (fd, path) in
            reader.links.iter().filter(|(fd, link)| *fd > 0 && OpenFiles::is_file(link))
        {
            add(
                (reader.pid, *fd),
                path,
                Strength::Stream,
                format!("written by pid {}, at the far end of its pipe", reader.pid),
            );
            piped_to_file = true;
        }
    }
    if let Some(wrapper) = job.wrapper.and_then(|pid| open.get(&pid))
        && !piped_to_file
        && leader.link(1).is_some_and(is_pipe)
        && let Some(path) = wrapper.link(1).filter(|link| OpenFiles::is_file(link))
    {
        add(
            (wrapper.pid, 1),
            path,
            Strength::Stream,
            format!("stdout of pid {}, which started it and takes its output", wrapper.pid),
        );
        piped_to_file = true;
    }

    for files in &members {
        for (fd, path) in
            files.links.iter().filter(|(fd, link)| *fd > 2 && OpenFiles::is_file(link))
        {
            if paths::is_log_like(path) {
                add(
                    (files.pid, *fd),
                    path,
                    Strength::Open,
                    format!("open for writing in pid {}", files.pid),
                );
            }
        }
    }

    // Those that are still held must be known as such before any log gives way to a new one.
    for known in &mut findings.candidates {
        known.holder = held.iter().find(|found| found.path == known.path).and_then(|it| it.holder);
    }
    held.into_iter().for_each(|found| findings.add(found));

    findings.output = match leader.link(1).unwrap_or("/dev/null") {
        link if OpenFiles::is_file(link) || piped_to_file || job.own_log.is_some() => Output::File,
        "/dev/null" => Output::Discarded,
        link if link.starts_with("/dev/") => Output::Terminal(link.into()),
        link if link.starts_with('/') => Output::Deleted,
        _ => Output::Elsewhere,
    };
}

/// The processes that the job's output passes through.
fn pipe_readers<'a>(
    job: &JobTree,
    members: &[&'a OpenFiles],
    open: &'a Open,
) -> Vec<&'a OpenFiles> {
    let mut readers: Vec<&OpenFiles> = Vec::new();
    let mut wanted: BTreeSet<&str> = members.iter().flat_map(|files| pipes(files)).collect();
    for _ in 0..MAX_PIPE_HOPS {
        let nearby = job.members.iter().chain(&job.neighbours).filter_map(|pid| open.get(pid));
        let next: Vec<&OpenFiles> = nearby
            .filter(|files| files.link(0).is_some_and(|stdin| wanted.contains(stdin)))
            .filter(|files| !readers.contains(files))
            .collect();
        wanted = next.iter().flat_map(|files| pipes(files)).collect();
        readers.extend(next);
    }
    readers
}

/// The pipes that a process's stdout and stderr go to.
fn pipes(files: &OpenFiles) -> impl Iterator<Item = &str> {
    [1, 2].into_iter().filter_map(|fd| files.link(fd)).filter(|link| is_pipe(link))
}

fn is_pipe(link: &str) -> bool {
    link.starts_with("pipe:")
}
