//! How fast one core ingests logs: `cargo bench -p gpuwatch-core --bench ingest [-- FILE…]`.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuwatch_core::ingest::{Clock, Ingest};

const SAMPLE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// The logs take turns for this long, and each keeps its best round, so that a busy moment on
/// the machine spoils no figure.
const DURATION: Duration = Duration::from_secs(8);

fn main() -> std::io::Result<()> {
    let mut logs = vec![
        ("timestamped name=value".to_owned(), generate(timestamped_pairs)),
        ("JSON lines".to_owned(), generate(json_line)),
        ("tqdm redraws".to_owned(), generate(bar_redraw)),
        ("CSV".to_owned(), generate(csv_row)),
        ("text without metrics".to_owned(), generate(chatter)),
    ];
    // Cargo adds `--bench` to the arguments.
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        logs.push((path.clone(), std::fs::read(path)?));
    }
    let (started, mut best_times) = (Instant::now(), vec![Duration::MAX; logs.len()]);
    while started.elapsed() < DURATION {
        for ((_, log), best) in logs.iter().zip(&mut best_times) {
            let round = Instant::now();
            count_points(log);
            *best = round.elapsed().min(*best);
        }
    }
    for ((name, log), best) in logs.iter().zip(best_times) {
        let megabytes_per_second = log.len() as f64 / 1e6 / best.as_secs_f64();
        println!("{megabytes_per_second:6.0} MB/s {:8} points  {name}", count_points(log));
    }
    Ok(())
}

fn count_points(log: &[u8]) -> usize {
    let clock = Clock { now: 1.8e9, utc_offset: 0 };
    let mut ingest = Ingest::new(Arc::default());
    let mut points = 0;
    for chunk in log.chunks(CHUNK_BYTES) {
        ingest.feed(chunk, clock, &mut |point| {
            black_box(point);
            points += 1;
        });
    }
    points
}

fn generate(line: fn(u64, f64) -> String) -> Vec<u8> {
    let lines = (0..).map(|step| line(step, 3.0 / (1.0 + step as f64).ln_1p()));
    lines.flat_map(String::into_bytes).take(SAMPLE_BYTES).collect()
}

fn timestamped_pairs(step: u64, loss: f64) -> String {
    let (minute, second, millis) = (step / 600 % 60, step / 10 % 60, step % 10 * 100);
    format!(
        "2026-03-02 09:{minute:02}:{second:02},{millis:03} INFO step={step} loss={loss:.4} \
         lr={:.2e} grad_norm={:.3} acc={:.4}\n",
        loss / 1e4,
        loss * 2.0,
        1.0 - loss / 5.0,
    )
}

fn json_line(step: u64, loss: f64) -> String {
    format!("{{\"step\": {step}, \"loss\": {loss}, \"metrics\": {{\"acc\": {}}}}}\n", loss / 5.0)
}

fn bar_redraw(step: u64, loss: f64) -> String {
    let (epoch, batch) = (step / 1000, step % 1000);
    format!(
        "\rEpoch {epoch}: {:3}%|████▌     | {batch}/1000 [00:12<00:34, 21.50it/s, \
         loss={loss:.3}]",
        batch / 10
    )
}

fn csv_row(step: u64, loss: f64) -> String {
    match step {
        0 => "step,loss,acc\n".to_owned(),
        _ => format!("{step},{loss},{}\n", loss / 5.0),
    }
}

fn chatter(step: u64, _: f64) -> String {
    format!(
        "2026-03-02 09:00:00,000 INFO worker has sent shard data/part-{step}.tar to the cache\n"
    )
}
