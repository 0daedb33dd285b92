//! Reads `name=value` and `name: value` pairs, counters and bars from one line at a time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::input::{BinaryGauge, clean};
use super::{Clock, Outcome, Point, Progress, Rules, Summary};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    gauge: BinaryGauge,
    step: Option<u64>,
    epoch: Option<f64>,
    progress: Option<(u64, u64, bool)>,
    outcome: Outcome,
}

pub struct Reader {
    rules: Arc<Rules>,
    memory: Memory,
}

impl Reader {
    pub fn new(rules: Arc<Rules>, memory: Memory) -> Self {
        Reader { rules, memory }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn read(&mut self, raw: &[u8], offset: u64, _: Clock, sink: &mut dyn FnMut(Point<'_>)) {
        let (mut buffer, memory) = (String::new(), &mut self.memory);
        let line = clean(raw, &mut buffer);
        if !memory.gauge.admit(&line) {
            return;
        }
        if line.text.starts_with("Traceback") {
            memory.outcome = Outcome::Traceback;
        }
        let words: Vec<&str> =
            line.text.split(|c| " \t=:,|{}[]\"'".contains(c)).filter(|w| !w.is_empty()).collect();
        let mut pairs: Vec<(&str, &str)> = words.windows(2).map(|w| (w[0], w[1])).collect();
        for pattern in self.rules.patterns() {
            if let Some(found) = pattern.captures(line.text) {
                let names = pattern.capture_names().flatten();
                pairs.extend(names.filter_map(|name| Some((name, found.name(name)?.as_str()))));
            }
        }
        pairs.retain(|(name, value)| {
            let is_epoch = name.eq_ignore_ascii_case("epoch");
            let (current, total) = value.split_once('/').unwrap_or((value, ""));
            if let (Ok(current), Ok(total)) = (current.parse(), total.parse())
                && (is_epoch || !memory.progress.is_some_and(|(_, _, epochs)| epochs))
            {
                memory.progress = Some((current, total, is_epoch));
            }
            if is_epoch {
                memory.epoch = current.parse().ok();
            } else if ["step", "iter"].contains(name) {
                memory.step = current.parse().ok();
            } else {
                return name.starts_with(char::is_alphabetic);
            }
            false
        });
        for (name, value) in pairs {
            if let Ok(value) = fast_float2::parse(value)
                && self.rules.allows(name)
            {
                sink(Point {
                    name,
                    value,
                    step: memory.step,
                    epoch: memory.epoch,
                    time: None,
                    offset,
                });
            }
        }
    }

    pub fn summary(&self, _unfinished: &[u8]) -> Summary {
        let progress = self.memory.progress.map(|(current, total, epochs)| Progress {
            current,
            total: Some(total),
            unit: if epochs { "epoch" } else { "step" }.to_owned(),
            per_second: None,
            seconds_left: None,
        });
        let binary = self.memory.gauge.is_binary();
        Summary { progress, outcome: self.memory.outcome, binary, ..Summary::default() }
    }
}
