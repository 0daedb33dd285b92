//! What holds for every log. The seed is fixed; `PROPTEST_CASES` asks for a longer search.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use gpuwatch_ingest::{Checkpoint, Ingest, Outcome};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{OwnedPoint, Reading, case_logs};

/// Keeps the long recordings from making the tests slow.
const MAX_LOG_BYTES: usize = 6000;

const TOKENS: &[&str] = &[
    "loss",
    "val",
    "Train",
    "step",
    "Epoch",
    "batch",
    "rank",
    "name",
    "value",
    "top",
    "per",
    "of",
    "is",
    "nan",
    "tensor(",
    "it/s",
    "0",
    "1",
    "12",
    "0.5",
    "1e308",
    "99999999999999999999",
    "3/10",
    "00:01",
    "2026-03-02",
    "09:00:00",
    " ",
    "  ",
    "\t",
    "=",
    ":",
    "：",
    ",",
    ".",
    "-",
    "/",
    "%",
    "?",
    "<",
    "@",
    "#",
    "|",
    "│",
    "━━━━━",
    "█",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "\\",
    "损失",
    "第",
    "轮",
    "é",
    "😀",
    "\n",
    "\r",
    "\0",
    "\x1b[",
    "INFO",
];

static LOGS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let start = |text: &str| text[..text.floor_char_boundary(MAX_LOG_BYTES)].to_owned();
    case_logs().iter().map(|(_, log)| start(&String::from_utf8_lossy(log))).collect()
});

static FAILURES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let cases = case_logs()
        .into_iter()
        .filter(|(path, _)| path.parent().is_some_and(|it| it.ends_with("failures")));
    cases.map(|(_, log)| String::from_utf8_lossy(&log).into_owned()).collect()
});

const RANK_LABELS: [&str; 4] = ["", "", "[rank1]: ", "2: "];

/// A case's log, with random tokens put in at random places.
fn damaged_log() -> impl Strategy<Value = String> {
    (any::<Index>(), vec((any::<Index>(), select(TOKENS)), 0..40)).prop_map(|(log, insertions)| {
        let mut log = log.get(&LOGS).clone();
        for (at, token) in insertions {
            log.insert_str(log.floor_char_boundary(at.index(log.len())), token);
        }
        log
    })
}

/// Stretches of the failures in any order, as if many ranks shared a file.
fn mixed_log() -> impl Strategy<Value = String> {
    let stretch = (select(&FAILURES[..]), any::<Index>(), 1..8_usize, select(&RANK_LABELS[..]));
    vec(stretch, 1..30).prop_map(|stretches| {
        let mut mixed = String::new();
        for (log, start, length, label) in stretches {
            let lines = log.lines().skip(start.index(log.lines().count())).take(length);
            mixed.extend(lines.flat_map(|line| [label, line, "\n"]));
        }
        mixed
    })
}

/// Long enough for spikes to be judged.
fn eventful_log() -> impl Strategy<Value = String> {
    let loss = prop_oneof![40 => 1.0..1.1, 1 => 5.0..500.0, 1 => Just(f64::NAN)];
    let line = |(step, loss)| format!("step={step} loss={loss:.3}\n");
    vec(loss, 20..120).prop_map(move |losses| losses.into_iter().enumerate().map(line).collect())
}

fn any_log() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        4 => damaged_log().prop_map(String::into_bytes),
        1 => damaged_log().prop_map(|log| utf16(&log, u16::to_le_bytes)),
        3 => mixed_log().prop_map(String::into_bytes),
        1 => eventful_log().prop_map(String::into_bytes),
        2 => vec(select(TOKENS), 0..300).prop_map(|tokens| tokens.concat().into_bytes()),
        1 => vec(any::<u8>(), 0..300),
    ]
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

/// Reads `log` up to each of the `stops`, and there starts afresh from a checkpoint.
fn read_with_restarts(log: &[u8], stops: impl IntoIterator<Item = usize>) -> Reading {
    let mut reading = Reading::new();
    let mut offset = 0;
    for stop in stops {
        let checkpoint = reading.feed(&log[offset..stop]).ingest.checkpoint();
        reading.ingest = Ingest::resume(Arc::default(), &checkpoint).expect("the state is sound");
        offset = checkpoint.offset as usize;
    }
    reading.feed(&log[offset..]).finish();
    reading
}

