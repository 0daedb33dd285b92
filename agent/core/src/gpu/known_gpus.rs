//! Remembers a driver's GPUs, so that one that goes missing is seen to.

use std::time::Duration;

use gpuwatch_proto::GpuReading;

use super::health;

/// One more than the aggregator takes, so that it can tell users of the cut.
const MAX_GPUS: usize = 129;
/// Xids that leave the GPU fit for work are forgotten once it has had none for this long.
const XID_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct KnownGpus(Vec<Known>);

#[derive(Default)]
struct Known {
    gpu: GpuReading,
    last_xid: Duration,
}

impl KnownGpus {
    /// `listed` have only their new Xids. Unless the list `is_whole`, a GPU that it lacks may be fine.
    pub fn update(&mut self, listed: Vec<GpuReading>, is_whole: bool, now: Duration) {
        let mut unlisted = std::mem::take(&mut self.0);
        for mut gpu in listed.into_iter().take(MAX_GPUS) {
            let at = unlisted.iter().position(|known| known.gpu.is_same(&gpu));
            let is_nameless = gpu.uuid.is_none() && gpu.name.is_none() && gpu.fault.is_some();
            let new_xids = std::mem::take(&mut gpu.xids);
            let Known { gpu: before, mut last_xid } =
                at.map(|at| unlisted.remove(at)).unwrap_or_default();
            if is_nameless && at.is_some() {
                gpu = GpuReading { fault: gpu.fault, ..before.without_figures() };
            }
            gpu.xids = before.xids;
            if now >= last_xid + XID_MEMORY {
                gpu.xids.retain(health::is_fatal);
            }
            for xid in new_xids {
                health::add_xid(&mut gpu, xid);
                last_xid = now;
            }
            health::judge(&mut gpu);
            self.insert(Known { gpu, last_xid });
        }
        for Known { gpu, last_xid } in unlisted.into_iter().take(MAX_GPUS - self.0.len()) {
            let mut gpu = unread(&gpu);
            if is_whole {
                gpu.fault.get_or_insert("GPU is lost: it is no longer listed".into());
            }
            gpu.index = gpu.index.filter(|_| self.0.iter().all(|it| it.gpu.index != gpu.index));
            self.insert(Known { gpu, last_xid });
        }
    }

    /// By index. Unless they `are_current`, they have no figures.
    pub fn gpus(&self, are_current: bool) -> Vec<GpuReading> {
        self.0.iter().map(|it| if are_current { it.gpu.clone() } else { unread(&it.gpu) }).collect()
    }

    fn insert(&mut self, known: Known) {
        let place = |known: &Known| known.gpu.index.unwrap_or(u32::MAX);
        self.0.insert(self.0.partition_point(|other| place(other) <= place(&known)), known);
    }
}

/// A fault does not heal by going unread.
fn unread(gpu: &GpuReading) -> GpuReading {
    GpuReading { fault: gpu.fault.clone(), xids: gpu.xids.clone(), ..gpu.without_figures() }
}
