//! The terminal: taking it, reading its keys, and giving it back however the program ends.

use std::{
    env,
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::ManuallyDrop,
    panic, process,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use ratatui::{
    Frame, Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor::Show,
        event::{self, Event},
        execute,
        style::ResetColor,
        terminal::{EnterAlternateScreen, LeaveAlternateScreen},
    },
};
use rustix::{
    process::{Signal, kill_current_process_group},
    termios::{self, OptionalActions, Termios},
};
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};

/// A read cannot be given up, so each is this short.
const POLL: Duration = Duration::from_millis(100);
/// What Rust exits with after a panic.
const PANICKED: i32 = 101;
const LOST: &str = "the terminal cannot be used";

/// Whether the alternate screen is showing.
static IS_ENTERED: AtomicBool = AtomicBool::new(false);

pub fn require_terminal() -> Result<()> {
    let problem = if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        "needs a terminal for its input and output. Over SSH, use `ssh -t`"
    } else if env::var_os("TERM").is_some_and(|name| name == "dumb") {
        "needs a terminal that can move its cursor, and TERM is \"dumb\""
    } else {
        return Ok(());
    };
    bail!("`top` {problem}. For plain text, use `aggregator status` or `aggregator watch`")
}

pub struct Screen {
    /// Its own `drop` panics if the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    /// The modes to put back. Until the terminal is first ours, they are another program's.
    modes: Option<Termios>,
    reading: Option<JoinHandle<io::Result<Option<Event>>>>,
}

impl Screen {
    pub fn new() -> Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
        let terminal = ManuallyDrop::new(Terminal::new(backend).context(LOST)?);
        let mut screen = Self { terminal, modes: None, reading: None };
        // A login may be about to ask for a password, and an exit must put the echo back.
        if !is_in_background() && !crate::terminal::is_asking() {
            screen.remember_modes()?;
        }
        Ok(screen)
    }

    /// Takes the terminal, once this job is in the foreground. The next frame is drawn whole.
    pub async fn enter(&mut self) -> Result<()> {
        while is_in_background() {
            sleep(POLL).await;
        }
        let mut raw = self.remember_modes()?;
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw).context(LOST)?;
        if !IS_ENTERED.swap(true, SeqCst) {
            execute!(io::stdout(), EnterAlternateScreen).context(LOST)?;
        }
        let size = self.terminal.size().context(LOST)?;
        self.terminal.resize(size.into()).context(LOST)
    }

    /// Gives the terminal back for a while, and reads no more of its keys.
    pub async fn leave(&mut self) {
        if let Some(reading) = self.reading.take() {
            let _ = timeout(POLL * 10, reading).await;
        }
        restore(self.modes.as_ref());
    }

    /// Does what Ctrl-Z does outside raw mode. It returns at `fg` or `bg`.
    pub async fn suspend(&mut self) -> Result<()> {
        self.leave().await;
        Ok(kill_current_process_group(Signal::TSTP)?)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        self.terminal.draw(draw).map(drop).context(LOST)
    }

    /// The next key or resize. None is lost if this is cancelled.
    pub async fn event(&mut self) -> Result<Event> {
        loop {
            let read = || event::poll(POLL)?.then(event::read).transpose();
            let event = self.reading.get_or_insert_with(|| spawn_blocking(read)).await;
            self.reading = None;
            if let Some(event) = event?.context(LOST)? {
                return Ok(event);
            }
        }
    }

    fn remember_modes(&mut self) -> Result<Termios> {
        if let Some(modes) = &self.modes {
            return Ok(modes.clone());
        }
        let modes = termios::tcgetattr(io::stdin()).context(LOST)?;
        let (before, report) = (modes.clone(), panic::take_hook());
        // The message would vanish with the alternate screen, and a task's panic would go unseen.
        panic::set_hook(Box::new(move |panic| {
            restore(Some(&before));
            report(panic);
            process::exit(PANICKED);
        }));
        Ok(self.modes.insert(modes).clone())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore(self.modes.as_ref());
    }
}

/// If any of this fails, the terminal is gone.
fn restore(modes: Option<&Termios>) {
    if IS_ENTERED.swap(false, SeqCst) {
        let _ = execute!(io::stdout(), ResetColor, LeaveAlternateScreen, Show);
    }
    if let Some(modes) = modes.filter(|_| !is_in_background()) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes);
    }
}

/// Such a job is stopped if it sets the terminal's modes.
fn is_in_background() -> bool {
    termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    const IS_CHILD: &str = "GPUWATCH_TEST_PANIC";

    /// It runs itself again on a terminal, and that copy panics.
    #[tokio::test]
    async fn a_panic_on_any_thread_is_reported_on_a_restored_terminal() {
        if env::var_os(IS_CHILD).is_some() {
            let mut screen = Screen::new().unwrap();
            screen.enter().await.unwrap();
            let _ = std::thread::spawn(|| panic!("a bug")).join();
            return;
        }
        let line = format!("stty -g; \"${IS_CHILD}\" --nocapture a_panic_on_any; echo $?; stty -g");
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).env("SHELL", "/bin/sh");
        script.env(IS_CHILD, env::current_exe().unwrap());
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let _keyboard = child.stdin.take();
        let shown = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();

        let lines: Vec<&str> = shown.lines().collect();
        assert_eq!(lines[lines.len() - 2..], ["101", lines[0]], "{shown:?}");
        let places = ["\x1b[?1049h", "\x1b[?1049l", "a bug"].map(|text| shown.find(text));
        assert!(places[0].is_some() && places.is_sorted(), "{shown:?}");
    }
}
