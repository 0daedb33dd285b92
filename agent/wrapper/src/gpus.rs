//! Claims free GPUs among all of a machine's users, and queues for them.
//!
//! A claim, like a place in the queue, is a socket that is bound to an abstract name. The kernel
//! gives a name to one process at a time, and takes it back however that process ends. It needs
//! no server and no file. Nothing is ever sent on these sockets.

use std::{
    io::{self, ErrorKind},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    process, thread,
    time::Duration,
};

use gpuwatch_core::{host::TICKS_PER_SECOND, process::death::is_stopped};
use gpuwatch_proto::{GpuReading, Miss, Obstacle};
use rustix::time::{ClockId, clock_gettime};

use crate::{
    Options,
    host::{boot_id, identify, read_text, stat},
};

const GPU: &str = "gpuwatch/gpu/";
const TICKET: &str = "gpuwatch/queue/";
const ASK_EVERY: Duration = Duration::from_millis(500);
/// Long enough for the commands that a loop started before this one to join the queue.
const SETTLING: Duration = Duration::from_millis(300);
const TICKS: u64 = TICKS_PER_SECOND as u64;
/// How often another command may take a GPU between its being found and its being claimed.
const MAX_LOST_RACES: u32 = 64;

/// What a look for free GPUs has come to.
pub enum Found {
    Enough(Offer),
    TooFew(Miss),
}

#[derive(Default)]
pub struct Offer {
    pub gpus: Vec<GpuReading>,
    /// Those that select just these GPUs.
    pub variables: Vec<(String, String)>,
}

/// It lasts for as long as any process has its sockets open.
#[derive(Default)]
pub(crate) struct Claim {
    pub offer: Offer,
    pub sockets: Vec<UnixDatagram>,
}

/// The GPUs that `run` commands have claimed on this machine.
#[derive(Clone)]
pub struct LocalClaims {
    pub boot_id: String,
    gpu_ids: Vec<String>,
}

impl LocalClaims {
    pub fn read() -> Self {
        Self { boot_id: boot_id(), gpu_ids: names(GPU) }
    }

    pub fn has(&self, gpu: &GpuReading) -> bool {
        gpu.id().is_some_and(|id| self.gpu_ids.contains(&id.into_owned()))
    }
}

/// Only the first in the queue looks for GPUs, so a small job never overtakes a large one.
pub(crate) fn claim(
    options: &Options,
    mut find: impl FnMut(u32) -> Result<Found, String>,
) -> Result<Claim, String> {
    let Some(count) = options.gpus else { return Ok(Claim::default()) };
    let unclaimable = |error| format!("cannot claim GPUs: {error}");
    let ticket = ticket();
    let _place = options.wait.then(|| bind(TICKET, &ticket)).transpose().map_err(unclaimable)?;
    if options.wait {
        thread::sleep(SETTLING);
    }
    let (mut last_ahead, mut lost_races) = (None, 0);
    loop {
        let ahead = waiting_before(&ticket);
        let obstacle = match ahead {
            0 => match find(count)? {
                Found::TooFew(miss) => explain(&miss, count)?,
                Found::Enough(offer) => match take(offer) {
                    Err(error)
                        if error.kind() == ErrorKind::AddrInUse && lost_races < MAX_LOST_RACES =>
                    {
                        lost_races += 1;
                        continue;
                    }
                    taken => return taken.map_err(unclaimable),
                },
            },
            1 => "1 command is ahead of it in the queue for GPUs.".into(),
            _ => format!("{ahead} commands are ahead of it in the queue for GPUs."),
        };
        if !options.wait {
            return Err(format!("{obstacle} Add --wait to queue."));
        }
        if last_ahead.replace(ahead) != Some(ahead) {
            let job = options.name.as_deref().unwrap_or("the job");
            options.say(&format!("{job} is waiting, as {obstacle}"));
        }
        thread::sleep(ASK_EVERY);
    }
}

/// Tickets sort by when their commands were started, however long each then took to get here.
fn ticket() -> String {
    let (pid, now) = (process::id(), clock_gettime(ClockId::Boottime));
    let now =
        now.tv_sec.cast_unsigned() * TICKS + now.tv_nsec.cast_unsigned() * TICKS / 1_000_000_000;
    // A shell that has been at other work for a while may have become this command.
    let start = Some(identify(pid).start_ticks).filter(|start| start + TICKS >= now);
    format!("{:016}/{pid:010}", start.unwrap_or(now))
}

/// It is an error if no wait would help, which would also hold up the queue for good.
fn explain(Miss { gpus: free, obstacles, .. }: &Miss, count: u32) -> Result<String, String> {
    let (mut could_be_free, mut others) = (free.len(), String::new());
    for Obstacle { reason, gpus } in obstacles {
        could_be_free += if Obstacle::LASTING.contains(&reason.as_str()) { 0 } else { gpus.len() };
        others += &format!(
            "; GPU {}: {reason}",
            Vec::from_iter(gpus.iter().map(u32::to_string)).join(",")
        );
    }
    match could_be_free >= count as usize {
        true => Ok(format!(
            "this machine has too few free GPUs ({} of the {count} needed){others}.",
            free.len()
        )),
        false => Err(format!(
            "this machine can give a job {could_be_free} GPUs at most{others}. Ask for fewer."
        )),
    }
}

/// One that has been suspended would hold up the rest, so it is passed over until it is back.
fn waiting_before(ticket: &str) -> usize {
    let is_suspended = |other: &str| {
        let pid = other.split_once('/').and_then(|(_, pid)| pid.parse().ok());
        pid.is_some_and(|pid| is_stopped(&stat(pid)))
    };
    names(TICKET).iter().filter(|other| other.as_str() < ticket && !is_suspended(other)).count()
}

fn take(offer: Offer) -> io::Result<Claim> {
    let sockets = offer.gpus.iter().map(|gpu| bind(GPU, &gpu.id().unwrap_or_default()));
    Ok(Claim { sockets: sockets.collect::<Result<_, _>>()?, offer })
}

fn bind(kind: &str, name: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name([kind, name].concat())?)
}

/// Those of this kind that are bound now.
fn names(kind: &str) -> Vec<String> {
    let sockets = read_text("/proc/net/unix");
    let names = sockets.lines().filter_map(|line| line.split_once(" @")?.1.strip_prefix(kind));
    names.map(Into::into).collect()
}
