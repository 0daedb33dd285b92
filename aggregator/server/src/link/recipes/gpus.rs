//! Has `gpus.sh` run the GPU sources' queries, and reads what it sends back.

use std::{collections::HashMap, time::Duration};

use gpuwatch_core::gpu::{DriverCall, GpuQuery, GpuWatch, Output, TOOL_DIRECTORIES};
use gpuwatch_deploy::quote;
use gpuwatch_proto::Start;

/// What `gw_send` puts in place of a newline.
const NEWLINE: char = '\x1e';

pub struct Gpus {
    pub watch: GpuWatch,
    /// What follows each call's output, before its exit status.
    divider: String,
    /// What has come so far, for each poller with a query under way.
    received: HashMap<usize, String>,
    /// The steps that start queries, for the next round trip to carry.
    steps: String,
}

impl Gpus {
    pub fn new(marker: &str, start: &Start) -> Self {
        Self {
            watch: GpuWatch::new(start, false),
            divider: format!("\n{marker} status "),
            received: HashMap::new(),
            steps: String::new(),
        }
    }

    /// Starts a reading, where the last is not still under way.
    pub fn begin(&mut self, now: Duration) {
        self.watch.begin(now).into_iter().for_each(|query| self.queue(&query));
    }

    pub fn take_steps(&mut self) -> String {
        std::mem::take(&mut self.steps)
    }

    /// The steps that try every source in turn, as on a host that has none of them.
    pub fn every_source(&mut self) -> String {
        for mut query in self.watch.begin(Duration::ZERO).into_iter().map(Some) {
            while let Some(asked) = query {
                self.queue(&asked);
                let outputs = vec![Output::new("", Output::NOT_FOUND); asked.calls.len()];
                query = self.watch.finish(asked.poller, outputs, Duration::ZERO);
            }
        }
        self.take_steps()
    }

    /// Takes "POLLER TEXT+", or "POLLER TEXT." at the end of a query.
    pub fn take(&mut self, line: &str, now: Duration) {
        let Some((Ok(poller), piece)) =
            line.split_once(' ').map(|(poller, it)| (poller.parse(), it))
        else {
            return;
        };
        let Some(text) = self.received.get_mut(&poller) else { return };
        if text.len() < Output::MAX_BYTES {
            *text += piece.strip_suffix(['+', '.']).unwrap_or(piece);
        }
        if piece.ends_with('.') {
            let outputs = outputs(&text.replace(NEWLINE, "\n"), &self.divider);
            self.received.remove(&poller);
            if let Some(query) = self.watch.finish(poller, outputs, now) {
                self.queue(&query);
            }
        }
    }

    fn queue(&mut self, GpuQuery { poller, mark, calls }: &GpuQuery) {
        self.received.insert(*poller, String::new());
        let (calls, variable): (String, _) =
            (calls.iter().map(step).collect(), GpuQuery::MARK_VARIABLE);
        self.steps += &format!("gw_calls() {{\n{calls}}}\ngw_query {poller} {variable}={mark}\n");
    }
}

/// The step that has every program looked for in these directories first. Those
/// that are not absolute are in the account's home.
pub fn search_path(directories: &[String]) -> String {
    let first = directories.iter().map(|it| match it.strip_prefix("~/").unwrap_or(it) {
        absolute if absolute.starts_with('/') => format!("{}:", quote(absolute)),
        relative => format!("\"$HOME\"/{}:", quote(relative)),
    });
    format!("export PATH={}\"$PATH\":{TOOL_DIRECTORIES}\n", first.collect::<String>())
}

fn step(call: &DriverCall) -> String {
    match call {
        DriverCall::AwaitStuck => "gw_await_stuck \"$1\"\n".into(),
        DriverCall::Nvml => format!("gw_say status {}\n", Output::NOT_FOUND),
        DriverCall::Run(argv) => {
            let words: Vec<String> = argv.iter().map(|word| quote(word)).collect();
            format!("gw_tool {}\n", words.join(" "))
        }
        // They are our own, and are meant to be expanded.
        DriverCall::Files(globs) => format!("gw_sysfs {globs}\n"),
    }
}

/// Those of the calls that ended.
fn outputs(mut text: &str, divider: &str) -> Vec<Output> {
    let mut outputs = Vec::new();
    while let Some((printed, rest)) = text.split_once(divider) {
        let status;
        (status, text) = rest.split_once('\n').unwrap_or((rest, ""));
        outputs.push(Output::new(printed, status.parse().unwrap_or(-1)));
    }
    outputs
}
