//! What every answer says of the hosts behind it: how old their data is, and which give none.

use gpuwatch_model::units;
use gpuwatch_proto::Host;

use super::{
    answer::{counted, some_of},
    quote::{name, quoted},
};

/// More offline hosts than this are only named.
const EXPLAINED_HOSTS: usize = 2;
const NAMES_TOKENS: usize = 30;

/// The hosts that an answer is about, at a time by the server's clock.
#[derive(Clone, Debug, Default)]
pub struct HostSnapshot {
    pub hosts: Vec<Host>,
    pub now: f64,
}

impl HostSnapshot {
    pub(super) fn since(&self, time: f64) -> String {
        units::duration(self.now - time)
    }

    /// That of the oldest reading in use.
    pub(super) fn age(&self) -> String {
        let times = self.hosts.iter().filter(|host| host.online).filter_map(|host| host.read_time);
        match times.min_by(f64::total_cmp) {
            Some(oldest) => format!("Data is {} old.", self.since(oldest)),
            None => "There is no current data.".into(),
        }
    }

    /// The hosts that are not online. `subject` is what is unknown for that.
    pub(super) fn absences(&self, subject: &str) -> Vec<String> {
        let absent = self.hosts.iter().filter(|host| !host.online);
        let (awaited, offline): (Vec<&Host>, Vec<&Host>) =
            absent.partition(|host| host.connecting || host.idle);
        let mut lines = match offline.len() {
            ..=EXPLAINED_HOSTS => offline.iter().map(|host| self.offline(host, subject)).collect(),
            count => vec![format!(
                "{count} hosts are OFFLINE, so their {subject} are unknown: {}.",
                names(&offline)
            )],
        };
        if !awaited.is_empty() {
            let names = names(&awaited);
            lines.push(format!("Still connecting, so {subject} are unknown: {names}. Ask again."));
        }
        lines
    }

    /// The same, for an answer that is made from logs.
    pub(super) fn caveats(&self) -> Vec<String> {
        let behind = self.hosts.iter().filter(|host| host.online && host.backfilling).count();
        let behind = (behind > 0).then(|| {
            format!("Logs are still being read on {}, so this may lag.", counted(behind, "host"))
        });
        self.absences("runs' states").into_iter().chain(behind).collect()
    }

    fn offline(&self, host: &Host, subject: &str) -> String {
        let read = host.read_time.map(|time| format!(" (last read {} ago)", self.since(time)));
        let tokens = if self.hosts.len() == 1 { 60 } else { 25 };
        let why = host.error.as_ref().map(|why| format!(": {}", quoted(why, tokens)));
        let (read, why) = (read.unwrap_or_default(), why.unwrap_or(".".into()));
        format!("{} is OFFLINE{read}, so its {subject} are unknown{why}", name(&host.name))
    }
}

fn names(hosts: &[&Host]) -> String {
    some_of(hosts.iter().map(|host| name(&host.name)), ", ", NAMES_TOKENS)
}

/// GPUs' indexes, such as "0-3,6".
pub fn ranges(indexes: impl IntoIterator<Item = u32>) -> String {
    let indexes = Vec::from_iter(std::collections::BTreeSet::from_iter(indexes));
    let ranges = indexes.chunk_by(|a, b| a + 1 == *b).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range.iter().map(u32::to_string).collect(),
    });
    some_of(ranges, ",", NAMES_TOKENS)
}
