//! The fleet as Prometheus metrics: one set of samples, which is scraped as text or pushed by
//! remote write. Any role may read them, so they hold no log text and no command lines.
//!
//! The samples are made afresh each time. With no registry to keep an old value alive, what is
//! unknown is simply absent.

mod catalogue;
mod dcgm;
mod gpus;
mod hosts;
mod own;
mod remote;
mod runs;
mod samples;
mod text;

use gpuwatch_proto::Snapshot;
use gpuwatch_store::Store;

use self::{own::ServerFigures, remote::QueueView, samples::Samples};
use crate::{
    clock::{steady, wall},
    fleet::{Fleet, Stopped},
};

pub use self::{remote::RemoteWrite, text::CONTENT_TYPE};

/// Whose names the metrics go by.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Gpuwatch,
    Dcgm,
}

/// The parts that are measured.
#[derive(Clone)]
pub struct Metrics {
    fleet: Fleet,
    store: Store,
    queue: QueueView,
}

/// All that the metrics are made from, at one moment. Making them takes time in proportion to the
/// fleet, so it belongs on a blocking thread.
pub struct Measurement {
    fleet: Snapshot,
    health: ServerFigures,
    time: f64,
}

impl Metrics {
    pub fn new(fleet: Fleet, store: Store) -> Self {
        Self { fleet, store, queue: QueueView::default() }
    }

    pub async fn measure(&self) -> Result<Measurement, Stopped> {
        let asked = steady();
        let fleet = self.fleet.ask(|state| Snapshot {
            hosts: state.hosts(&[]),
            runs: state.runs(&[]),
            summary: None,
        });
        let fleet = fleet.await?;
        let health = ServerFigures::read(
            steady() - asked,
            self.store.health().error.is_none(),
            self.queue.counts(),
        );
        Ok(Measurement { fleet, health, time: wall() })
    }
}

impl Measurement {
    /// The page that a scraper reads.
    pub fn text(&self, names: Naming) -> String {
        text::render(&self.samples(&[names]))
    }

    fn samples(&self, names: &[Naming]) -> Samples {
        let (mut samples, Snapshot { hosts, runs, .. }) = (Samples::default(), &self.fleet);
        if names.contains(&Naming::Gpuwatch) {
            // The runs come in the order of their hosts.
            let mut runs = runs.chunk_by(|a, b| a.host == b.host).peekable();
            for host in hosts {
                let its_runs = runs.next_if(|runs| runs[0].host == host.name).unwrap_or_default();
                hosts::add(&mut samples, host);
                gpus::add(&mut samples, host);
                runs::add(&mut samples, host, its_runs, self.time);
            }
            own::add(&mut samples, &self.health, hosts.len());
        }
        if names.contains(&Naming::Dcgm) {
            hosts.iter().for_each(|host| dcgm::add(&mut samples, host));
        }
        samples
    }
}

#[cfg(test)]
mod tests;
