//! Jobs: when they run, and how hard they work their GPUs.

use std::ops::Range;

use super::{Dice, Trouble, Work};

/// How many times a job stops training to validate. For a job that counts epochs, that is after each.
pub const VALIDATIONS: u64 = 30;
/// A job that has just ended did so this many seconds before the simulation began.
pub const JUST_NOW: f64 = 5.0;
const VALIDATION_SECONDS: f64 = 9.0;
const WARMING_SECONDS: f64 = 45.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub work: Work,
    pub gpus: Range<u32>,
    pub dice: Dice,
    /// The launcher's. Its ranks have the next ones.
    pub pid: u32,
    pub start: f64,
    /// The seconds between its reports of progress, which are numbered from 1.
    pub pace: f64,
    /// How many of them it sets out to print.
    pub reports: u64,
    pub out_of_memory_at: Option<u64>,
    pub nan_from: Option<u64>,
}

impl Job {
    /// One that is well under way at `origin` or, if that is its trouble, has just ended.
    pub fn under_way(
        (work, gpus): (Work, Range<u32>),
        trouble: Option<Trouble>,
        (origin, pace): (f64, f64),
        dice: Dice,
    ) -> Self {
        let (minutes, part_done) = match trouble {
            Some(Trouble::JustFinished) => (35.0..45.0, 1.0),
            _ => (80.0..140.0, dice.of("done").within(0.25..0.6)),
        };
        let seconds = 60.0 * dice.of("length").within(minutes);
        let reports = (seconds / pace / VALIDATIONS as f64).ceil() as u64 * VALIDATIONS;
        let done = (reports as f64 * part_done) as u64;
        Self {
            work,
            gpus,
            dice,
            pid: dice.of("pid").within(2e4..3e6) as u32,
            start: origin - JUST_NOW - done as f64 * pace,
            pace,
            reports,
            out_of_memory_at: (trouble == Some(Trouble::OutOfMemory)).then_some(done),
            nan_from: (trouble == Some(Trouble::NanLoss)).then_some(done - done / 12),
        }
    }

    /// The last to have started by `time`, of this job and the like ones that follow it for ever.
    pub fn latest(&self, time: f64) -> Self {
        let period = self.end() - self.start + self.dice.of("rest").within(900.0..1500.0);
        let round = ((time - self.start) / period) as u32;
        Self {
            dice: self.dice.nth(round.into()),
            pid: self.pid + 100 * round,
            start: self.start + period * f64::from(round),
            ..self.clone()
        }
    }

    pub fn last_report(&self) -> u64 {
        self.out_of_memory_at.unwrap_or(self.reports)
    }

    pub fn time_of(&self, report: u64) -> f64 {
        self.start + report as f64 * self.pace
    }

    pub fn end(&self) -> f64 {
        self.time_of(self.last_report())
    }

    pub fn is_alive(&self, time: f64) -> bool {
        (self.start..self.end()).contains(&time)
    }

    pub fn user(&self) -> &'static str {
        match self.work {
            Work::Language => "sim-language",
            Work::Vision => "sim-vision",
            Work::Speech => "sim-speech",
            Work::Diffusion => "sim-diffusion",
            Work::Notebook => "sim-analysis",
        }
    }

    /// Its directory, its script and what it trains.
    pub fn project(&self) -> [&'static str; 3] {
        let (directory, script, models) = match self.work {
            Work::Language => ("lm", "pretrain.py", ["decoder-350m", "decoder-1b", "moe-8x125m"]),
            Work::Vision => ("classify", "train.py", ["vit-b16", "convnext-t", "resnet50"]),
            Work::Speech => ("asr", "train_asr.py", ["conformer-m", "conformer-l", "rnnt-s"]),
            Work::Diffusion => ("images", "train_dit.py", ["dit-b2", "dit-l2", "unet-256"]),
            Work::Notebook => ("probes", "explore.py", ["decoder-350m", "vit-b16", "dit-b2"]),
        };
        [directory, script, *self.dice.pick(&models)]
    }

    pub fn peak_learning_rate(&self) -> f64 {
        *self.dice.nth(1).pick(&[1e-4, 2e-4, 3e-4, 6e-4, 1e-3])
    }

    pub fn directory(&self) -> String {
        format!("/home/{}/{}", self.user(), self.project()[0])
    }

    pub fn log(&self) -> Option<String> {
        (self.work != Work::Notebook)
            .then(|| format!("{}/runs/{}-{}.log", self.directory(), self.project()[2], self.pid))
    }

    pub fn command(&self) -> String {
        match self.gpus.len() {
            1 => self.rank_command(),
            ranks => format!("torchrun --nproc-per-node {ranks} {}", self.script()),
        }
    }

    pub fn rank_command(&self) -> String {
        format!("python -u {}", self.script())
    }

    fn script(&self) -> String {
        let [_, script, model] = self.project();
        match self.work {
            Work::Notebook => format!("{script} --model {model}"),
            _ => format!("{script} --model {model} --lr {:e}", self.peak_learning_rate()),
        }
    }

    pub fn pid_on(&self, gpu: u32) -> u32 {
        self.pid + (gpu - self.gpus.start) + u32::from(self.gpus.len() > 1)
    }

    /// How much of a GPU's time it takes, from 0 to 1. Its ranks wait for each other, so they move together.
    pub fn load(&self, time: f64) -> f64 {
        if !self.is_alive(time) {
            return 0.0;
        }
        let (age, (usual, swing)) = (time - self.start, self.usual_load());
        let between_validations = (self.reports / VALIDATIONS) as f64 * self.pace;
        let is_validating = between_validations - age % between_validations < VALIDATION_SECONDS;
        let wander = 0.6 * self.dice.nth(2).drift(age / 3.0) + 0.4 * self.dice.drift(age / 25.0);
        let load = (usual + swing * wander) * if is_validating { 0.45 } else { 1.0 };
        (load * (age / 10.0).min(1.0)).clamp(0.0, 1.0)
    }

    /// Like the load, but it builds up slowly and outlasts the job.
    pub fn heat(&self, time: f64) -> f64 {
        let fade = |since: f64| (-(time - since).max(0.0) / WARMING_SECONDS).exp();
        self.usual_load().0 * (fade(self.end()) - fade(self.start))
    }

    /// How much of each of its GPUs' memory it holds, from 0 to 1.
    pub fn memory(&self, time: f64) -> f64 {
        let usual = self.dice.nth(3).within(match self.work {
            Work::Language => 0.82..0.94,
            Work::Diffusion => 0.65..0.85,
            Work::Vision => 0.35..0.7,
            Work::Speech => 0.45..0.7,
            Work::Notebook => 0.08..0.14,
        });
        let age = time - self.start;
        let leak = self.out_of_memory_at.map_or(0.0, |_| age / (self.end() - self.start));
        (usual + (0.995 - usual) * leak) * (0.1 + age / 10.0).min(1.0)
    }

    /// And how far from that it strays.
    fn usual_load(&self) -> (f64, f64) {
        match self.work {
            Work::Language => (0.97, 0.04),
            Work::Diffusion => (0.92, 0.09),
            Work::Vision => (0.8, 0.22),
            Work::Speech => (0.64, 0.26),
            Work::Notebook => (0.0, 0.15),
        }
    }
}
