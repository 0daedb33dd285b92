//! Which errors make a GPU unfit for work.

use std::ops::RangeInclusive;

use gpuwatch_proto::{
    GpuReading, Xid,
    XidCause::{self, Application, Hardware, Unspecified},
};

const MAX_XIDS: usize = 16;

/// The driver's word that a GPU needs a reset or the like, or that it no longer does.
const RECOVERY_ACTION_XID: u32 = 154;
/// Blackwell's NVLink errors. The driver follows a fatal one with a recovery action.
const NVLINK_XIDS: RangeInclusive<u32> = 144..=150;

/// `Hardware` is for those after which NVIDIA's catalogue says to reset the GPU, or more.
const XIDS: [(u32, XidCause, &str); 25] = [
    (13, Application, "a kernel raised an exception"),
    (31, Application, "a job touched GPU memory that it does not have"),
    (43, Application, "a job's own fault stopped it"),
    (45, Application, "a job was cleaned up"),
    (48, Hardware, "an uncorrectable memory error"),
    (62, Hardware, "a microcontroller halted"),
    (63, Unspecified, "bad memory was retired"),
    (64, Hardware, "bad memory could not be retired"),
    (68, Application, "the video decoder raised an exception"),
    (74, Hardware, "an NVLink error"),
    (79, Hardware, "it has fallen off the bus"),
    (92, Unspecified, "many corrected memory errors"),
    (94, Unspecified, "a memory error that hit one job"),
    (95, Hardware, "a memory error that was not contained"),
    (109, Hardware, "it did not switch between jobs in time"),
    (110, Hardware, "a security fault"),
    (119, Hardware, "its firmware did not answer"),
    (120, Hardware, "its firmware failed"),
    (136, Hardware, "a link could not be trained"),
    (140, Hardware, "a memory error that was not recovered from"),
    (143, Hardware, "it failed to initialise"),
    (RECOVERY_ACTION_XID, Hardware, "the driver asks for a recovery action"),
    (155, Hardware, "an NVLink went down"),
    (156, Hardware, "a part of it was retired"),
    (158, Hardware, "a fatal timeout"),
];

/// Counts an Xid in with those of its code, and moves them to the end.
pub(super) fn add_xid(gpu: &mut GpuReading, mut xid: Xid) {
    if let Some((_, cause, meaning)) = XIDS.iter().find(|(code, ..)| *code == xid.code) {
        (xid.cause, xid.meaning) = ((*cause).into(), Some((*meaning).into()));
    } else if NVLINK_XIDS.contains(&xid.code) {
        xid.meaning = Some("an NVLink error".into());
    }
    // Where the action itself can be read, that says whether it is still needed.
    if xid.code == RECOVERY_ACTION_XID && gpu.recovery_action.is_some() {
        (xid.cause, xid.meaning) = (Unspecified.into(), None);
    }
    let xids = &mut gpu.xids;
    if let Some(at) = xids.iter().position(|earlier| earlier.code == xid.code) {
        xid.count = xid.count.saturating_add(xids.remove(at).count);
    } else if xids.len() >= MAX_XIDS {
        xids.remove(xids.iter().position(|earlier| !is_fatal(earlier)).unwrap_or(0));
    }
    xids.push(xid);
}

pub(super) fn is_fatal(xid: &Xid) -> bool {
    xid.cause() == Hardware
}

/// Gives the GPU a fault if its errors call for one, and the driver has not named one itself.
pub(super) fn judge(gpu: &mut GpuReading) {
    if gpu.fault.is_some() {
        return;
    }
    if let Some(xid) = gpu.xids.iter().find(|xid| is_fatal(xid)) {
        gpu.fault = Some(format!("Xid {}: {}", xid.code, xid.meaning()));
    } else if gpu.row_remapping() == "failed" {
        gpu.fault = Some("bad memory could not be remapped".into());
    } else if gpu.row_remapping() == "pending" {
        gpu.fault = Some("bad memory is waiting to be remapped".into());
    } else if let Some(action) = gpu.recovery_action.as_ref().filter(|action| *action != "none") {
        gpu.fault = Some(format!("the driver asks for a recovery action: {action}"));
    } else if let Some(count @ 1..) = gpu.ecc_uncorrected_errors {
        gpu.fault = Some(format!("uncorrected ECC errors: {count}"));
    }
}
