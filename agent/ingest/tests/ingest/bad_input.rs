//! Input that is not a clean log.

use crate::support::Reading;

const MEGABYTE: usize = 1 << 20;

#[test]
fn an_oversized_line_is_skipped_and_counted() {
    let log = format!("step=1 loss=9.5 {}\nstep=2 loss=1.5\n", "x".repeat(MEGABYTE));
    for chunk_bytes in [4096, log.len()] {
        let mut reading = Reading::new();
        for chunk in log.as_bytes().chunks(chunk_bytes) {
            reading.feed(chunk);
        }
        assert_eq!(reading.take(), ["loss=1.5@2"]);
        assert_eq!(reading.summary().skipped_lines, 1);
    }
}

#[test]
fn nesting_is_read_to_a_depth_of_32() {
    let nested = |depth: usize| {
        format!("{}{{\"loss\": 1.5}}{}", "{\"data\": ".repeat(depth - 1), "}".repeat(depth - 1))
    };
    assert_eq!(Reading::of(nested(32)).take(), ["loss=1.5"]);
    for line in [nested(33), "[".repeat(100_000)] {
        let mut reading = Reading::of(line);
        assert!(reading.take().is_empty());
        assert_eq!(reading.summary().skipped_lines, 1);
    }
}

#[test]
fn nul_padding_is_passed_over() {
    let mut reading = Reading::new();
    reading.feed(vec![0; 3 * MEGABYTE]);
    assert_eq!(reading.ingest.checkpoint().offset, 3 * MEGABYTE as u64);
    assert_eq!(reading.feed("step=1 loss=1.5\n\0\0").points[0].offset, 3 * MEGABYTE as u64);
    assert_eq!((reading.summary().binary, reading.summary().skipped_lines), (false, 0));
}

#[test]
fn invalid_utf8_spoils_nothing_around_it() {
    let mut reading = Reading::of(b"caf\xe9 \xff\xfe\nstep=1 \xc3 loss=1.5\xe2\x96\n");
    assert_eq!(reading.take(), ["loss=1.5@1"]);
    assert!(!reading.summary().binary);
}

#[test]
fn a_binary_file_is_recognised() {
    let scrambled: Vec<u8> =
        (0..20_000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    for bytes in [&scrambled[..], b"\x7fELF\x02\x01\x01\0\0\0\0\x03\0\x3e\0\x01\0"] {
        let mut reading = Reading::new();
        assert!(reading.feed(bytes).summary().binary);
        assert!(reading.finish().take().is_empty());
    }
}

#[test]
fn a_log_with_some_junk_is_not_binary() {
    let mut reading = Reading::of("\x01\x02\x03\x04\x05\nstep=1 loss=1.5\n");
    assert_eq!(reading.take(), ["loss=1.5@1"]);
    assert!(!reading.summary().binary);
}

#[test]
fn a_million_names_leave_the_state_small() {
    let mut reading = Reading::new();
    let mut points = 0;
    for step in 0..100_000 {
        let pairs: String = (0..10).map(|index| format!(" x{step}_{index}=0.5")).collect();
        let counter = if step % 2 == 0 { format!("step={step}") } else { String::new() };
        points += reading.feed(format!("{counter}{pairs}\n")).points.drain(..).count();
    }
    assert_eq!(points, 500_000);
    assert!(reading.ingest.checkpoint().state.len() < 24_000);
}

#[test]
fn long_repetitive_lines_take_no_quadratic_time() {
    for unit in [
        "a ",
        "a(",
        "(a)",
        "|",
        "━",
        "1 ",
        "a=",
        "a:'",
        "[1]",
        "%|",
        "{'a':",
        "step=1 loss=1.5 ",
        "1/2 [00:01<",
    ] {
        let started = std::time::Instant::now();
        Reading::of(format!("step,loss\n{}\n", unit.repeat(MEGABYTE / 4 / unit.len())));
        assert!(started.elapsed().as_secs() < 10, "{unit}");
    }
}
