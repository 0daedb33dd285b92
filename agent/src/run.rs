//! `run`, for a host that has only an agent.

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use gpuwatch_core::gpu::{
    free::{self, Thresholds},
    selecting,
};
use gpuwatch_proto::{AskSlurm, GpuReading, GpuState, Miss, Obstacle, Start, Word};
use gpuwatch_wrapper::{Found, LocalClaims, Offer, Options};

use crate::{clock::steady, follower::slurm, gpu::Gpus, stdout::say};

const HELP: &str = "\
Runs a job here, and keeps its output and its exit status, as `aggregator run` does.

Usage: run [--name NAME] [--gpus N] [--wait] -- COMMAND...

  --name NAME  What to call the run
  --gpus N     Give it this many free GPUs, and keep them from others until it ends
  --wait       Queue for the GPUs, if too few are free

It exits as the job does, or with 125 if it had no GPUs or could not write the
job's output, 126 if the command cannot be run, and 127 if it is not found.

Example:
  run --gpus 1 --wait -- python train.py";

/// How long the GPUs' driver has to give its first answer.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn main(program: &'static str, arguments: impl Iterator<Item = OsString>) -> ExitCode {
    match parse(program, arguments) {
        Ok(Some(options)) => {
            let mut source = None;
            gpuwatch_wrapper::run(&options, move |count| Ok(choose(&read(&mut source)?, count)))
        }
        Ok(None) => {
            HELP.lines().for_each(say);
            ExitCode::SUCCESS
        }
        Err(problem) => {
            let _ = writeln!(io::stderr(), "{program}: {problem}. `run --help` says more");
            ExitCode::from(2)
        }
    }
}

/// `None` if help is asked for.
fn parse(
    program: &'static str,
    mut arguments: impl Iterator<Item = OsString>,
) -> Result<Option<Options>, String> {
    let mut options = Options { program, name: None, gpus: None, wait: false, command: Vec::new() };
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        let (flag, joined) =
            text.split_once('=').map_or((&*text, None), |(a, b)| (a, Some(b.into())));
        let value = || {
            joined
                .or_else(|| arguments.next()?.into_string().ok())
                .filter(|it: &String| !it.is_empty())
        };
        match flag {
            "--help" | "-h" => return Ok(None),
            "--name" => options.name = Some(value().ok_or("--name takes a name")?),
            "--gpus" => {
                let count = value().and_then(|it| it.parse().ok()).filter(|count| *count > 0);
                options.gpus = Some(count.ok_or("--gpus takes a number, from 1")?);
            }
            "--wait" => options.wait = true,
            "--" => break,
            _ if flag.starts_with('-') => return Err(format!("{flag} is not an option of `run`")),
            _ => {
                options.command.push(argument);
                break;
            }
        }
    }
    options.command.extend(arguments);
    match options {
        _ if options.command.is_empty() => Err("`run` takes a command".into()),
        Options { wait: true, gpus: None, .. } => Err("--wait goes with --gpus".into()),
        _ => Ok(Some(options)),
    }
}

fn read(source: &mut Option<Gpus>) -> Result<Vec<GpuReading>, String> {
    let gpus = match source {
        Some(gpus) => gpus,
        // Only the aggregator's reading of Slurm tells an idle GPU from an unallocated one.
        _ if slurm::if_installed(Some(AskSlurm::default())).is_some() => {
            return Err(
                "Slurm gives out this machine's GPUs. Ask it for them, and leave out --gpus".into(),
            );
        }
        none => none.insert(Gpus::spawn(&Start::default()).map_err(|error| error.to_string())?),
    };
    let deadline = steady() + PATIENCE;
    loop {
        gpus.ask();
        let sample = gpus.sample(Duration::from_secs(1));
        match sample.gpus.is_empty() {
            _ if sample.pending && steady() < deadline => thread::sleep(Duration::from_millis(50)),
            true => return Err(sample.error.unwrap_or("this machine has no GPU".into())),
            false => return Ok(sample.gpus),
        }
    }
}

fn choose(all: &[GpuReading], count: u32) -> Found {
    let claims = LocalClaims::read();
    let (mut free, mut miss) = (Vec::<&GpuReading>::new(), Miss::default());
    for gpu in all {
        let reason = match free::state(gpu, Thresholds::default()) {
            _ if gpu.mig_enabled => "mig".into(),
            GpuState::Free if free::is_prohibited(gpu) => "prohibited".into(),
            GpuState::Free if claims.has(gpu) => "claimed".into(),
            // With no past to go by, a job that is still loading its data looks like an idle process.
            GpuState::Free
                if gpu.job_processes().any(|it| it.computes()) || free::has_hidden_process(gpu) =>
            {
                "busy".into()
            }
            GpuState::Free if free.first().is_some_and(|first| first.vendor != gpu.vendor) => {
                "vendor".into()
            }
            GpuState::Free => {
                free.push(gpu);
                continue;
            }
            state => state.word().unwrap_or_default(),
        };
        miss.obstacles.push(Obstacle { reason, gpus: vec![gpu.index()] });
    }
    match free.get(..count as usize) {
        Some(chosen) => Found::Enough(Offer {
            gpus: chosen.iter().copied().cloned().collect(),
            variables: selecting(chosen, &Vec::from_iter(all), false),
        }),
        None => Found::TooFew(Miss { gpus: free.iter().map(|gpu| gpu.index()).collect(), ..miss }),
    }
}
