//! What a person would call a run.

use gpuwatch_core::records::is_own_log;
use gpuwatch_proto::Run;

const MAX_BYTES: usize = 100;
/// Options that name the run itself, surest first, and not its model or its data.
const OPTIONS: [&str; 7] =
    ["run_name", "exp_name", "experiment_name", "wandb_run_name", "wandb_name", "name", "job_name"];
const SCRIPT_ENDINGS: [&str; 4] = [".py", ".sh", ".jl", ".R"];
const LAUNCHER_MODULES: [&str; 4] =
    ["torch.", "accelerate.commands.", "deepspeed.launcher.", "paddle.distributed."];

/// The name that `aggregator run`, Slurm or its command gives it, else its script or module, else its log or its program.
pub fn of(run: &Run, given: Option<&str>) -> String {
    let words = Vec::from_iter(run.command().split_whitespace());
    let log = run.log.as_deref().filter(|log| !is_own_log(log));
    let path = || script(&words).or(log).or(words.first().copied());
    let file = || path()?.rsplit('/').find(|name| !name.is_empty());
    let in_slurm =
        run.slurm.as_ref().filter(|_| run.from_slurm).and_then(|job| job.name.as_deref());
    let in_command = || OPTIONS.iter().find_map(|option| value(&words, option));
    let name = given.or(in_slurm).filter(|name| !name.is_empty()).or_else(in_command).or_else(file);
    let name = name.unwrap_or(&run.id);
    name[..name.floor_char_boundary(MAX_BYTES)].into()
}

/// From `--run-name x`, `--run_name=x` or, as Hydra has it, `run_name=x`.
fn value<'a>(words: &[&'a str], option: &str) -> Option<&'a str> {
    let is_option =
        |word: &str| word.trim_start_matches(['-', '+']).split(['-', '_']).eq(option.split('_'));
    words.iter().enumerate().rev().find_map(|(at, word)| match word.split_once('=') {
        Some((name, value)) => Some(value).filter(|value| is_option(name) && !value.is_empty()),
        None if word.starts_with("--") && is_option(word) => {
            words.get(at + 1).copied().filter(|value| !value.starts_with('-'))
        }
        None => None,
    })
}

fn script<'a>(words: &[&'a str]) -> Option<&'a str> {
    let is_script = |(before, word): &(&str, &str)| match *before {
        _ if word.starts_with('-') => false,
        "-m" => !LAUNCHER_MODULES.iter().any(|package| word.starts_with(package)),
        _ => SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending)),
    };
    let words = words.iter().copied();
    [""].into_iter().chain(words.clone()).zip(words).find(is_script).map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn name(command: &str, log: Option<&str>) -> String {
        let (command, log) = (Some(command.into()), log.map(Into::into));
        of(&Run { id: "3fa9c2d1".into(), command, log, ..Run::default() }, None)
    }

    #[test]
    fn a_run_is_called_what_its_owner_would_call_it() {
        for (command, expected) in [
            ("python src/train.py --run-name wide --lr 1", "wide"),
            ("python train.py --name=a --exp_name b", "b"),
            ("python train.py --name a --name b", "b"),
            ("python train.py +experiment_name=llama/7b", "llama/7b"),
            ("python train.py --model_name bert --dataset-name c4 model.name=x", "train.py"),
            ("python train.py --name --resume", "train.py"),
            ("python train.py --name= name x", "train.py"),
            ("python -m torch.distributed.run --nnodes 2 /a/fit.py --config=b.py", "fit.py"),
            ("python -u -m deepspeed.launcher.launch --node_rank=0 sft.py", "sft.py"),
            ("python -m lab.train --config b.py", "lab.train"),
            ("./darknet detector train", "out.log"),
        ] {
            assert_eq!(name(command, Some("/a/out.log")), expected, "{command}");
        }
        assert_eq!(name("./darknet detector train", None), "darknet");
        assert_eq!(name("", None), "3fa9c2d1");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_run_has_a_short_name(command in r"(--name|-m|=| |/|\.py|é{60}|\PC){0,12}") {
            prop_assert!((1..=MAX_BYTES).contains(&name(&command, None).len()));
        }
    }
}
