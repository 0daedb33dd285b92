//! What a host may send, since none is trusted to keep within bounds by itself. Every report
//! passes the [`LoginLimiter`]: [`trim`] bounds each message, and [`quota`] how many there are.

mod quota;
mod trim;

use std::{borrow::Cow, time::Duration};

use gpuwatch_core::packing::{self, MAX_BUNDLE_BYTES, Packing};
use gpuwatch_proto::{LateReadings, Packed, Reading, Report, report::Kind};
use gpuwatch_uplink::late;
use prost::Message;

use self::{
    quota::{Quota, TooManyRuns},
    trim::{BadMessage, Trimmer},
};
use crate::fleet::NewCounts;

/// How long a host is said to be capped, after it last was.
const NOTICE: Duration = Duration::from_secs(60);
/// A log's past can slow a host for a while, which nobody need hear of.
const UNREMARKABLE: Duration = Duration::from_secs(10);
const SLOWED: &str = "it has more to send than a host may at once, so it is read slowly";

/// Why a host is cut off.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("a message of over {} MiB", MAX_BUNDLE_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    BadMessage(#[from] BadMessage),
    #[error(transparent)]
    TooManyRuns(#[from] TooManyRuns),
}

/// One login's. It outlasts a connection, so that to reconnect earns nothing.
#[derive(Default)]
pub struct LoginLimiter {
    quota: Quota,
    /// What was last left out, and when.
    trimmed: Option<(String, Duration)>,
    /// From when until when it has been slowed.
    slowed: Option<(Duration, Duration)>,
}

impl LoginLimiter {
    /// For an agent's message.
    pub fn unpack(
        &mut self,
        (packing, packed): (&mut Packing, &Packed),
        now: Duration,
    ) -> Result<Vec<Kind>, Violation> {
        if packed.size as usize > MAX_BUNDLE_BYTES {
            return Err(Violation::TooLarge);
        }
        let (bytes, mut trimmer) =
            (packing.expand(packed).ok_or(BadMessage::Damaged)?, Trimmer::default());
        self.quota.charge_bytes(bytes.len().max(packed.block.len()), now);
        let reports =
            packing::reports(&trimmer.trim("Bundle", &bytes)?).ok_or(BadMessage::Damaged)?;
        self.note(trimmer, now);
        Ok(reports)
    }

    /// For what the recipes have made of a shell's output.
    pub fn trim(&mut self, mut reports: Vec<Kind>, now: Duration) -> Result<Vec<Kind>, Violation> {
        let mut size = 0;
        for report in &mut reports {
            let (mut bytes, mut trimmer) = (Vec::new(), Trimmer::default());
            report.encode(&mut bytes);
            if let Cow::Owned(trimmed) = trimmer.trim("Report", &bytes)? {
                let decoded = Report::decode(&trimmed[..]).ok().and_then(|it| it.kind);
                *report = decoded.ok_or(BadMessage::Damaged)?;
            }
            self.note(trimmer, now);
            size += bytes.len();
        }
        self.quota.charge_bytes(size, now);
        Ok(reports)
    }

    /// Those that are damaged or too large are lost, which costs only history.
    pub fn unpack_late(&mut self, readings: &LateReadings, now: Duration) -> Vec<Reading> {
        let mut trimmer = Trimmer::default();
        let decode = |bytes: &[u8]| {
            self.quota.charge_bytes(bytes.len(), now);
            Reading::decode(&*trimmer.trim("Reading", bytes).ok()?).ok()
        };
        let readings = late::unpack(readings, decode).unwrap_or_default();
        self.note(trimmer, now);
        readings
    }

    pub fn admit(&mut self, report: &Kind, now: Duration) -> Result<(), Violation> {
        Ok(self.quota.charge_report(report, now)?)
    }

    /// How long to put off the next report.
    pub fn rest(&mut self, now: Duration) -> Duration {
        let rest = self.quota.rest(now);
        if !rest.is_zero() {
            let goes_on = self.slowed.filter(|(_, until)| now < *until + UNREMARKABLE);
            self.slowed = Some((goes_on.map_or(now, |(from, _)| from), now + rest));
        }
        rest
    }

    pub fn count_new(&mut self, NewCounts { runs, logs }: NewCounts, now: Duration) {
        self.quota.charge_new(runs as u32, logs as u32, now);
    }

    /// What users are to be told of it.
    pub fn notice(&self, now: Duration) -> Option<&str> {
        let trimmed = self.trimmed.iter().map(|(what, time)| (what.as_str(), *time));
        let slowed = self.slowed.filter(|(from, until)| *until - *from > UNREMARKABLE);
        let slowed = slowed.map(|(_, until)| (SLOWED, until));
        trimmed.chain(slowed).find(|(_, time)| now < *time + NOTICE).map(|(how, _)| how)
    }

    fn note(&mut self, trimmer: Trimmer, now: Duration) {
        if let Some(excess) = trimmer.excess {
            self.trimmed = Some((format!("it reported {excess}, and the rest is left out"), now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_stays_slowed_is_said_to_be() {
        let (mut guard, mut now) = (LoginLimiter::default(), Duration::ZERO);
        let mut send = |count| {
            for _ in 0..count {
                guard.quota.charge_bytes(2_000_000, now);
                now += guard.rest(now);
            }
            [now, now + NOTICE].map(|time| guard.notice(time).is_some())
        };
        assert_eq!([send(65), send(10)], [[false, false], [true, false]]);
    }
}
