//! Writing to stdout and stderr. Unlike `println!`, nothing here panics on a closed pipe.

use std::{
    io::{self, Write},
    time::Duration,
};

use console::style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::harmless::{is_harmful, line};

/// A file smaller than this is read before a bar could be.
const LARGE_FILE_BYTES: u64 = 32 << 20;

pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// One line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut json = serde_json::to_string(value)?;
    // JSON lets through some characters that a terminal would act on.
    if json.contains(is_harmful) {
        let escape =
            |char| if is_harmful(char) { format!("\\u{:04x}", char as u32) } else { char.into() };
        json = json.chars().map(escape).collect();
    }
    print(&(json + "\n"))
}

/// A line on stderr that is not the command's result.
pub fn note(text: &str) {
    // If stderr is closed too, there is nobody to tell.
    let _ = writeln!(io::stderr(), "{}", line(text));
}

pub fn complain(text: &str) {
    let _ = writeln!(io::stderr(), "{} {}", style("error:").red().bold().for_stderr(), line(text));
}

/// It shows only on a terminal, and clears itself when dropped.
pub fn spinner() -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

pub fn byte_bar(size: Option<u64>) -> ProgressBar {
    match (size, ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")) {
        (Some(size @ LARGE_FILE_BYTES..), Ok(style)) => {
            ProgressBar::new(size).with_style(style).with_finish(ProgressFinish::AndClear)
        }
        _ => ProgressBar::hidden(),
    }
}
