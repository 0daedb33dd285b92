//! Who runs what on which host, and what is amiss there.

use std::ops::Range;

use self::Work::{Diffusion, Language, Notebook, Speech, Vision};
use super::{
    Dice,
    hardware::{A100, H100, Hardware, L40S, RTX_4090},
};

/// The troubles come round again after this many hosts.
const TROUBLES_EVERY: usize = 72;
const TRAINING: [Work; 4] = [Language, Vision, Speech, Diffusion];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Language,
    Vision,
    Speech,
    Diffusion,
    /// It prints to a terminal, so it has no curve.
    Notebook,
}

/// The first three befall a host's first job, and the next two its last GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    JustFinished,
    OutOfMemory,
    NanLoss,
    BrokenGpu,
    UnknownPower,
    Offline,
}

pub struct Layout {
    pub hardware: &'static Hardware,
    /// With the GPUs that each takes.
    pub jobs: Vec<(Work, Range<u32>)>,
    pub trouble: Option<Trouble>,
}

type Script = (&'static Hardware, &'static [(Work, Range<u32>)], Option<Trouble>);

/// The first hosts, which between them show everything.
pub const SHOWCASE: [Script; 8] = [
    (&H100, &[(Language, 0..4), (Vision, 4..5), (Speech, 5..6), (Notebook, 5..6)], None),
    (&H100, &[(Language, 0..8)], Some(Trouble::UnknownPower)),
    (&H100, &[(Speech, 6..8), (Diffusion, 0..4), (Vision, 4..6)], Some(Trouble::JustFinished)),
    (&A100, &[(Language, 4..6), (Vision, 0..4), (Speech, 6..8)], Some(Trouble::OutOfMemory)),
    (&A100, &[(Speech, 0..4), (Diffusion, 4..6)], Some(Trouble::BrokenGpu)),
    (&L40S, &[(Diffusion, 0..2), (Vision, 2..4), (Vision, 4..6)], Some(Trouble::NanLoss)),
    (&RTX_4090, &[(Vision, 0..2), (Speech, 2..3)], None),
    (&L40S, &[(Diffusion, 0..4)], Some(Trouble::Offline)),
];

impl Layout {
    /// For the host at `index` in a fleet of `hosts`.
    pub fn new(index: usize, hosts: usize, dice: Dice) -> Self {
        match SHOWCASE.get(index % TROUBLES_EVERY) {
            Some(&(hardware, jobs, trouble)) => Self {
                hardware,
                jobs: jobs.into(),
                trouble: trouble.filter(|_| hosts >= SHOWCASE.len()),
            },
            None => Self::by_chance(dice),
        }
    }

    fn by_chance(dice: Dice) -> Self {
        let hardware = dice.of("hardware").pick(&SHOWCASE).0;
        let shares: [&[u32]; 9] =
            [&[8], &[8], &[8], &[4, 4], &[4, 4], &[4, 2], &[4, 2, 1], &[2, 1], &[]];
        let (mut jobs, mut first) = (Vec::new(), 0);
        for count in *dice.of("shares").pick(&shares) {
            let gpus = first..hardware.gpu_count.min(first + count);
            first = gpus.end;
            if !gpus.is_empty() {
                jobs.push((*dice.of(("work", first)).pick(&TRAINING), gpus));
            }
        }
        Self { hardware, jobs, trouble: None }
    }
}
