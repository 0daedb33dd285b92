//! Asks a question on the terminal, whatever stdin and stdout are.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind, IsTerminal, Read, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gpuwatch_deploy::{PendingAnswer, Prompter, Question};
use gpuwatch_server::words::harmless_line;
use rustix::{
    fs::OFlags,
    process::{self, Signal},
    termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios},
};
use tokio::{
    sync::{Mutex, MutexGuard, watch},
    time::sleep,
};

use crate::render;

const CTRL_C: u8 = 3;
const MAX_ANSWER_BYTES: usize = 4096;
/// A blocking read could not be given up, and not every system can wait on a terminal.
const POLL: Duration = Duration::from_millis(20);

static MAY_ASK: AtomicBool = AtomicBool::new(true);
static TURN: Mutex<()> = Mutex::const_new(());
/// How many questions are being asked, or wait to be.
static QUESTIONS: LazyLock<watch::Sender<usize>> = LazyLock::new(watch::Sender::default);

/// Counts among `QUESTIONS` for as long as it lives.
struct OpenQuestion;

impl OpenQuestion {
    fn new() -> Self {
        QUESTIONS.send_modify(|count| *count += 1);
        Self
    }
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        QUESTIONS.send_modify(|count| *count -= 1);
    }
}

/// Waits until nothing is left to ask, and then holds questions back for as long as this is kept.
pub async fn occupy() -> MutexGuard<'static, ()> {
    let _ = QUESTIONS.subscribe().wait_for(|count| *count == 0).await;
    TURN.lock().await
}

/// Completes when whoever occupies the terminal should make way for a question.
pub async fn wanted() {
    let _ = QUESTIONS.subscribe().wait_for(|count| *count > 0).await;
}

/// From now on, it is as if there were no terminal.
pub struct Terminal;

impl Prompter for Terminal {
    fn attends(&self, _: &str) -> bool {
        is_present()
    }

    fn ask(&self, question: Question) -> PendingAnswer<'_> {
        Box::pin(async move { ask(&question.text, question.is_secret).await })
    }

    fn is_asking_elsewhere(&self) -> bool {
        is_asking()
    }

    fn agent_socket(&self, _: &str) -> Option<PathBuf> {
        None
    }
}

pub fn never_ask() {
    MAY_ASK.store(false, Relaxed);
}

/// Whether a person is there. A job in the background would be stopped for asking.
pub fn is_present() -> bool {
    MAY_ASK.load(Relaxed) && io::stderr().is_terminal() && open().is_ok_and(is_foreground)
}

pub fn is_foreground(terminal: impl AsFd) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|group| group == process::getpgrp())
}

pub fn is_asking() -> bool {
    TURN.try_lock().is_err()
}

pub async fn ask(question: &str, is_secret: bool) -> Option<String> {
    let _pending = OpenQuestion::new();
    let _turn = TURN.lock().await;
    if !is_present() {
        return None;
    }
    let _hidden = render::hide_progress();
    let mut prompt = Prompt::show(question, is_secret).ok()?;
    let mut line = vec![0; MAX_ANSWER_BYTES];
    let size = loop {
        match prompt.terminal.read(&mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(POLL).await,
            read => break read.ok()?,
        }
    };
    let (&end, answer) = line[..size].split_last()?;
    prompt.is_line_ended = end == b'\n';
    drop(prompt);
    if end == CTRL_C {
        process::kill_process(process::getpid(), Signal::INT).ok()?;
    }
    (end == b'\n').then(|| String::from_utf8_lossy(answer).into())
}

/// Puts the terminal back as it was when dropped.
struct Prompt {
    terminal: File,
    before: Termios,
    is_line_ended: bool,
}

impl Prompt {
    fn show(question: &str, is_secret: bool) -> io::Result<Self> {
        let terminal = open()?;
        let before = termios::tcgetattr(&terminal)?;
        let mut modes = before.clone();
        modes.local_modes.set(LocalModes::ECHO, !is_secret);
        modes.local_modes.insert(LocalModes::ECHONL | LocalModes::ICANON);
        // Ctrl-C only ends the line, so that the echo is back on before it takes effect.
        modes.local_modes.remove(LocalModes::ISIG);
        modes.special_codes[SpecialCodeIndex::VEOL] = CTRL_C;
        termios::tcsetattr(&terminal, OptionalActions::Flush, &modes)?;

        let mut prompt = Self { terminal, before, is_line_ended: false };
        let lines: Vec<_> = question.lines().map(harmless_line).collect();
        write!(prompt.terminal, "{} ", lines.join("\n").trim_end())?;
        Ok(prompt)
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        // Half a password must not be left for the shell, but what is typed after an answer is kept.
        let when = if self.is_line_ended { OptionalActions::Now } else { OptionalActions::Flush };
        // If these fail, the terminal is gone.
        let _ = termios::tcsetattr(&self.terminal, when, &self.before);
        if !self.is_line_ended {
            let _ = writeln!(self.terminal);
        }
    }
}

fn open() -> io::Result<File> {
    let flags = OFlags::NONBLOCK.bits().cast_signed();
    OpenOptions::new().read(true).write(true).custom_flags(flags).open("/dev/tty")
}
