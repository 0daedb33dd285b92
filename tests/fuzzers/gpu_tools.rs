//! Whatever a source's programs print, a reading ends, with GPUs or a reason.
//!
//! The first byte chooses the source, and a NUL divides one program's output from the next's.
#![no_main]

use std::time::Duration;

use gpuwatch_core::gpu::{GpuWatch, Output, SOURCES};
use gpuwatch_proto::Start;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, rest)) = input.split_first() else { return };
    let source = SOURCES.get(usize::from(choice % 16)).filter(|source| **source != "none");
    let start = Start {
        gpu_source: source.map(|source| source.to_string()),
        gpu_command: source.filter(|source| **source == "command").map(|_| "mine".into()),
        ..Start::default()
    };
    let (mut watch, text) = (GpuWatch::new(&start, true), String::from_utf8_lossy(rest));
    // An output that starts with a mark has failed.
    let output = |text: &str| match text.split_at_checked(1) {
        Some(("!", rest)) => Output::new(rest, 15),
        Some(("?", rest)) => Output::new(rest, Output::NOT_FOUND),
        _ => Output::new(text, 0),
    };
    let mut outputs = text.split('\0').map(output).cycle();
    for now in [1, 2, 40].map(Duration::from_secs) {
        let (mut queries, mut done) = (watch.begin(now), 0);
        while let Some(query) = queries.pop() {
            let answers = outputs.by_ref().take(query.calls.len()).collect();
            queries.extend(watch.finish(query.poller, answers, now));
            done += 1;
            assert!(done < 100, "a reading never ends");
        }
        let sample = watch.current(now);
        assert!(sample.pending || sample.error.is_some() || !sample.gpus.is_empty());
        assert!(sample.gpus.iter().all(|gpu| gpu.power_watts.is_none_or(f64::is_finite)));
    }
});
