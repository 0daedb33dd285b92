//! The standard streams of a program, wherever it runs.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    sync::mpsc,
    time::timeout,
};

pub(crate) type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub(crate) type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

const MAX_LINE_BYTES: usize = 1024;
const MAX_QUEUED_LINES: usize = 4096;

pub(crate) struct Pipes {
    pub stdin: Writer,
    pub stdout: Reader,
    pub stderr: Stderr,
}

/// A program's stderr, by lines, and at last how it ended if that was badly.
/// Lines that nobody reads in time are dropped, so stderr never blocks the program.
pub struct Stderr(mpsc::Receiver<String>);

impl Stderr {
    pub(crate) fn channel() -> (StderrSink, Self) {
        let (lines, receiver) = mpsc::channel(MAX_QUEUED_LINES);
        (StderrSink { lines, partial: Vec::new() }, Self(receiver))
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
        (!last.is_empty()).then(|| Vec::from(last).join("; "))
    }
}

pub(crate) struct StderrSink {
    lines: mpsc::Sender<String>,
    partial: Vec<u8>,
}

impl StderrSink {
    pub fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if byte == b'\n' {
                self.end_line();
            } else if self.partial.len() < MAX_LINE_BYTES {
                self.partial.push(byte);
            }
        }
    }

    pub async fn copy_from(&mut self, mut reader: impl AsyncRead + Unpin) {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            self.write(&buffer[..count]);
        }
        self.end_line();
    }

    /// Adds a line of our own.
    pub fn note(&mut self, text: &str) {
        self.end_line();
        self.write(text.as_bytes());
        self.end_line();
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.partial).trim_end().to_owned();
        self.partial.clear();
        if !line.is_empty() {
            let _ = self.lines.try_send(line);
        }
    }
}
