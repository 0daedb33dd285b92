//! The standard streams of a program, wherever it runs.

use std::{
    collections::VecDeque,
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    sync::mpsc,
    time::timeout,
};

pub(crate) type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub(crate) type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

const MAX_LINE_BYTES: usize = 1024;
const MAX_QUEUED_LINES: usize = 4096;

/// Dropping `stdin` ends the program's input, and dropping `stdout` hangs up on it.
pub(crate) struct Pipes {
    pub stdin: Writer,
    pub stdout: Reader,
    /// If the program ends badly, a last line says how.
    pub stderr: Reader,
}

impl Pipes {
    /// Keeps `held` for as long as the program's output is being read.
    pub fn holding(self, held: impl Send + Sync + Unpin + 'static) -> Self {
        Self { stdout: Box::new(Holding { reader: self.stdout, _held: held }), ..self }
    }
}

struct Holding<T> {
    reader: Reader,
    _held: T,
}

impl<T: Unpin> AsyncRead for Holding<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

/// A program's stderr, by lines, and at last how it ended if that was badly.
/// Lines that nobody reads in time are dropped, so stderr never blocks the program.
pub struct Stderr(mpsc::Receiver<String>);

impl Stderr {
    pub(crate) fn drain(reader: Reader) -> Self {
        let (lines, receiver) = mpsc::channel(MAX_QUEUED_LINES);
        tokio::spawn(split_into_lines(reader, lines));
        Self(receiver)
    }

    /// The next line, or `None` once the program has ended.
    pub async fn line(&mut self) -> Option<String> {
        self.0.recv().await
    }

    /// A line that has already arrived.
    pub fn ready_line(&mut self) -> Option<String> {
        self.0.try_recv().ok()
    }

    /// The last lines of a program that has just ended.
    pub async fn last_words(&mut self) -> Option<String> {
        let mut last = VecDeque::new();
        let read_to_end = async {
            while let Some(line) = self.line().await {
                last.push_back(line);
                if last.len() > 3 {
                    last.pop_front();
                }
            }
        };
        // A child of the program can keep the stream open.
        let _ = timeout(Duration::from_millis(500), read_to_end).await;
        let words = Vec::from(last).join("; ");
        // Words in another encoding have no control characters but colour codes.
        let is_junk = |char: char| char.is_control() && !"\t\r\x1b".contains(char);
        let is_noise = words.contains(char::REPLACEMENT_CHARACTER) && words.contains(is_junk);
        Some(if is_noise { "it printed binary data".into() } else { words })
            .filter(|it| !it.is_empty())
    }
}

async fn split_into_lines(mut reader: Reader, lines: mpsc::Sender<String>) {
    let send = |line: &mut Vec<u8>| {
        let text = String::from_utf8_lossy(line).trim_end().to_owned();
        line.clear();
        if !text.is_empty() {
            let _ = lines.try_send(text);
        }
    };
    let (mut buffer, mut line) = ([0; 4096], Vec::new());
    while let Ok(count @ 1..) = reader.read(&mut buffer).await {
        for &byte in &buffer[..count] {
            if byte == b'\n' {
                send(&mut line);
            } else if line.len() < MAX_LINE_BYTES {
                line.push(byte);
            }
        }
    }
    send(&mut line);
}
