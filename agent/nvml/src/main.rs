//! Reads NVML for the agent, which as a static program cannot load it. A hung
//! driver then hangs only this process.
//!
//! For each byte on stdin it writes one `GpuSample` to stdout, after its length
//! as four little-endian bytes. A sample with an error is the last.

mod device;

use std::io::{self, Read, Write};

use gpuwatch_proto::GpuSample;
use nvml_wrapper::{Nvml, error::NvmlError};
use prost::Message;

/// Where WSL2 keeps the library.
const WSL_LIBRARY: &str = "/usr/lib/wsl/lib/libnvidia-ml.so.1";

fn main() -> io::Result<()> {
    // One handle for life: initialising at every poll leaks descriptors in the driver.
    let driver = Driver::open();
    let (mut stdin, mut stdout) = (io::stdin().lock(), io::stdout().lock());
    while stdin.read(&mut [0])? == 1 {
        let sample = driver.as_ref().map_err(String::clone).and_then(Driver::sample);
        let sample =
            sample.unwrap_or_else(|error| GpuSample { error: Some(error), ..GpuSample::default() });
        let bytes = sample.encode_to_vec();
        stdout.write_all(&[&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat())?;
        stdout.flush()?;
        if sample.error.is_some() {
            break;
        }
    }
    Ok(())
}

struct Driver {
    nvml: Nvml,
    version: String,
}

impl Driver {
    fn open() -> Result<Self, String> {
        let nvml = match Nvml::init() {
            Err(NvmlError::LibloadingError(_)) => {
                Nvml::builder().lib_path(WSL_LIBRARY.as_ref()).init()
            }
            loaded => loaded,
        };
        let nvml = nvml.map_err(|error| match error {
            NvmlError::LibloadingError(_) => "libnvidia-ml.so.1 cannot be loaded".into(),
            error => format!("NVML does not start: {error}"),
        })?;
        let version = nvml.sys_driver_version().map_err(|error| format!("NVML fails: {error}"))?;
        match is_supported(&version) {
            true => Ok(Self { nvml, version }),
            false => Err(format!("NVML's process list is not safe to read with driver {version}")),
        }
    }

    fn sample(&self) -> Result<GpuSample, String> {
        match self.nvml.device_count() {
            Ok(0) => Err("NVML lists no GPUs".into()),
            Ok(count) => Ok(GpuSample {
                gpus: (0..count)
                    .map(|index| device::read(&self.nvml, index, &self.version))
                    .collect(),
                source: Some("nvml".into()),
                ..GpuSample::default()
            }),
            Err(error) => Err(format!("NVML cannot count the GPUs: {error}")),
        }
    }
}

/// Drivers before 510 lack the calls that we make, and those from 535.43 to
/// before 535.86 write process records of another size. `nvidia-smi` serves for both.
fn is_supported(version: &str) -> bool {
    let mut numbers = version.split('.').map(|number| number.parse::<u32>().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    version >= (510, 0) && !((535, 43)..(535, 86)).contains(&version)
}

#[cfg(test)]
mod tests {
    use super::is_supported;

    #[test]
    fn old_and_early_535_drivers_are_left_to_nvidia_smi() {
        for version in ["510.39.01", "535.86.05", "535.104.05", "590.48.01"] {
            assert!(is_supported(version), "{version}");
        }
        for version in ["470.82.01", "535.43.02", "535.54.03", ""] {
            assert!(!is_supported(version), "{version}");
        }
    }
}
