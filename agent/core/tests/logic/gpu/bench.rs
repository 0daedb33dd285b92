//! A `GpuWatch` whose calls are answered from memory.

use std::time::Duration;

use gpuwatch_core::gpu::{DriverCall, GpuWatch, Output};
use gpuwatch_proto::{GpuReading, GpuSample, Start};

/// Answers a call by its [`words`]. With `None`, there is no such program or file.
pub trait Host: FnMut(&str) -> Option<Output> {}

impl<T: FnMut(&str) -> Option<Output>> Host for T {}

pub struct Bench {
    pub watch: GpuWatch,
    pub now: Duration,
    /// The queries of the last reading.
    pub queries: Vec<Vec<String>>,
}

impl Bench {
    /// As in the agent. An empty `source` forces none.
    pub fn new(source: &str) -> Self {
        let gpu_source = (!source.is_empty()).then(|| source.into());
        let gpu_command = (source == "command").then(|| "my-gpus".into());
        let watch = GpuWatch::new(&Start { gpu_source, gpu_command, ..Start::default() }, true);
        Self { watch, now: Duration::ZERO, queries: Vec::new() }
    }

    /// Takes a reading a second after the last.
    pub fn read(&mut self, mut host: impl Host) -> GpuSample {
        self.now += Duration::from_secs(1);
        self.queries.clear();
        let mut queries = self.watch.begin(self.now);
        while let Some(query) = queries.pop() {
            let calls: Vec<String> = query.calls.iter().map(words).collect();
            let missing = || Output::new("", Output::NOT_FOUND);
            let outputs = calls.iter().map(|call| host(call).unwrap_or_else(missing)).collect();
            queries.extend(self.watch.finish(query.poller, outputs, self.now));
            self.queries.push(calls);
            assert!(self.queries.len() < 30, "a reading never ends: {:?}", self.queries);
        }
        self.watch.current(self.now)
    }
}

fn words(call: &DriverCall) -> String {
    match call {
        DriverCall::AwaitStuck => "await".into(),
        DriverCall::Nvml => "nvml".into(),
        DriverCall::Run(argv) => argv.join(" "),
        DriverCall::Files(globs) => format!("files {globs}"),
    }
}

/// A host whose programs print these texts. Each is under the start of its call.
pub fn printing<'a>(texts: &'a [(&str, &str)]) -> impl Host + 'a {
    |call: &str| texts.iter().find(|it| call.starts_with(it.0)).map(|it| Output::new(it.1, 0))
}

/// A host whose sysfs is these lines of `PATH:TEXT`.
pub fn with_sysfs(lines: &str) -> impl Host + '_ {
    |call: &str| {
        let globs = call.strip_prefix("files ")?.split(' ');
        let globs: Vec<_> = globs.map(|glob| glob::Pattern::new(glob).unwrap()).collect();
        let is_asked = |path| globs.iter().any(|glob| glob.matches(path));
        let lines = lines.lines().map(str::trim).filter(|it| it.split(':').take(1).any(is_asked));
        Some(Output::new(lines.flat_map(|line| [line, "\n"]).collect::<String>(), 0))
    }
}

/// Answers `nvidia-smi --query-…` with the columns that it asks for, from a table that has
/// the `known` ones. The others are "[N/A]", and a line that is no row stays as it is.
pub fn cut(call: &str, known: &str, table: &str) -> String {
    let asked = call.split(['=', ' ']).nth(2).unwrap().split(',');
    let known: Vec<&str> = known.trim().split(',').collect();
    let lines = table.lines().map(|line| {
        let cells: Vec<&str> = line.splitn(known.len(), ", ").collect();
        if cells.len() < known.len() {
            return format!("{line}\n");
        }
        let cell = |field| known.iter().position(|it| *it == field).map_or("[N/A]", |at| cells[at]);
        format!("{}\n", asked.clone().map(cell).collect::<Vec<_>>().join(", "))
    });
    lines.collect()
}

/// Each process's pid and memory.
pub fn holders(gpu: &GpuReading) -> Vec<(u32, Option<u64>)> {
    gpu.processes.iter().map(|process| (process.pid, process.memory_bytes)).collect()
}
