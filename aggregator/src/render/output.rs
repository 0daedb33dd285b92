//! Writing to stdout and stderr. Unlike `println!`, nothing here panics on a closed pipe.

use std::{
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use console::style;
use gpuwatch_server::words::{harmless_line, is_harmful};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// A file smaller than this is read before a bar could be.
const LARGE_FILE_BYTES: u64 = 32 << 20;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// One line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&(json(value)? + "\n"))
}

pub fn json(value: &impl Serialize) -> io::Result<String> {
    let mut json = serde_json::to_string(value)?;
    // JSON lets through some characters that a terminal would act on.
    if json.contains(is_harmful) {
        let escape =
            |char| if is_harmful(char) { format!("\\u{:04x}", char as u32) } else { char.into() };
        json = json.chars().map(escape).collect();
    }
    Ok(json)
}

/// A line on stderr that is not the command's result.
pub fn note(text: &str) {
    // If stderr is closed too, there is nobody to tell.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", harmless_line(text)));
}

pub fn complain(text: &str) {
    let label = style("error:").red().bold().for_stderr();
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{label} {}", harmless_line(text)));
}

/// It shows only on a terminal, and clears itself when dropped.
pub fn spinner() -> ProgressBar {
    let spinner = BARS.add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// For a local file, which is worth a bar only if it is large.
pub fn byte_bar(size: Option<u64>) -> ProgressBar {
    size.filter(|size| *size >= LARGE_FILE_BYTES).map_or_else(ProgressBar::hidden, transfer_bar)
}

pub fn transfer_bar(size: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}");
    let bar = ProgressBar::new(size).with_style(style.unwrap_or(ProgressStyle::default_bar()));
    BARS.add(bar.with_finish(ProgressFinish::AndClear))
}

/// Keeps spinners and bars off the terminal until it is dropped.
pub struct ProgressHidden(());

pub fn hide_progress() -> ProgressHidden {
    let _ = BARS.clear();
    BARS.set_draw_target(ProgressDrawTarget::hidden());
    ProgressHidden(())
}

impl Drop for ProgressHidden {
    fn drop(&mut self) {
        BARS.set_draw_target(ProgressDrawTarget::stderr());
    }
}
