//! NVML, through the agent's helper.

use std::time::Duration;

use super::{Finding, Source, Trouble, nvidia_smi};
use crate::gpu::{Call, Output};

pub(super) struct Nvml;

impl Source for Nvml {
    fn calls(&mut self, _now: Duration) -> Vec<Call> {
        vec![Call::Nvml]
    }

    fn read(&mut self, outputs: &[Output]) -> Finding {
        let Some(sample) = outputs[0].sample.clone() else {
            return Finding::Trouble(Trouble::absent(&outputs[0].text));
        };
        if sample.gpus.is_empty() {
            let why = sample.error.unwrap_or_default();
            return Finding::Trouble(match nvidia_smi::recognise(&Output::new(&why, 0)) {
                Some(trouble) => trouble,
                None if why.contains("cannot be loaded") => Trouble::absent(why),
                None => Trouble::failed(format!("{why}. Try `nvidia-smi` on the host")),
            });
        }
        Finding::Gpus(sample)
    }
}
