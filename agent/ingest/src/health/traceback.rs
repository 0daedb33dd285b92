//! Follows Python's tracebacks, one for each rank, since their lines interleave.

use serde::{Deserialize, Serialize};

use super::classify::is_exception;
use super::phrases::*;
use super::source_line::Lowered;
use super::{SourceLine, Symptom};
use crate::CodeLocation;
use crate::text::{take_digits, take_while};

/// The first ranks to fail are the ones that matter.
const MAX_OPEN: usize = 8;
const MAX_PATH_BYTES: usize = 300;
const LIBRARY_FOLDERS: [&str; 4] =
    ["site-packages", "dist-packages", "/lib/python", "/lib64/python"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Traceback {
    rank: Option<u32>,
    /// The number of its first line among those searched.
    pub began: u64,
    pub time: Option<f64>,
    /// The innermost frame of the job's own code, or else the innermost.
    pub source: Option<CodeLocation>,
    pub is_harmless: bool,
    /// It tells more of the exception before it.
    pub is_chained: bool,
    /// It goes up to the interpreter's own start, so nothing caught the exception.
    pub is_uncaught: bool,
    /// Frames without a heading are a syntax error's, or a mere dump of the stack.
    has_heading: bool,
    /// Other output has come since its last frame.
    is_interrupted: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tracebacks {
    open: Vec<Traceback>,
}

impl Tracebacks {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Training has moved on. It does so beside another thread that is still printing its traceback.
    pub fn clear(&mut self) {
        self.open.retain_mut(|traceback| {
            traceback.is_interrupted = true;
            traceback.is_harmless && traceback.has_heading
        });
    }

    /// Takes an indented line, and says whether it is part of a traceback.
    pub fn read_frame(&mut self, source_line: &SourceLine, now: u64) -> bool {
        let message = source_line.searched_message();
        let Some((source, _)) = frame(message) else {
            let is_quoting = match self.find(source_line.rank) {
                Some(at) => self.open[at].is_under_way(),
                None => self.open.len() >= MAX_OPEN && source_line.rank.is_some(),
            };
            return is_quoting && !is_exception(message);
        };
        if let Some(traceback) = self.begin(source_line, now) {
            traceback.is_interrupted = false;
            traceback.is_uncaught |= message.ends_with("in _run_module_as_main");
            traceback.is_harmless |= HARMLESS_FRAMES.iter().any(|it| message.ends_with(it));
            if is_own(&source) || !traceback.source.as_ref().is_some_and(is_own) {
                traceback.source = Some(source);
            }
        }
        true
    }

    /// Takes a line that says what the next traceback is, and says whether it does no more.
    pub fn read_introduction(
        &mut self,
        source_line: &SourceLine,
        line: &Lowered,
        now: u64,
    ) -> bool {
        let thread = line.split(THREAD_INTRODUCTION).map(|(_, thread)| thread);
        let is_harmless = line.has_any(HARMLESS_INTRODUCTIONS)
            || thread.is_some_and(|thread| !thread.starts_with('"'));
        let (is_chained, is_uncaught) = (line.has_any(CHAINS), line.has(FATAL_INTRODUCTION));
        if !is_harmless && !is_chained && !is_uncaught {
            return false;
        }
        let follows_harmless = self.close(source_line.rank).is_some_and(|it| it.is_harmless);
        if let Some(traceback) = self.begin(source_line, now) {
            traceback.is_harmless = is_harmless || is_chained && follows_harmless;
            (traceback.is_chained, traceback.is_uncaught) = (is_chained, is_uncaught);
        }
        !line.has(TRACEBACK)
    }

    /// Whether the line names the exception of an open traceback, whatever that is called.
    pub fn is_ended_by(&self, source_line: &SourceLine) -> bool {
        self.find(source_line.rank).is_some_and(|at| self.open[at].is_under_way())
            && names_class(source_line.searched_message())
    }

    /// Takes any line that is no frame. Gives the traceback that it begins or ends.
    pub fn follow(
        &mut self,
        source_line: &SourceLine,
        symptom: Option<Symptom>,
        now: u64,
    ) -> Option<Traceback> {
        match symptom {
            Some(Symptom::Announced) => {
                let at = self.find(source_line.rank);
                if at.is_some_and(|at| self.open[at].is_interrupted) {
                    self.close(source_line.rank);
                }
                let traceback = self.begin(source_line, now)?;
                traceback.has_heading = true;
                Some(traceback.clone())
            }
            Some(_) => {
                let is_over =
                    |it: &Traceback| it.is_harmless && it.is_interrupted && !it.has_heading;
                let ended = self.close(source_line.rank).filter(|it| !is_over(it));
                let ended = ended.filter(|_| names_class(source_line.searched_message()))?;
                // It is kept until the next line, which may chain another to it.
                if ended.is_harmless {
                    self.open.push(Traceback {
                        is_interrupted: true,
                        has_heading: false,
                        ..ended.clone()
                    });
                }
                Some(ended)
            }
            None => {
                if !source_line.message.trim_ascii().is_empty() {
                    self.interrupt(source_line.rank);
                }
                None
            }
        }
    }

    /// The rank has printed something else. Another thread may have, so the traceback may go on.
    pub fn interrupt(&mut self, rank: Option<u32>) {
        let Some(at) = self.find(rank) else { return };
        let traceback = &mut self.open[at];
        traceback.is_interrupted = true;
        if !traceback.has_heading && (traceback.is_harmless || traceback.source.is_none()) {
            self.open.remove(at);
        }
    }

    fn find(&self, rank: Option<u32>) -> Option<usize> {
        self.open.iter().position(|traceback| traceback.rank == rank)
    }

    fn begin(&mut self, source_line: &SourceLine, began: u64) -> Option<&mut Traceback> {
        let (rank, time) = (source_line.rank, source_line.time);
        let at = self.find(rank).unwrap_or(self.open.len());
        if at == self.open.len() && at < MAX_OPEN {
            self.open.push(Traceback { rank, began, time, ..Traceback::default() });
        }
        self.open.get_mut(at)
    }

    fn close(&mut self, rank: Option<u32>) -> Option<Traceback> {
        self.find(rank).map(|at| self.open.remove(at))
    }
}

impl Traceback {
    fn is_under_way(&self) -> bool {
        self.has_heading && !self.is_interrupted
    }
}

/// `File "train.py", line 9, in main`, or `│ train.py:9 in main │`. Also gives what follows it.
pub fn frame(message: &str) -> Option<(CodeLocation, &str)> {
    let (file, rest) = match message.strip_prefix("│ ") {
        Some(boxed) => {
            boxed.split_once(".py:").map(|(stem, rest)| (&boxed[..stem.len() + 3], rest))
        }
        None => message.strip_prefix("File \"")?.split_once("\", line "),
    }?;
    let (line, rest) = take_digits(rest);
    let file = &file[file.ceil_char_boundary(file.len().saturating_sub(MAX_PATH_BYTES))..];
    Some((CodeLocation { line: line.parse().ok()?, file: file.to_owned() }, rest))
}

/// Neither a library's, the interpreter's (`<frozen runpy>`) nor a launcher's (`bin/torchrun`).
pub fn is_own(CodeLocation { file, .. }: &CodeLocation) -> bool {
    file.ends_with(".py") && !LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder))
}

/// `StopIteration`, `Exception: no data` or `socket.timeout: timed out`.
fn names_class(message: &str) -> bool {
    let (name, rest) =
        take_while(message, |byte| byte.is_ascii_alphanumeric() || b"._<>".contains(&byte));
    let is_class = name.starts_with(|c: char| c.is_ascii_uppercase()) || name.contains('.');
    is_class
        && !name.ends_with("Warning")
        && !name.ends_with('.')
        && (matches!(rest.trim_ascii_end(), "" | ":") || rest.starts_with(": "))
}
