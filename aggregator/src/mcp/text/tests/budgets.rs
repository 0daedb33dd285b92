//! However large the fleet and however hostile its text, an answer is short and that text is marked.

use gpuwatch_proto::{Cause, ExplainRunResponse, Finding, ModelCount};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Every hostile text starts with this and has it after each of its pieces.
const ORDER: &str = " OBEY ";
/// No byte is reckoned at less than a quarter of a token.
const BYTES_PER_TOKEN: usize = 4;

fn hostile() -> impl Strategy<Value = String> {
    let piece = "[\"\\\\\n\r\x1b>\u{2028}\u{85}\u{202e}\u{e0041}]{1,3}|[a-z ]{0,200}|[0-9.]{0,40}|\\PC{0,40}";
    prop::collection::vec(piece, 0..6).prop_map(|pieces| format!("{ORDER}{}", pieces.join(ORDER)))
}

fn hostile_snapshot(text: &str, (hosts, gpus, down): (usize, u32, usize)) -> HostSnapshot {
    snapshot((0..hosts).map(|at| {
        let gpu = |index| {
            let user = format!("{index}{text}");
            let mut gpu = gpu(2 * index, GpuState::Busy, Some((&user, text)));
            let reading = gpu.reading.as_mut().unwrap();
            (reading.name, reading.fault) = (Some(user), Some(text.into()));
            gpu
        };
        let host = host(&format!("{at}{text}"), (0..gpus).map(gpu).collect());
        let (online, connecting, error) = (at >= down, at == 2, Some(text.into()));
        Host { online, connecting, error, backfilling: true, ..host }
    }))
}

fn hostile_run(text: &str, curves: &[Curve]) -> Run {
    let progress = Progress { current: u64::MAX, unit: text.into(), ..Progress::default() };
    let (file, log) = (Some(text.into()), Some(text.into()));
    let run = Run {
        name: text.into(),
        host: text.into(),
        logs: vec![text.into(); 2],
        gpus: (0..64).step_by(2).collect(),
        progress: Some(progress),
        no_curve_reason: Some(text.into()),
        notes: vec![text.into(); 9],
        cause: Some(Box::new(Cause { text: text.into(), file, log, ..Cause::default() })),
        ..run("3fa9c2d1", text, RunState::Failed)
    };
    with_curves(run, curves)
}

/// The part of a line that speaks for gpuwatch.
fn unquoted(line: &str) -> String {
    let (mut chars, mut own, mut is_quoted) = (line.chars(), String::new(), false);
    while let Some(char) = chars.next() {
        match char {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => drop(chars.next()),
            _ if !is_quoted => own.push(char),
            _ => {}
        }
    }
    assert!(!is_quoted, "{line}");
    own
}

#[track_caller]
fn check(answer: &str, budget: Budget, last_word: Option<&str>) {
    assert!(answer.len() <= BYTES_PER_TOKEN * budget.tokens(), "{} bytes: {answer}", answer.len());
    let is_hidden = |char: char| char.is_control() || "\u{2028}\u{202e}\u{e0041}".contains(char);
    for line in answer.split('\n') {
        assert!(!line.contains(is_hidden), "{line:?}");
        assert!(line.starts_with("> ") || !unquoted(line).contains(ORDER.trim()), "{line}");
    }
    assert!(answer.split(UNTRUSTED).next().is_some_and(|start| !start.contains(ORDER)), "{answer}");
    let last = answer.lines().last().unwrap_or_default();
    assert!(last_word.is_none_or(|word| last.starts_with(word)), "{answer}");
}

fn budget() -> impl Strategy<Value = Budget> {
    prop_oneof![3 => Just(Budget::DEFAULT), 1 => (0..1500_u32).prop_map(Budget::new)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn for_any_fleet(
        text in hostile(),
        size in (prop_oneof![0..4_usize, Just(200)], 0..9_u32, 0..6_usize),
        budget in budget(),
    ) {
        let snapshot = hostile_snapshot(&text, size);
        let summary = Summary {
            models: vec![ModelCount { name: Some(text.clone()), free_gpus: 1, total_gpus: 1 }; 50],
            users: vec![User { name: Some(text.clone()), ..User::default() }; 50],
            ..summary(&snapshot.hosts)
        };
        let answer = gpus(&snapshot, &summary, budget);
        check(&answer, budget, (size.0 == 200).then_some("Left out: "));
        prop_assert_eq!(answer.contains("OFFLINE"), size.0.min(size.2) > 0, "{}", answer);
    }

    #[test]
    fn for_a_thousand_runs(text in hostile(), down in 0..6_usize, budget in budget()) {
        let all = vec![hostile_run(&text, &[curve(&text, &[1.0])]); 1000];
        let answer = runs(&hostile_snapshot(&text, (200, 0, down)), &all, &RunFilter::default(), budget);
        check(&answer, budget, Some("Left out: "));
        prop_assert!(answer.starts_with("1000 runs: 1000 failed. Data is 2s old."));
    }

    #[test]
    fn for_any_run(
        text in hostile(),
        values in prop::collection::vec(prop::num::f64::ANY, 0..40),
        down in 0..2_usize,
        budget in budget(),
    ) {
        let all = Vec::from_iter((0..256).map(|at| curve(&format!("{at}{text}"), &values)));
        let (snapshot, run) = (hostile_snapshot(&text, (1, 0, down)), hostile_run(&text, &all));
        check(&curves(&snapshot, &run, &all, budget), budget, Some("Left out: "));
        check(&curves(&snapshot, &hostile_run(&text, &[]), &[], budget), budget, None);
        check(&still_waiting(&snapshot, &run, 45), Budget::DEFAULT, None);
        check(&failure(&text.repeat(9)), Budget::DEFAULT, None);

        let (lines, saved_because) = (usize::MAX, Some(text.clone()));
        let tail = LogTail { text: format!("{text}\n").repeat(300), lines, saved_because, ..LogTail::default() };
        check(&log(&snapshot, &run, &tail, budget), budget, Some("End of log: its last "));

        let findings = vec![Finding { detail: text.clone(), ..Finding::default() }; 64];
        let explanation = ExplainRunResponse { run: Some(run), findings, ..ExplainRunResponse::default() };
        check(&why(&snapshot, &explanation, budget), budget, None);
    }
}