fn sorted_places(places: &[Index], log: &[u8]) -> Vec<usize> {
    let mut places: Vec<usize> = places.iter().map(|place| place.index(log.len() + 1)).collect();
    places.sort_unstable();
    places
}

#[track_caller]
fn assert_same(actual: &Reading, expected: &Reading) {
    assert_eq!(actual.points, expected.points);
    assert_eq!(actual.summary(), expected.summary());
}

#[test]
fn resuming_at_every_line_changes_nothing() {
    for log in LOGS.iter() {
        let line_starts = log.match_indices(['\n', '\r']).map(|(end, _)| end + 1);
        assert_same(&read_with_restarts(log.as_bytes(), line_starts), &Reading::of(log));
    }
}

#[test]
fn line_ends_and_encodings_change_only_offsets() {
    let without_offsets = |log: &[u8]| {
        let reading = Reading::of(log);
        let summary = reading.summary();
        let points = reading.points.into_iter().map(|point| OwnedPoint { offset: 0, ..point });
        (points.collect::<Vec<_>>(), summary.progress, summary.outcome, summary.binary)
    };
    for log in LOGS.iter() {
        let expected = without_offsets(log.as_bytes());
        for variant in [
            log.replace('\n', "\r\n").into_bytes(),
            log.replace('\n', "\n\0\0\0").into_bytes(),
            log.trim_end_matches('\n').into(),
            format!("\u{feff}{log}").into_bytes(),
            utf16(log, u16::to_le_bytes),
            utf16(log, u16::to_be_bytes),
        ] {
            assert_eq!(without_offsets(&variant), expected);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn chunking_changes_nothing(log in any_log(), chunk_bytes in 1..40_usize) {
        let mut reading = Reading::new();
        for chunk in log.chunks(chunk_bytes) {
            reading.feed(chunk);
        }
        assert_same(reading.finish(), &Reading::of(&log));
    }

    #[test]
    fn resuming_at_any_byte_changes_nothing(log in any_log(), stops in vec(any::<Index>(), 1..12)) {
        assert_same(&read_with_restarts(&log, sorted_places(&stops, &log)), &Reading::of(&log));
    }

    #[test]
    fn an_offset_and_a_name_identify_a_point(log in any_log()) {
        let mut seen = HashSet::new();
        for point in Reading::of(&log).points {
            prop_assert!(point.offset < log.len() as u64);
            prop_assert!(seen.insert((point.offset, point.name.clone())), "{point:?}");
        }
    }

    #[test]
    fn a_failure_has_a_cause_that_is_a_line_of_the_log(log in mixed_log()) {
        let summary = Reading::of(&log).summary();
        prop_assert_eq!(summary.cause.is_some(), summary.outcome != Outcome::Ok);
        if let Some(cause) = summary.cause {
            let line = log[cause.offset as usize..].lines().next().unwrap_or_default();
            prop_assert!(line.contains(&cause.text), "{cause:?}");
        }
    }

    #[test]
    fn an_event_never_changes(log in prop_oneof![mixed_log(), eventful_log()]) {
        let (mut reading, mut seen) = (Reading::new(), HashMap::new());
        for line in log.split_inclusive('\n') {
            for event in reading.feed(line).summary().events {
                let first = seen.entry((event.kind as u8, event.offset)).or_insert(event.clone());
                prop_assert_eq!(&*first, &event);
            }
        }
    }

    #[test]
    fn a_damaged_state_never_panics(
        log in damaged_log(),
        stop in any::<Index>(),
        damage in vec(any::<(Index, u8)>(), 1..4),
        offset in prop_oneof![Just(u64::MAX), any::<u64>()],
    ) {
        let (before, after) = log.as_bytes().split_at(stop.index(log.len()));
        let mut state = Reading::new().feed(before).ingest.checkpoint().state;
        for (at, byte) in damage {
            *at.get_mut(&mut state) = byte;
        }
        if let Ok(ingest) = Ingest::resume(Arc::default(), &Checkpoint { offset, state }) {
            Reading { ingest, points: Vec::new() }.feed(after).finish().summary();
        }
    }
}
