//! A long-lived POSIX shell that runs one step at a time.
//!
//! dash and BusyBox read ahead on stdin and would swallow whatever follows a
//! script. So each step is one `{ …; }` that ends by printing a marker, and
//! nothing more is sent until that marker is back.

use std::{io::Cursor, time::Duration};

use memchr::memmem;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use crate::{
    ShellError,
    pipes::{Pipes, Reader, Stderr, Writer},
};

/// Login scripts can be slow.
const LOGIN_DEADLINE: Duration = Duration::from_secs(30);
const STEP_DEADLINE: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: usize = 32 << 20;
const INPUT_PIECE_BYTES: usize = 32 << 10;

/// `text` as one word that a POSIX shell takes literally.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\0', "").replace('\'', r"'\''"))
}

/// A word that no output will hold by chance.
pub fn marker() -> String {
    format!("gw{:024x}", fastrand::u128(..1 << 96))
}

/// `sh`, on a host or on this machine. After an error, or a call that was cancelled, drop it.
pub struct Shell {
    pipes: Pipes,
    /// Output that has been read but not yet returned.
    unread: Vec<u8>,
}

/// A program that has taken a shell's place.
pub struct Attached {
    stdin: Writer,
    stdout: Reader,
    stderr: Stderr,
}

impl Attached {
    /// Its stdin and stdout as one stream, and its stderr. Dropping the stream closes its stdin.
    pub fn into_parts(self) -> (impl AsyncRead + AsyncWrite + Send + Unpin, Stderr) {
        (tokio::io::join(self.stdout, self.stdin), self.stderr)
    }
}

impl Shell {
    /// Skips whatever the login scripts print.
    pub(crate) async fn greet(pipes: Pipes) -> Result<Self, ShellError> {
        let mut shell = Self { pipes, unread: Vec::new() };
        let marker = marker();
        let greeting = async {
            shell.send(format!("{{ echo {marker}; }}\n").as_bytes()).await?;
            shell.read_until(&marker).await
        };
        match within(LOGIN_DEADLINE, greeting).await {
            Ok(chatter) => drop(chatter),
            Err(ShellError::Closed(said)) => {
                let printed = String::from_utf8_lossy(&shell.unread);
                let printed = printed.lines().last().map(|line| line.chars().take(200).collect());
                let said = printed.or(said).unwrap_or_else(|| "it ended at once".into());
                return Err(ShellError::Start(said));
            }
            Err(error) => return Err(error),
        }
        while shell.stderr().ready_line().is_some() {}
        Ok(shell)
    }

    /// Runs a script and returns its stdout. Functions and variables outlast it.
    pub async fn run(&mut self, script: &str) -> Result<Vec<u8>, ShellError> {
        let end = marker();
        within(STEP_DEADLINE, async {
            self.send(format!("{{\n{script}\necho {end}\n}}\n").as_bytes()).await?;
            self.read_until(&end).await
        })
        .await
    }

    /// Runs a script with `input` as its stdin, and calls `sent` with the count of bytes so far.
    pub async fn run_with_input(
        &mut self,
        script: &str,
        input: &[u8],
        mut sent: impl FnMut(usize),
    ) -> Result<Vec<u8>, ShellError> {
        let (ready, end, size) = (marker(), marker(), input.len());
        // Input that the script leaves unread must never reach the shell as commands.
        let step = format!(
            "{{\necho {ready}\n{{ head -c {size} || kill $$; }} | {{\n{script}\ncat >/dev/null\n}}\n\
             echo {end}\n}}\n"
        );
        within(STEP_DEADLINE, async {
            self.send(step.as_bytes()).await?;
            self.read_until(&ready).await
        })
        .await?;
        let mut total = 0;
        for piece in input.chunks(INPUT_PIECE_BYTES) {
            within(STEP_DEADLINE, self.send(piece)).await?;
            total += piece.len();
            sent(total);
        }
        // On a slow link, most of the input is still in buffers.
        let in_flight = Duration::from_secs((size / INPUT_PIECE_BYTES) as u64);
        within(STEP_DEADLINE + in_flight, self.read_until(&end)).await
    }

    /// Replaces the shell with a program.
    pub async fn exec(mut self, program: &str) -> Result<Attached, ShellError> {
        let start = marker();
        let step = format!("{{ cd /; echo {start}; exec {}; }}\n", quote(program));
        within(STEP_DEADLINE, async {
            self.send(step.as_bytes()).await?;
            self.read_until(&start).await
        })
        .await?;
        let Pipes { stdin, stdout, stderr } = self.pipes;
        Ok(Attached { stdin, stdout: Box::new(Cursor::new(self.unread).chain(stdout)), stderr })
    }

    pub fn stderr(&mut self) -> &mut Stderr {
        &mut self.pipes.stderr
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), ShellError> {
        let stdin = &mut self.pipes.stdin;
        if stdin.write_all(bytes).await.is_err() || stdin.flush().await.is_err() {
            return Err(self.closed().await);
        }
        Ok(())
    }

    /// Returns the output before the marker, and consumes the marker's line.
    async fn read_until(&mut self, marker: &str) -> Result<Vec<u8>, ShellError> {
        let line = format!("{marker}\n");
        let mut searched = 0;
        loop {
            if let Some(at) = memmem::find(&self.unread[searched..], line.as_bytes()) {
                let rest = self.unread.split_off(searched + at + line.len());
                self.unread.truncate(searched + at);
                return Ok(std::mem::replace(&mut self.unread, rest));
            }
            if self.unread.len() > MAX_OUTPUT_BYTES {
                return Err(ShellError::TooMuchOutput(MAX_OUTPUT_BYTES));
            }
            searched = self.unread.len().saturating_sub(line.len());
            self.unread.reserve(16 << 10);
            if !matches!(self.pipes.stdout.read_buf(&mut self.unread).await, Ok(1..)) {
                return Err(self.closed().await);
            }
        }
    }

    async fn closed(&mut self) -> ShellError {
        ShellError::Closed(self.stderr().last_words().await)
    }
}

async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, ShellError>>,
) -> Result<T, ShellError> {
    timeout(deadline, work).await.unwrap_or(Err(ShellError::TimedOut(deadline)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local;

    async fn shell() -> Shell {
        Shell::greet(local::start_sh().unwrap()).await.unwrap()
    }

    #[tokio::test]
    async fn quoted_text_stays_text() {
        let mut shell = shell().await;
        for text in ["", "a b", "it's", "$(exit 1) `exit 1` $HOME", "a\nb\n", "\\", "'\"'", "*"] {
            let printed = shell.run(&format!("printf %s {}", quote(text))).await.unwrap();
            assert_eq!(printed, text.as_bytes());
        }
    }

    #[tokio::test]
    async fn input_that_a_script_leaves_unread_is_not_run() {
        let mut shell = shell().await;
        let input = "leaked=yes\n".repeat(50_000);
        let printed = shell.run_with_input("echo early", input.as_bytes(), |_| {}).await.unwrap();
        assert_eq!(printed, b"early\n");
        assert_eq!(shell.run("echo ${leaked:-no}").await.unwrap(), b"no\n");
    }

    #[tokio::test]
    async fn a_shell_that_dies_gives_its_last_words() {
        let error = shell().await.run("echo out of luck >&2; exit 3").await.unwrap_err();
        assert_eq!(error.to_string(), "the connection closed (out of luck; exit status: 3)");
    }

    #[tokio::test]
    async fn endless_output_is_cut_off() {
        let error = shell().await.run("yes").await.unwrap_err();
        assert!(matches!(error, ShellError::TooMuchOutput(_)), "{error}");
    }
}
