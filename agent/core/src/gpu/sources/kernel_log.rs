//! Xids, for `nvidia-smi`, which has none. They are in the kernel's log, where that is open.

use std::time::Duration;

use gpuwatch_proto::{Figure, GpuReading, Xid};

use super::cells::{self, PLAIN};
use crate::gpu::{DriverCall, Output};

const PERIOD: Duration = Duration::from_secs(10);
const SCRIPT: &str = "date +%s; { dmesg || echo closed; } 2>/dev/null | \
    grep -e 'NVRM: Xid' -e '^closed' | tail -n 200";

#[derive(Default)]
pub(super) struct KernelLog {
    next_call: Duration,
    /// When the call that is under way was made.
    asked_at: Option<Duration>,
    /// The last line that was seen, or nothing if the log had none. `None` until it has been read.
    last_line: Option<String>,
    is_closed: bool,
    /// There are no GPUs to give Xids to, so the log can wait until there are.
    pub is_suspended: bool,
}

impl KernelLog {
    pub fn call(&mut self, now: Duration) -> Option<DriverCall> {
        let is_due = !self.is_closed && !self.is_suspended && now >= self.next_call;
        self.asked_at = is_due.then_some(now);
        self.asked_at.map(|_| DriverCall::script(SCRIPT))
    }

    /// Gives each GPU its new Xids. Those from before the first look may be from before a reset.
    pub fn read(&mut self, gpus: &mut [GpuReading], last_output: Option<&Output>) {
        if let Some((asked_at, output)) = self.asked_at.take().zip(last_output) {
            self.next_call = asked_at + PERIOD;
            let (time, lines) = output.text.split_once('\n').unwrap_or_default();
            self.is_closed = lines.starts_with("closed");
            let last_line = lines.lines().rfind(|line| !line.is_empty()).unwrap_or_default();
            if let Some(seen) = self.last_line.replace(last_line.into()) {
                let new = lines.rsplit_once(&seen).filter(|_| !seen.is_empty());
                for line in new.map_or(lines, |(_, new)| new).lines() {
                    add_xid(gpus, line, cells::number(time, PLAIN));
                }
            }
        }
        for gpu in gpus.iter_mut().filter(|_| self.is_closed) {
            gpu.failed(Figure::Xids, "the kernel's log is closed to this account");
        }
    }
}

/// Reads "NVRM: Xid (PCI:0000:3b:00): 79, …". For a MIG instance, " GPU-I:05" follows the address.
fn add_xid(gpus: &mut [GpuReading], line: &str, time: Option<f64>) -> Option<()> {
    let (address, rest) = line.split_once("Xid (")?.1.split_once("): ")?;
    let device = address.trim_start_matches("PCI:").split(['.', ' ']).next()?;
    let bus_id = cells::bus_id(&format!("{device}.0"));
    let gpu = gpus.iter_mut().find(|gpu| gpu.bus_id == bus_id)?;
    let code = cells::whole(rest.split(',').next()?)?;
    gpu.xids.push(Xid { code, count: 1, time, ..Xid::default() });
    Some(())
}
