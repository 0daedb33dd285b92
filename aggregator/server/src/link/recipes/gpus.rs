//! Has `gpus.sh` run the GPU sources' errands, and reads what it sends back.

use std::{collections::HashMap, time::Duration};

use gpuwatch_core::gpu::{Call, Errand, GpuWatch, Output, TOOL_DIRECTORIES};
use gpuwatch_deploy::quote;
use gpuwatch_proto::Start;

/// What `gw_send` puts in place of a newline.
const NEWLINE: char = '\x1e';

pub struct Gpus {
    pub watch: GpuWatch,
    /// What follows each call's output, before its exit status.
    divider: String,
    /// What has come so far, for each lane with an errand under way.
    received: HashMap<usize, String>,
    /// The steps that start errands, for the next round trip to carry.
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
        self.watch.begin(now).into_iter().for_each(|errand| self.queue(&errand));
    }

    pub fn take_steps(&mut self) -> String {
        std::mem::take(&mut self.steps)
    }

    /// The steps that try every source in turn, as on a host that has none of them.
    pub fn every_source(&mut self) -> String {
        for mut errand in self.watch.begin(Duration::ZERO).into_iter().map(Some) {
            while let Some(asked) = errand {
                self.queue(&asked);
                let outputs = vec![Output::new("", Output::NOT_FOUND); asked.calls.len()];
                errand = self.watch.finish(asked.lane, outputs, Duration::ZERO);
            }
        }
        self.take_steps()
    }

    /// Takes "LANE TEXT+", or "LANE TEXT." at the end of an errand.
    pub fn take(&mut self, line: &str, now: Duration) {
        let Some((Ok(lane), piece)) = line.split_once(' ').map(|(lane, it)| (lane.parse(), it))
        else {
            return;
        };
        let Some(text) = self.received.get_mut(&lane) else { return };
        if text.len() < Output::MAX_BYTES {
            *text += piece.strip_suffix(['+', '.']).unwrap_or(piece);
        }
        if piece.ends_with('.') {
            let outputs = outputs(&text.replace(NEWLINE, "\n"), &self.divider);
            self.received.remove(&lane);
            if let Some(errand) = self.watch.finish(lane, outputs, now) {
                self.queue(&errand);
            }
        }
    }

    fn queue(&mut self, Errand { lane, mark, calls }: &Errand) {
        self.received.insert(*lane, String::new());
        let (calls, variable): (String, _) =
            (calls.iter().map(step).collect(), Errand::MARK_VARIABLE);
        self.steps += &format!("gw_calls() {{\n{calls}}}\ngw_errand {lane} {variable}={mark}\n");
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

fn step(call: &Call) -> String {
    match call {
        Call::AwaitStuck => "gw_await_stuck \"$1\"\n".into(),
        Call::Nvml => format!("gw_say status {}\n", Output::NOT_FOUND),
        Call::Run(argv) => {
            let words: Vec<String> = argv.iter().map(|word| quote(word)).collect();
            format!("gw_tool {}\n", words.join(" "))
        }
        // They are our own, and are meant to be expanded.
        Call::Files(globs) => format!("gw_sysfs {globs}\n"),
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
