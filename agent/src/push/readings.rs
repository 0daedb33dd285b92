//! Carries readings from the sampler to whichever connection there is, and never makes it wait.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Waker},
};

use gpuwatch_proto::{Disks, Hello, report};
use gpuwatch_uplink::Backlog;

use crate::{
    clock::{steady, wall},
    local,
    sampler::Deliver,
};

#[derive(Clone, Default)]
pub struct Readings(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    backlog: Backlog,
    /// The sampler gives them only when they change, but each reading here has to stand alone.
    disks: Option<Disks>,
    /// How many connections there have been. Only the last may take readings.
    connections: u64,
    is_open: bool,
    waker: Option<Waker>,
}

impl Readings {
    pub fn inlet(&self) -> Deliver {
        let readings = self.clone();
        Box::new(move |mut reading| {
            let mut shared = readings.lock();
            shared.disks = reading.disks.or(shared.disks.take());
            reading.disks = shared.disks.clone();
            shared.backlog.push(reading, steady());
            shared.waker.take().into_iter().for_each(Waker::wake);
            Ok(())
        })
    }

    /// For a new connection: `Hello`, and once it is open all that is held, then each reading as it comes.
    pub fn outlet(&self) -> impl FnMut(&mut Context<'_>) -> Poll<Option<report::Kind>> + use<> {
        let mut shared = self.lock();
        (shared.connections, shared.is_open) = (shared.connections + 1, false);
        let (readings, connection) = (self.clone(), shared.connections);
        let (mut boot_id, mut sent_disks) = (Some(local::login().boot_id), None);
        move |context| {
            let mut shared = readings.lock();
            if shared.connections != connection {
                return Poll::Ready(None);
            }
            if let Some(boot_id) = boot_id.take() {
                let hello =
                    Hello { boot_id, time: wall(), dropped_readings: shared.backlog.dropped() };
                return Poll::Ready(Some(report::Kind::Hello(hello)));
            }
            let Some(mut report) = shared.is_open.then(|| shared.backlog.take_next()).flatten()
            else {
                shared.waker = Some(context.waker().clone());
                return Poll::Pending;
            };
            if let report::Kind::Reading(reading) = &mut report {
                let before = std::mem::replace(&mut sent_disks, reading.disks.clone());
                reading.disks.take_if(|disks| Some(&*disks) == before.as_ref());
            }
            Poll::Ready(Some(report))
        }
    }

    /// Once `Start` has come, so that no reading by an earlier one's rules passes for new.
    pub fn open(&self) {
        let mut shared = self.lock();
        shared.backlog.rewind();
        shared.is_open = true;
    }

    pub fn acknowledge(&self, number: u64) {
        self.lock().backlog.acknowledge(number, steady());
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
