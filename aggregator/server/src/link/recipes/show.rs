//! The recipes as a person would review them, written by the code that sends them.

use std::{collections::BTreeSet, time::Duration};

use gpuwatch_core::{
    discover::waiting_question,
    host::{LoadMeter, MountCalls},
    logs::Logs,
    machine::{GpuUse, Listing, Login, Read, ReadLimit, Stamp},
    process::container_question,
    slurm::SlurmWatch,
    tail::Pane,
};
use gpuwatch_proto::{Container, Start};

use super::{
    background::Background,
    script::{self, Question},
};

const MARKER: &str = "MARKER";
const PID: u32 = 4021;
const UID: u32 = 1000;

/// What SSH-only mode runs on a host with these settings. Pids, paths and the marker are examples.
pub fn show(start: &Start) -> String {
    let (meter, mut background) = (LoadMeter::new(""), Background::new(MARKER, start));
    let login =
        Login { uid: UID, home: "/home/USER".into(), host_name: "HOST".into(), ..Login::default() };
    let mut forecast = Logs::new(start.clone(), login).forecast(Duration::ZERO);
    forecast.open_files.push(PID);
    forecast.listings.push(Listing::file("/home/USER/job/metrics.csv"));
    let log = Read {
        path: "/home/USER/job/train.log".into(),
        owner: Some(UID),
        limit: ReadLimit::new(8192),
        unless: Some(Stamp::default()),
        ..Read::default()
    };
    let mut news = vec![
        Question::Stat(PID),
        Question::Identity(PID),
        Question::Uses(GpuUse::Any, PID),
        Question::Uses(GpuUse::Context, PID),
    ];
    let mut commands = vec![vec!["getent", "passwd", "1000"], vec!["cat", "/etc/passwd"]];
    let containers = ["docker", "podman", "kubernetes"].map(|it| Container {
        id: "ID".into(),
        runtime: Some(it.into()),
        name: None,
    });
    commands.extend(containers.iter().filter_map(container_question));
    commands.extend(["/proc/4021/mountinfo", "/proc/self/mountinfo"].map(|it| vec!["cat", it]));
    let pane = Pane("%0".into());
    commands.extend([Pane::LIST.into(), pane.capture()].into_iter().filter(|_| start.tmux));
    news.extend(commands.iter().map(|argv| Question::output(argv)));

    let gpus = background.gpus.every_source();
    let probe = script::disk(background.start(), "/");
    let slurm =
        SlurmWatch::new(start.slurm, UID, Duration::ZERO).begin(Duration::ZERO, || MARKER.into());
    let slurm = slurm.map(|argv| script::background(background.start(), &argv));
    let mut ask = |questions: &[Question], then| {
        let questions = Vec::from_iter(questions);
        script::ask(
            (background.start(), &questions),
            (&MountCalls::default(), Duration::ZERO),
            then,
        )
    };
    [
        script::opening(MARKER, start),
        script::load(&meter),
        "\n# Each poll, in one round trip. Of each vendor's GPU sources, only the best that answers.\n# The pids and paths are examples.\n".into(),
        gpus,
        script::surroundings(),
        script::poll(&meter, &BTreeSet::from([PID])),
        ask(&Question::all([log].into_iter(), forecast), &probe),
        "\n# After a poll that has found a new process.\n".into(),
        ask(&news, ""),
        "\n# Now and then, for a job of this account that sleeps on a GPU.\n".into(),
        ask(&[Question::Output(waiting_question(PID))], ""),
        slurm.map(|step| format!("\n# Every 30 s, if the host has Slurm.\n{step}")).unwrap_or_default(),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn what_is_shown_is_shell_and_follows_the_settings() {
        let shown = show(&Start { logs: vec!["it's/*.log".into()], ..Start::default() });
        assert!(Command::new("sh").args(["-nc", &shown]).status().unwrap().success());
        assert!(shown.contains(r"gw_list '/home/USER/it'\''s/' 1") && !shown.contains("tmux"));
        assert!(["'nvidia-smi'", "'gpustat'", "'rocm-smi'"].iter().all(|it| shown.contains(it)));
        assert!(show(&Start { tmux: true, ..Start::default() }).contains("'capture-pane'"));
    }
}
