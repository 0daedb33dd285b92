//! NVML, through the agent's helper.

use std::time::Duration;

use super::{GpuSource, SourceError, SourceResult, nvidia_smi};
use crate::gpu::{DriverCall, Output};

pub(super) struct Nvml;

impl GpuSource for Nvml {
    fn calls(&mut self, _now: Duration) -> Vec<DriverCall> {
        vec![DriverCall::Nvml]
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let Some(sample) = outputs[0].sample.clone() else {
            return SourceResult::Failed(SourceError::absent(&outputs[0].text));
        };
        if sample.gpus.is_empty() {
            let why = sample.error.unwrap_or_default();
            return SourceResult::Failed(match nvidia_smi::recognise(&Output::new(&why, 0)) {
                Some(trouble) => trouble,
                None if why.contains("cannot be loaded") => SourceError::absent(why),
                None => SourceError::failed(format!("{why}. Try `nvidia-smi` on the host")),
            });
        }
        SourceResult::Gpus(sample)
    }
}
