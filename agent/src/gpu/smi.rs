//! Runs `nvidia-smi`. There is no deadline: a hung call cannot be killed, and must not be repeated.

use std::{
    env,
    io::{self, Read},
};

use gpuwatch_core::gpu::nvidia_smi::{
    self, EXIT_BAD_FIELD, EXIT_NOT_FOUND, FORMAT, GPU_QUERY, MINIMAL_GPU_QUERY, Output,
    PROCESS_QUERY, PROGRAM, WSL_DIRECTORY,
};
use gpuwatch_proto::GpuSample;

use crate::local::command::{self, MAX_OUTPUT_BYTES};

pub(super) struct Smi {
    query: &'static str,
}

impl Default for Smi {
    fn default() -> Self {
        Self { query: GPU_QUERY }
    }
}

impl Smi {
    pub fn sample(&mut self) -> GpuSample {
        let mut gpus = call(self.query);
        if gpus.status == EXIT_BAD_FIELD {
            self.query = MINIMAL_GPU_QUERY;
            gpus = call(self.query);
        }
        let processes =
            if gpus.status == EXIT_NOT_FOUND { gpus.clone() } else { call(PROCESS_QUERY) };
        nvidia_smi::parse(self.query, &gpus, &processes)
    }
}

fn call(query: &str) -> Output {
    try_call(query).unwrap_or_else(|error| Output {
        status: if error.kind() == io::ErrorKind::NotFound { EXIT_NOT_FOUND } else { -1 },
        text: format!("{PROGRAM} does not start: {error}"),
    })
}

fn try_call(query: &str) -> io::Result<Output> {
    let (output, input) = io::pipe()?;
    let mut child = command::tied(PROGRAM)
        .args([query, FORMAT])
        .env("PATH", format!("{}:{WSL_DIRECTORY}", env::var("PATH").unwrap_or_default()))
        .stdout(input.try_clone()?)
        .stderr(input)
        .spawn()?;
    let mut bytes = Vec::new();
    output.take(MAX_OUTPUT_BYTES as u64).read_to_end(&mut bytes)?;
    let status = child.wait()?.code().unwrap_or(-1);
    Ok(Output { text: String::from_utf8_lossy(&bytes).into(), status })
}
