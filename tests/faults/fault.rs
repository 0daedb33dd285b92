//! Each kind of fault: how it is caused, and how it is ended.

use std::{fs, io, process::Stdio, time::Duration};

use gpuwatch_tests::{Process, Running};
use rustix::process::{Pid, Signal, kill_process};

use crate::fleet::{Fleet, Reader, STATE, STATIONS, Station};

const CLOCK_JUMPS: [i32; 6] = [-10_800, -600, -30, 30, 600, 10_800];

pub type Remedy = Box<dyn FnOnce(&mut Fleet)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fault {
    Partition,
    PacketLoss,
    Delay,
    SshdRestarted,
    /// In SSH-only mode, the shell stands for the agent.
    AgentKilled,
    AgentStopped,
    HelperKilled,
    HelperStopped,
    LogRenamed,
    LogCopiedAndTruncated,
    HostDiskFull,
    AggregatorKilled,
    AggregatorDiskFull,
    ClockJump,
    ClientStopsReading,
}

impl Fault {
    pub const ALL: [Self; 15] = [
        Self::Partition,
        Self::PacketLoss,
        Self::Delay,
        Self::SshdRestarted,
        Self::AgentKilled,
        Self::AgentStopped,
        Self::HelperKilled,
        Self::HelperStopped,
        Self::LogRenamed,
        Self::LogCopiedAndTruncated,
        Self::HostDiskFull,
        Self::AggregatorKilled,
        Self::AggregatorDiskFull,
        Self::ClockJump,
        Self::ClientStopsReading,
    ];

    /// Those of the aggregator's own machine count as the first station's.
    pub fn can_strike(self, station: usize) -> bool {
        let reader = STATIONS[station].1;
        match self {
            Self::AggregatorKilled | Self::AggregatorDiskFull | Self::ClockJump => station == 0,
            Self::AgentKilled => reader != Reader::LastingPush,
            Self::HelperKilled | Self::HelperStopped | Self::HostDiskFull => {
                reader != Reader::Shell
            }
            Self::SshdRestarted => matches!(reader, Reader::Agent | Reader::Shell),
            _ => true,
        }
    }

    /// `None` if there is nothing for it to hit just now.
    pub fn inject(self, fleet: &mut Fleet, at: usize, strength: f64) -> Option<Remedy> {
        let there = |mend: fn(&Station)| -> Remedy { Box::new(move |it| mend(&it.stations[at])) };
        let station = &fleet.stations[at];
        Some(match self {
            Self::Partition => {
                station.cable.set(|it| it.is_cut = true);
                there(|station| station.cable.set(|it| it.is_cut = false))
            }
            Self::PacketLoss => {
                station.cable.set(|it| it.loss = 0.05 + 0.35 * strength);
                there(|station| station.cable.set(|it| it.loss = 0.0))
            }
            Self::Delay => {
                station.cable.set(|it| it.delay = Duration::from_secs_f64(0.05 + strength));
                there(|station| station.cable.set(|it| it.delay = Duration::ZERO))
            }
            Self::SshdRestarted => {
                station.host.stop_sshd();
                there(|station| station.host.start_sshd())
            }
            Self::AgentKilled => {
                signal(&station.agent()?, Signal::KILL)?;
                there(Station::restart_push_agent)
            }
            Self::HelperKilled => once(signal(&station.helper()?, Signal::KILL))?,
            Self::AgentStopped => stop(station.agent()?)?,
            Self::HelperStopped => stop(station.helper()?)?,
            Self::LogRenamed => once(signal(&station.known_job(strength)?, Signal::USR1))?,
            Self::LogCopiedAndTruncated => {
                once(signal(&station.known_job(strength)?, Signal::USR2))?
            }
            Self::HostDiskFull => {
                station
                    .host
                    .sh("for disk in .cache .local; do cat /dev/zero >$disk/filler || :; done");
                there(|station| drop(station.host.sh("rm .cache/filler .local/filler")))
            }
            Self::AggregatorKilled => {
                fleet.kill_server();
                Box::new(Fleet::start_server)
            }
            Self::AggregatorDiskFull => {
                let filler = format!("{STATE}/filler");
                let filled = io::copy(&mut io::repeat(1), &mut fs::File::create(&filler).unwrap());
                assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
                Box::new(|_| fs::remove_file(filler).unwrap())
            }
            Self::ClockJump => {
                fleet.set_clock(CLOCK_JUMPS[(strength * CLOCK_JUMPS.len() as f64) as usize]);
                Box::new(|fleet| fleet.set_clock(0))
            }
            Self::ClientStopsReading => stalled_client(fleet, at, strength)?,
        })
    }
}

/// For a fault that needs no remedy.
fn once(landed: Option<()>) -> Option<Remedy> {
    landed.map(|()| Box::new(|_: &mut Fleet| {}) as Remedy)
}

fn signal(process: &Process, signal: Signal) -> Option<()> {
    kill_process(Pid::from_raw(process.pid.cast_signed())?, signal).ok()
}

fn stop(process: Process) -> Option<Remedy> {
    signal(&process, Signal::STOP)?;
    Some(Box::new(move |_| {
        // It may have been killed meanwhile, and its pid given to another.
        let is_same = |now: &Process| now.command == process.command;
        Process::of(process.pid).filter(is_same).and_then(|it| signal(&it, Signal::CONT));
    }))
}

/// One that follows the fleet or a log, and is stopped once its stream has begun.
fn stalled_client(fleet: &Fleet, at: usize, strength: f64) -> Option<Remedy> {
    let run = fleet.stations[at].jobs.iter().rev().find_map(|job| job.run.as_deref())?;
    let arguments = if strength < 0.5 { vec!["watch"] } else { vec!["logs", run, "-f"] };
    let client = Running::start(fleet.client(&arguments)?.stderr(Stdio::null()));
    client.first_line(Duration::from_secs(1))?;
    client.signal(Signal::STOP);
    Some(Box::new(|_| drop(client)))
}
