//! The variables that give a job just some of a host's GPUs.

use gpuwatch_proto::GpuReading;

/// `gpus` are of one vendor, and are among `all` that their host has.
pub fn selecting(
    gpus: &[&GpuReading],
    all: &[&GpuReading],
    wants_uuids: bool,
) -> Vec<(String, String)> {
    let nvidia = Vec::from_iter(all.iter().copied().filter(|gpu| vendor(gpu) == "nvidia"));
    let variables = match gpus.first().map(|gpu| vendor(gpu)) {
        Some("nvidia") => {
            // DeepSpeed and older vLLM take only indexes.
            let uuids = list(gpus, |gpu| uuid(gpu).map(Into::into));
            match uuids.filter(|_| wants_uuids || !are_indexes_true(&nvidia)) {
                Some(uuids) => vec![("CUDA_VISIBLE_DEVICES", uuids)],
                None => vec![
                    ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()),
                    ("CUDA_VISIBLE_DEVICES", numbers(gpus.iter().map(|gpu| gpu.index()))),
                ],
            }
        }
        Some("amd") => {
            // ROCm numbers GPUs in an order of its own, so an index is the last resort.
            let name = |gpu: &GpuReading| {
                gpu.rocm_device.as_deref().filter(|it| is_plain(it)).or(uuid(gpu)).map(Into::into)
            };
            // AMD's indexes follow NVIDIA's on a host with both.
            let indexes = gpus.iter().map(|gpu| gpu.index().saturating_sub(nvidia.len() as u32));
            vec![
                ("ROCR_VISIBLE_DEVICES", list(gpus, name).unwrap_or_else(|| numbers(indexes))),
                // It picks from those that the other leaves, and Ray refuses to go without it.
                ("HIP_VISIBLE_DEVICES", numbers(0..gpus.len() as u32)),
            ]
        }
        _ => Vec::new(),
    };
    variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// Whether CUDA, counting in PCI order, gives each of these its index. It skips a GPU that has
/// failed or that the login is kept from, and counts MIG instances differently.
fn are_indexes_true(gpus: &[&GpuReading]) -> bool {
    let has_no_hole =
        |gpu: &GpuReading| gpu.minor_number.is_none_or(|it| (it as usize) < gpus.len());
    let is_counted = |(place, gpu): (u32, &&GpuReading)| {
        gpu.index == Some(place) && gpu.fault.is_none() && !gpu.mig_enabled && has_no_hole(gpu)
    };
    (0..).zip(gpus).all(is_counted) && gpus.iter().filter_map(|gpu| gpu.bus_id.as_ref()).is_sorted()
}

fn vendor(gpu: &GpuReading) -> &str {
    gpu.vendor.as_deref().unwrap_or("nvidia")
}

/// `None` unless every GPU has a name.
fn list(gpus: &[&GpuReading], name: impl Fn(&GpuReading) -> Option<String>) -> Option<String> {
    Some(gpus.iter().map(|gpu| name(gpu)).collect::<Option<Vec<_>>>()?.join(","))
}

fn numbers(numbers: impl Iterator<Item = u32>) -> String {
    Vec::from_iter(numbers.map(|number| number.to_string())).join(",")
}

/// Only one in the form that both runtimes take.
fn uuid(gpu: &GpuReading) -> Option<&str> {
    gpu.uuid.as_deref().filter(|uuid| uuid.starts_with("GPU-") && is_plain(uuid))
}

/// It will be pasted into a shell.
fn is_plain(name: &str) -> bool {
    name.chars().all(|char| char.is_ascii_alphanumeric() || char == '-')
}
