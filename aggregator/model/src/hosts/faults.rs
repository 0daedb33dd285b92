//! The faults that a new connection would not learn of. The driver tells of an Xid only once, and
//! a GPU that has dropped off its list leaves no trace there.

use std::collections::BTreeMap;

use gpuwatch_proto::{GpuReading, XidCause};
use serde::{Deserialize, Serialize};

/// By host.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Faults {
    hosts: BTreeMap<String, Vec<Fault>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Fault {
    what: String,
    /// The GPU may go on being listed as if it were sound.
    is_from_xid: bool,
    boot_id: String,
    driver: Option<String>,
    index: Option<u32>,
    uuid: Option<String>,
    bus_id: Option<String>,
    name: Option<String>,
    vendor: Option<String>,
}

impl Faults {
    /// Gives a host's GPUs their uncorrected faults, and remembers their new ones. Returns whether
    /// what is remembered has changed.
    pub(crate) fn apply(&mut self, host: &str, boot_id: &str, gpus: &mut Vec<GpuReading>) -> bool {
        let before = self.hosts.remove(host).unwrap_or_default();
        let mut faults = Vec::new();
        for fault in before.iter().filter(|fault| fault.boot_id == boot_id) {
            let mut lost = fault.gpu();
            match gpus.iter_mut().find(|gpu| gpu.is_same(&lost)) {
                // Another version of the driver has been loaded, which resets every GPU.
                Some(gpu) if !fault.is_from_xid || fault.is_of_other_driver(gpu) => continue,
                Some(gpu) => drop(gpu.fault.get_or_insert_with(|| fault.what.clone())),
                None => {
                    lost.index.take_if(|index| gpus.iter().any(|gpu| gpu.index == Some(*index)));
                    let place = |gpu: &GpuReading| gpu.index.unwrap_or(u32::MAX);
                    gpus.insert(gpus.partition_point(|gpu| place(gpu) <= place(&lost)), lost);
                }
            }
            faults.push(fault.clone());
        }
        for gpu in gpus.iter().filter(|gpu| gpu.fault.is_some()) {
            if !faults.iter().any(|known| known.gpu().is_same(gpu)) {
                faults.push(Fault::of(gpu, boot_id));
            }
        }
        let has_changed =
            faults.len() != before.len() || faults.iter().any(|it| !before.contains(it));
        if !faults.is_empty() {
            self.hosts.insert(host.into(), faults);
        }
        has_changed
    }

    /// For when a host is paused, which is how its owner gets to reset a GPU. Returns whether it had any.
    pub fn forget(&mut self, host: &str) -> bool {
        self.hosts.remove(host).is_some()
    }
}

impl Fault {
    fn of(gpu: &GpuReading, boot_id: &str) -> Self {
        let GpuReading { driver, index, uuid, bus_id, name, vendor, .. } = gpu.without_figures();
        let is_from_xid = gpu.xids.iter().any(|xid| xid.cause() == XidCause::Hardware);
        let (what, boot_id) = (gpu.fault().into(), boot_id.into());
        Self { what, is_from_xid, boot_id, driver, index, uuid, bus_id, name, vendor }
    }

    fn is_of_other_driver(&self, gpu: &GpuReading) -> bool {
        self.driver.as_ref().zip(gpu.driver.as_ref()).is_some_and(|(then, now)| then != now)
    }

    /// As it shows while it is not listed.
    fn gpu(&self) -> GpuReading {
        let Self { what, driver, index, uuid, bus_id, name, vendor, .. } = self.clone();
        let known = GpuReading { driver, index, uuid, bus_id, name, vendor, ..Default::default() };
        GpuReading { fault: Some(what), ..known.without_figures() }
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Xid;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// A letter for each GPU: `-` is sound, `x` has just had a fatal Xid, `l` is lost, `n` is sound
    /// under a newer driver, and a space is not listed. It gives `!` for each that has a fault.
    fn read(faults: &mut Faults, boot_id: &str, gpus: &str) -> String {
        let listed = (0..).zip(gpus.chars()).filter(|(_, kind)| *kind != ' ');
        let mut gpus = Vec::from_iter(listed.map(|(index, kind)| {
            let xid = Xid { cause: XidCause::Hardware.into(), ..Xid::default() };
            GpuReading {
                index: Some(index),
                uuid: Some(format!("GPU-{index}")),
                driver: Some(if kind == 'n' { "595.1" } else { "590.1" }.into()),
                fault: "xl".contains(kind).then(|| kind.into()),
                xids: Vec::from_iter((kind == 'x').then_some(xid)),
                ..GpuReading::default()
            }
        }));
        faults.apply("gpu1", boot_id, &mut gpus);
        gpus.iter().map(|gpu| if gpu.fault.is_some() { '!' } else { '-' }).collect()
    }

    #[test]
    fn a_fault_lasts_until_there_is_a_sign_that_it_was_corrected() {
        let mut faults = Faults::default();
        for (boot_id, gpus, expected) in [
            ("a", "xl-", "!!-"),
            ("a", "- -", "!!-"),
            ("a", "---", "!--"),
            ("b", "--x", "--!"),
            ("b", "nnn", "---"),
            ("b", "x--", "!--"),
        ] {
            assert_eq!(read(&mut faults, boot_id, gpus), expected, "{boot_id} {gpus}");
        }
        assert!(faults.forget("gpu1"));
        assert_eq!((read(&mut faults, "b", "---"), faults), ("---".into(), Faults::default()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_later_reading_of_the_same_boot_and_driver_clears_an_xid(
            readings in prop::collection::vec("[-xl ]{3}", 0..8),
        ) {
            let mut faults = Faults::default();
            read(&mut faults, "a", "x--");
            for gpus in readings {
                let shown = read(&mut faults, "a", &gpus);
                prop_assert!(shown.starts_with('!') && shown.len() <= 3, "{}", shown);
            }
        }
    }
}
