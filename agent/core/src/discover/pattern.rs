//! The paths and globs that the user gives with `--log`.

use std::{cmp::Reverse, time::Duration};

use glob::{MatchOptions, Pattern, PatternError};

use super::findings::{EAGER, LAZY};
use crate::{
    machine::{FileInfo, Listing},
    sort,
    tail::is_rotation,
};

const MAX_MATCHES: usize = 64;
/// How many directories `**` stands for.
const RECURSION_DEPTH: usize = 5;
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Finds a mistake in a glob before it is sent to a host.
pub fn check_pattern(text: &str) -> Result<(), PatternError> {
    Pattern::new(text).map(drop)
}

pub(crate) struct LogPattern {
    pub text: String,
    /// The files that have matched, the most recently written first.
    pub matches: Vec<String>,
    /// The pattern as a plain path. A file may really be called `run[1].log`.
    literal: Listing,
    glob: Option<(Listing, Pattern)>,
    next_look: Duration,
}

impl LogPattern {
    /// `~` and relative paths start from `home`.
    pub fn new(text: &str, home: &str) -> Self {
        let (base, rest) = match text.strip_prefix('/') {
            Some(rest) => ("", rest),
            None => (home, text.strip_prefix("~/").unwrap_or(text)),
        };
        let glob = rest.find(WILDCARDS).and_then(|wildcard| {
            let (fixed, open) = rest.split_at(rest[..wildcard].rfind('/').map_or(0, |at| at + 1));
            let depth = open.split('/').map(|part| if part == "**" { RECURSION_DEPTH } else { 1 });
            let names = open.rsplit('/').take(1).map(|name| name.replace("**", "*")).collect();
            let listing = Listing { root: format!("{base}/{fixed}"), depth: depth.sum(), names };
            Some((listing, Pattern::new(open).ok()?))
        });
        let literal = Listing::file(format!("{base}/{rest}"));
        Self { text: text.into(), matches: Vec::new(), literal, glob, next_look: Duration::ZERO }
    }

    /// What to list, if it is time to look again.
    pub fn listings(&self, now: Duration) -> Option<Vec<Listing>> {
        let glob = self.glob.iter().map(|(listing, _)| listing);
        (now >= self.next_look).then(|| [&self.literal].into_iter().chain(glob).cloned().collect())
    }

    /// Takes what the listings found. A match is kept while rotation has it missing.
    pub fn add(&mut self, mut files: Vec<FileInfo>, now: Duration) {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        files.retain(|file| {
            let mut globs = self.glob.iter();
            file.relative.is_empty()
                || globs.any(|(_, glob)| glob.matches_with(&file.relative, options))
        });
        sort::by_key(&mut files, |file| Reverse(file.stamp.modified));
        let mut paths: Vec<String> =
            files.into_iter().take(MAX_MATCHES).map(|it| it.path).collect();
        let vanished: Vec<String> =
            self.matches.drain(..).filter(|it| !paths.contains(it)).collect();
        paths.extend(vanished);
        let is_old_part = |path: &String| paths.iter().any(|log| is_rotation(log, path));
        self.matches =
            paths.iter().filter(|it| !is_old_part(it)).take(MAX_MATCHES).cloned().collect();
        let is_settled = self.glob.is_none() && !self.matches.is_empty();
        self.next_look = now + if is_settled { LAZY } else { EAGER };
    }
}
