//! What a host may send, since none is trusted to keep within bounds by itself. Every report
//! passes the [`Guard`]: [`trim`] bounds each message, and [`quota`] how many there are.

mod quota;
mod trim;

use std::{borrow::Cow, time::Duration};

use gpuwatch_core::packing::{self, MAX_BUNDLE_BYTES, Packing};
use gpuwatch_proto::{LateReadings, Packed, Reading, Report, report::Kind};
use gpuwatch_uplink::late;
use prost::Message;

use self::{
    quota::{Quota, TooManyRuns},
    trim::{Trimmer, Unfit},
};

/// How long a host is said to be capped, after it last was.
const NOTICE: Duration = Duration::from_secs(60);

/// Why a host is cut off.
#[derive(Debug, thiserror::Error)]
pub enum Offence {
    #[error("a message of over {} MiB", MAX_BUNDLE_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error(transparent)]
    TooManyRuns(#[from] TooManyRuns),
}

/// One login's. It outlasts a connection, so that to reconnect earns nothing.
#[derive(Default)]
pub struct Guard {
    quota: Quota,
    /// How the host was last capped, and when.
    capped: Option<(String, Duration)>,
}

/// Reports that may go on, and how long to rest before any more are read.
pub struct Admitted {
    pub reports: Vec<Kind>,
    pub rest: Duration,
}

impl Guard {
    /// For an agent's message.
    pub fn unpack(
        &mut self,
        (packing, packed): (&mut Packing, &Packed),
        now: Duration,
    ) -> Result<Admitted, Offence> {
        if packed.size as usize > MAX_BUNDLE_BYTES {
            return Err(Offence::TooLarge);
        }
        let (bytes, mut trimmer) =
            (packing.expand(packed).ok_or(Unfit::Damaged)?, Trimmer::default());
        let reports = packing::reports(&trimmer.trim("Bundle", &bytes)?).ok_or(Unfit::Damaged)?;
        self.note(trimmer, now);
        self.charge(bytes.len().max(packed.block.len()), reports, now)
    }

    /// For what the recipes have made of a shell's output.
    pub fn admit(&mut self, mut reports: Vec<Kind>, now: Duration) -> Result<Admitted, Offence> {
        let mut size = 0;
        for report in &mut reports {
            let (mut bytes, mut trimmer) = (Vec::new(), Trimmer::default());
            report.encode(&mut bytes);
            if let Cow::Owned(trimmed) = trimmer.trim("Report", &bytes)? {
                let decoded = Report::decode(&trimmed[..]).ok().and_then(|it| it.kind);
                *report = decoded.ok_or(Unfit::Damaged)?;
            }
            self.note(trimmer, now);
            size += bytes.len();
        }
        self.charge(size, reports, now)
    }

    /// Those that are damaged or too large are lost, which costs only history.
    pub fn unpack_late(&mut self, readings: &LateReadings, now: Duration) -> Vec<Reading> {
        let mut trimmer = Trimmer::default();
        let decode = |bytes: &[u8]| Reading::decode(&*trimmer.trim("Reading", bytes).ok()?).ok();
        let readings = late::unpack(readings, decode).unwrap_or_default();
        self.note(trimmer, now);
        readings
    }

    /// What users are to be told of it.
    pub fn notice(&self, now: Duration) -> Option<&str> {
        self.capped.as_ref().filter(|(_, time)| now < *time + NOTICE).map(|(how, _)| how.as_str())
    }

    fn note(&mut self, trimmer: Trimmer, now: Duration) {
        if let Some(excess) = trimmer.excess {
            self.capped = Some((format!("it reported {excess}, and the rest is left out"), now));
        }
    }

    fn charge(
        &mut self,
        bytes: usize,
        reports: Vec<Kind>,
        now: Duration,
    ) -> Result<Admitted, Offence> {
        let rest = self.quota.charge((bytes, &reports), now)?;
        if !rest.is_zero() {
            self.capped = Some(("it sends more than a host may, so it is read slowly".into(), now));
        }
        Ok(Admitted { reports, rest })
    }
}
