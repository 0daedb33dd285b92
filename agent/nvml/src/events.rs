//! Xids. The driver tells only those who are waiting for one, so a thread does that.

use std::{
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, SystemTime},
};

use gpuwatch_proto::{Figure, GpuReading, Xid};
use nvml_wrapper::{
    Device, EventSet, Nvml, bitmasks::event::EventTypes, enums::event::XidError, error::NvmlError,
};

use crate::figures::Figures;

/// A failing job can raise thousands. Past this, they wait in the driver for the next sample.
const QUEUED_EVENTS: usize = 1024;
const WAIT_MILLISECONDS: u32 = 60_000;
/// In a row, before the thread gives up.
const MAX_FAILURES: u64 = 5;
/// What NVML calls an Xid that it cannot name.
const UNKNOWN_XID: u32 = 999;

pub struct Events {
    /// For each GPU, its Xids since the last sample, or why it gives none.
    gpus: Vec<Result<Vec<Xid>, NvmlError>>,
    arrivals: Receiver<(usize, Xid)>,
}

impl Events {
    pub fn listen(nvml: &'static Nvml, count: u32) -> Self {
        let (sender, arrivals) = mpsc::sync_channel(QUEUED_EVENTS);
        let mut gpus: Vec<_> = (0..count).map(|_| Ok(Vec::new())).collect();
        let (set, devices) = subscribe(nvml, &mut gpus);
        let listen = move || {
            while let Some(arrival) = set.as_ref().and_then(|set| next(set, &devices)) {
                if sender.send(arrival).is_err() {
                    break;
                }
            }
        };
        // Without the thread the channel closes, which each sample then reports.
        let _ = thread::Builder::new().name("events".into()).spawn(listen);
        Self { gpus, arrivals }
    }

    /// Whether a GPU that was broken when listening began can be listened to now.
    pub fn can_rejoin(&self, nvml: &Nvml, index: u32) -> bool {
        let refusal = self.gpus.get(index as usize);
        let join = || {
            let (device, set) = (nvml.device_by_index(index).ok()?, nvml.create_event_set().ok()?);
            device.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok()
        };
        matches!(refusal, Some(Err(NvmlError::GpuLost | NvmlError::ResetRequired)))
            && join().is_some()
    }

    /// Gives a GPU its new Xids.
    pub fn add_to(&mut self, index: u32, gpu: &mut GpuReading) {
        let is_listening = self.collect();
        match self.gpus.get_mut(index as usize) {
            Some(Err(error)) => Figures(gpu).missing(Figure::Xids, error),
            Some(Ok(xids)) if is_listening || !xids.is_empty() => gpu.xids = std::mem::take(xids),
            _ => gpu.failed(Figure::Xids, "the driver has stopped sending events"),
        }
    }

    /// Returns whether more can come.
    fn collect(&mut self) -> bool {
        for _ in 0..QUEUED_EVENTS {
            match self.arrivals.try_recv() {
                Ok((index, xid)) => self.gpus[index].iter_mut().for_each(|it| it.push(xid.clone())),
                Err(error) => return error == mpsc::TryRecvError::Empty,
            }
        }
        true
    }
}

type Subscription = (Option<EventSet<'static>>, Vec<(usize, Device<'static>)>);

/// A GPU that refuses costs the whole set, which is then made again without it.
fn subscribe(nvml: &'static Nvml, gpus: &mut [Result<Vec<Xid>, NvmlError>]) -> Subscription {
    let (mut set, mut devices) = (None, Vec::new());
    for index in (0..gpus.len()).filter(|index| gpus[*index].is_ok()).collect::<Vec<_>>() {
        let joined = nvml.device_by_index(index as u32).and_then(|device| {
            let so_far = set.take().map_or_else(|| nvml.create_event_set(), Ok)?;
            let joined = device.register_events(EventTypes::CRITICAL_XID_ERROR, so_far);
            devices.push((index, device));
            joined.map_err(|failure| failure.error)
        });
        match joined {
            Ok(joined) => set = Some(joined),
            Err(error) => {
                gpus[index] = Err(error);
                return subscribe(nvml, gpus);
            }
        }
    }
    (set, devices)
}

fn next(set: &EventSet<'_>, devices: &[(usize, Device<'_>)]) -> Option<(usize, Xid)> {
    let mut failures = 0;
    while failures < MAX_FAILURES {
        let event = match set.wait(WAIT_MILLISECONDS) {
            Ok(event) => event,
            Err(error) => {
                failures = if matches!(error, NvmlError::Timeout) { 0 } else { failures + 1 };
                thread::sleep(Duration::from_secs(failures));
                continue;
            }
        };
        let code = match event.event_data {
            Some(XidError::Value(code)) => code.try_into().unwrap_or(UNKNOWN_XID),
            Some(XidError::Unknown) => UNKNOWN_XID,
            None => continue,
        };
        if let Some((index, _)) = devices.iter().find(|(_, it)| is_same(it, &event.device)) {
            let time = SystemTime::UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs_f64());
            return Some((*index, Xid { code, count: 1, time, ..Xid::default() }));
        }
    }
    None
}

#[expect(unsafe_code, reason = "a GPU that has just been lost no longer tells its index or UUID")]
fn is_same(a: &Device<'_>, b: &Device<'_>) -> bool {
    // SAFETY: the handles are only compared.
    unsafe { a.handle() == b.handle() }
}
