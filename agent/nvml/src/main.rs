//! Reads NVML for the agent, which as a static program cannot load it. A hung
//! driver then hangs only this process.
//!
//! For each byte on stdin it writes one `GpuSample` to stdout, after its length
//! as four little-endian bytes. A sample with an error is the last. If NVIDIA's
//! library has been replaced it ends with no answer, and the agent starts it again.

mod device;
mod events;
mod figures;
mod library;
mod mig;
mod processes;
mod states;
mod versions;

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
};

use gpuwatch_proto::GpuSample;
use nvml_wrapper::{Nvml, error::NvmlError};
use prost::Message;

use self::{device::Gpu, events::Events, library::Library};

/// Where WSL2 keeps the library.
const WSL_LIBRARY: &str = "/usr/lib/wsl/lib/libnvidia-ml.so.1";
const NO_DEVICES: &str = "No devices were found";

fn main() -> io::Result<()> {
    // `Stdout` itself would break a sample at its last newline, and wake the agent twice.
    let (mut stdin, mut stdout) =
        (io::stdin().lock(), File::from(io::stdout().as_fd().try_clone_to_owned()?));
    // One handle for life: initialising at every poll leaks descriptors in the driver.
    let mut driver = None;
    while stdin.read(&mut [0])? == 1 {
        let driver = driver.get_or_insert_with(Driver::open);
        if driver.as_ref().is_ok_and(|driver| driver.library.is_replaced()) {
            break;
        }
        let sample = driver.as_mut().map_err(|error| error.clone()).and_then(Driver::sample);
        let sample =
            sample.unwrap_or_else(|error| GpuSample { error: Some(error), ..GpuSample::default() });
        let bytes = sample.encode_to_vec();
        stdout.write_all(&[&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat())?;
        if sample.error.is_some() {
            break;
        }
    }
    Ok(())
}

struct Driver {
    nvml: &'static Nvml,
    library: Library,
    version: String,
    events: Events,
    gpus: Vec<Gpu>,
}

impl Driver {
    fn open() -> Result<Self, String> {
        let nvml = match Nvml::init() {
            Err(NvmlError::LibloadingError(_)) => {
                Nvml::builder().lib_path(WSL_LIBRARY.as_ref()).init()
            }
            loaded => loaded,
        };
        // The event thread has it too, until the process ends.
        let nvml = &*Box::leak(Box::new(nvml.map_err(explain)?));
        let version = nvml.sys_driver_version().map_err(explain)?;
        let events = Events::listen(nvml, nvml.device_count().map_err(explain)?);
        Ok(Self { nvml, library: Library::loaded(), version, events, gpus: Vec::new() })
    }

    fn sample(&mut self) -> Result<GpuSample, String> {
        let count = self.nvml.device_count().map_err(explain)?;
        self.gpus.resize_with(count as usize, Gpu::default);
        let mut gpus = Vec::new();
        for (index, gpu) in (0..).zip(&mut self.gpus) {
            let Some(mut reading) = gpu.read(self.nvml, index, &self.version) else { continue };
            if reading.fault.is_none() && self.events.can_rejoin(self.nvml, index) {
                self.events = Events::listen(self.nvml, count);
            }
            self.events.add_to(index, &mut reading);
            gpus.push(reading);
        }
        if gpus.is_empty() {
            return Err(NO_DEVICES.into());
        }
        Ok(GpuSample { gpus, ..GpuSample::default() })
    }
}

/// In the words of NVIDIA's own tools where it can, since the agent knows those.
fn explain(error: NvmlError) -> String {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => {
            "libnvidia-ml.so.1 cannot be loaded".into()
        }
        NvmlError::DriverNotLoaded => "Driver Not Loaded".into(),
        NvmlError::LibRmVersionMismatch => "Driver/library version mismatch".into(),
        error => format!("NVML fails: {error}"),
    }
}
