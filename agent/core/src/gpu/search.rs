//! Finds the best of a driver's sources that answers, and keeps trying those that do not.

use std::time::Duration;

use gpuwatch_proto::GpuSample;

use super::{
    DriverCall, Output,
    sources::{self, GpuSource, Severity, SourceError, SourceResult},
};

/// The pause before a source that failed is tried again doubles, between these.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Search {
    /// Best first.
    candidates: Vec<Candidate>,
}

struct Candidate {
    name: &'static str,
    /// `None` for one that this connection can never use.
    source: Option<Box<dyn GpuSource>>,
    trouble: Option<SourceError>,
    pause: Duration,
    next_try: Duration,
    /// How many calls it has in the query that is under way.
    calls: usize,
}

pub(super) enum Step {
    Calls(Vec<DriverCall>),
    Found(GpuSample),
    /// With the trouble that says most.
    Failed(Severity, GpuSample),
}

impl Search {
    pub fn new(names: &[&'static str], setup: sources::Setup<'_>) -> Self {
        let candidates = names.iter().map(|name| {
            let (source, trouble) = match sources::named(name, setup) {
                Ok(source) => (Some(source), None),
                Err(why) => (None, Some(SourceError::absent(why))),
            };
            let zero = Duration::ZERO;
            Candidate { name, source, trouble, pause: zero, next_try: zero, calls: 0 }
        });
        Self { candidates: candidates.collect() }
    }

    pub fn begin(&mut self, now: Duration) -> Step {
        self.ask_from(0, now)
    }

    pub fn read(&mut self, mut outputs: &[Output], now: Duration) -> Step {
        let mut next = 0;
        for (at, candidate) in self.candidates.iter_mut().enumerate() {
            let Some(source) = candidate.source.as_mut().filter(|_| candidate.calls > 0) else {
                continue;
            };
            let own;
            (own, outputs) = outputs.split_at(candidate.calls);
            match sources::read(&mut **source, own) {
                SourceResult::Gpus(sample) => {
                    (candidate.trouble, candidate.pause) = (None, Duration::ZERO);
                    return Step::Found(self.credit(at, sample));
                }
                SourceResult::Again => return self.ask_from(at, now),
                SourceResult::Failed(trouble) => {
                    candidate.trouble = Some(trouble);
                    candidate.pause = (2 * candidate.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                    (candidate.next_try, next) = (now + candidate.pause, at + 1);
                }
            }
        }
        self.ask_from(next, now)
    }

    /// Asks those that are due for another try along with the first that may well
    /// answer, so that a retry costs no extra round trip.
    fn ask_from(&mut self, first: usize, now: Duration) -> Step {
        let (mut calls, mut is_enough) = (Vec::new(), false);
        for (at, candidate) in self.candidates.iter_mut().enumerate() {
            let is_due = at >= first && !is_enough && now >= candidate.next_try;
            let source = candidate.source.as_mut().filter(|_| is_due);
            let mut own = source.map(|source| source.calls(now)).unwrap_or_default();
            is_enough |= !own.is_empty() && candidate.trouble.is_none();
            candidate.calls = own.len();
            calls.append(&mut own);
        }
        if calls.is_empty() { self.diagnose() } else { Step::Calls(calls) }
    }

    fn credit(&self, at: usize, sample: GpuSample) -> GpuSample {
        let mut source_reason = self.troubles(at);
        add_once(&mut source_reason, sample.source_reason.as_deref(), "; ");
        GpuSample { source: Some(self.candidates[at].name.into()), source_reason, ..sample }
    }

    fn diagnose(&self) -> Step {
        let troubles =
            self.candidates.iter().filter_map(|it| Some((it.name, it.trouble.as_ref()?)));
        match troubles.rev().max_by_key(|(_, trouble)| trouble.severity) {
            Some((name, SourceError { severity, why })) if *severity > Severity::Absent => {
                let (source, error) = (Some(name.into()), Some(why.clone()));
                Step::Failed(*severity, GpuSample { source, error, ..GpuSample::default() })
            }
            _ => {
                let error = self.troubles(self.candidates.len());
                Step::Failed(Severity::Absent, GpuSample { error, ..GpuSample::default() })
            }
        }
    }

    /// What is wrong with the best `count` sources.
    fn troubles(&self, count: usize) -> Option<String> {
        let mut all = None;
        for trouble in self.candidates[..count].iter().flat_map(|candidate| &candidate.trouble) {
            add_once(&mut all, Some(&trouble.why), "; ");
        }
        all
    }
}

/// Adds a text to a list of them, unless it is there already.
pub(super) fn add_once(list: &mut Option<String>, text: Option<&str>, separator: &str) {
    match (list.as_mut(), text) {
        (Some(list), Some(text)) if !list.contains(text) => list.extend([separator, text]),
        (None, text) => *list = text.map(Into::into),
        _ => {}
    }
}
