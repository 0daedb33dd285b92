//! How fast one core ingests logs, and how fast mtail does with a pattern that was written for them.
//! Run it with `tests/bench ingest [FILE…]`.

use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use gpuwatch_ingest::{Clock, Ingest};

const SAMPLE_BYTES: usize = 1 << 20;
const CLOCK: Clock = Clock { now: 1.8e9, utc_offset: 0 };
const CHUNK_BYTES: usize = 64 << 10;
/// The logs take turns for this long, and each keeps its best round, so that a busy moment on
/// the machine spoils no figure.
const DURATION: Duration = Duration::from_secs(8);

const MTAIL_PROGRAM: &str = r"
gauge step
gauge loss
gauge lr
gauge grad_norm
gauge acc
counter lines
/step=(?P<step>\d+) loss=(?P<loss>\S+) lr=(?P<lr>\S+) grad_norm=(?P<grad_norm>\S+) acc=(?P<acc>\S+)/ {
  step = $step
  loss = float($loss)
  lr = float($lr)
  grad_norm = float($grad_norm)
  acc = float($acc)
  lines++
}
";
/// Beside mtail, both read a file of this many copies of the sample, and keep the best of a few rounds.
const COPIES: usize = 32;
const ROUNDS: usize = 9;

/// A name, and logs that are each read from their start.
type Case = (String, Vec<Vec<u8>>);

fn main() -> io::Result<()> {
    let mut cases: Vec<Case> = vec![
        ("timestamped name=value".into(), vec![generate(timestamped_pairs)]),
        ("JSON lines".into(), vec![generate(json_line)]),
        ("tqdm redraws".into(), vec![generate(bar_redraw)]),
        ("CSV".into(), vec![generate(csv_row)]),
        ("text without metrics".into(), vec![generate(chatter)]),
    ];
    let files = env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let files: Vec<_> = files.map(fs::read).collect::<Result<_, _>>()?;
    if !files.is_empty() {
        cases.push((format!("the {} named logs together", files.len()), files));
    }
    let speeds = megabytes_a_second(&cases);
    println!("\nIngest, on one core");
    for ((name, logs), speed) in cases.iter().zip(&speeds) {
        println!("{speed:6.0} MB/s {:8} points  {name}", count_points(logs));
    }
    if let Some(mtail) = env::args().find_map(|it| it.strip_prefix("--mtail=").map(String::from)) {
        let (ours, theirs) = race_mtail(&mtail, &cases[0].1[0].repeat(COPIES))?;
        let ratio = ours / theirs;
        let verdict = if ratio >= 10.0 { "holds" } else { "MISSED" };
        println!("From a file of the first: {ours:.0} MB/s, and mtail {theirs:.1} MB/s");
        println!("{ratio:.1}×  {verdict} (limit 10×, aim 25×)");
    }
    Ok(())
}

fn megabytes_a_second(cases: &[Case]) -> Vec<f64> {
    let (started, mut speeds) = (Instant::now(), vec![0.0_f64; cases.len()]);
    while started.elapsed() < DURATION {
        for ((_, logs), best) in cases.iter().zip(&mut speeds) {
            let (megabytes, round) =
                (logs.iter().map(Vec::len).sum::<usize>() as f64 / 1e6, Instant::now());
            count_points(logs);
            *best = best.max(megabytes / round.elapsed().as_secs_f64());
        }
    }
    speeds
}

fn count_points(logs: &[Vec<u8>]) -> usize {
    let mut points = 0;
    for log in logs {
        let mut ingest = Ingest::new(Arc::default());
        for chunk in log.chunks(CHUNK_BYTES) {
            ingest.feed(chunk, CLOCK, &mut |point| {
                black_box(&point);
                points += 1;
            });
        }
    }
    points
}

fn ingest_file(path: &Path) -> io::Result<()> {
    let (mut file, mut chunk) = (File::open(path)?, vec![0; CHUNK_BYTES]);
    let mut ingest = Ingest::new(Arc::default());
    while let count @ 1.. = file.read(&mut chunk)? {
        ingest.feed(&chunk[..count], CLOCK, &mut |point| {
            black_box(&point);
        });
    }
    Ok(())
}

/// Our MB/s and mtail's. They take turns, so that both meet the same moods of the machine, and
/// mtail is not charged the time that it takes over an empty log.
fn race_mtail(mtail: &str, log: &[u8]) -> io::Result<(f64, f64)> {
    let directory = tempfile::tempdir()?;
    let [program, full, empty] =
        ["train.mtail", "full.log", "empty.log"].map(|name| directory.path().join(name));
    fs::write(&program, MTAIL_PROGRAM)?;
    fs::write(&full, log)?;
    fs::write(&empty, "")?;
    let run_mtail = |file: &Path, lines: usize| {
        let mut command = Command::new(mtail);
        command.args("--one_shot --one_shot_format prometheus --logtostderr --port 0".split(' '));
        command.arg("--progs").arg(&program).arg("--logs").arg(file).env("GOMAXPROCS", "1");
        let (output, counted) =
            (command.output()?, format!("lines{{prog=\"train.mtail\"}} {lines}\n"));
        assert!(String::from_utf8_lossy(&output.stdout).contains(&counted), "{output:?}");
        Ok(())
    };
    let lines = log.iter().filter(|byte| **byte == b'\n').count();
    let [mut ours, mut theirs, mut start_up] = [f64::MAX; 3];
    for _ in 0..ROUNDS {
        ours = ours.min(seconds(|| ingest_file(&full))?);
        theirs = theirs.min(seconds(|| run_mtail(&full, lines))?);
        start_up = start_up.min(seconds(|| run_mtail(&empty, 0))?);
    }
    let megabytes = log.len() as f64 / 1e6;
    Ok((megabytes / ours, megabytes / (theirs - start_up)))
}

fn seconds(work: impl FnOnce() -> io::Result<()>) -> io::Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

fn generate(line: fn(u64, f64) -> String) -> Vec<u8> {
    let mut log = Vec::new();
    for step in 0.. {
        if log.len() >= SAMPLE_BYTES {
            break;
        }
        log.extend(line(step, 3.0 / (1.0 + step as f64).ln_1p()).bytes());
    }
    log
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
