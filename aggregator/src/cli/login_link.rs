//! The link to the dashboard that `serve` prints. What it holds depends on who may come to read it.

use std::{
    env,
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::Result;
use gpuwatch_server::{
    access::{Sessions, hash},
    clock::steady,
    names::own_name,
};
use rustix::fs::{FileType, Mode, fstat};

use super::listen::Port;

const TICKET_MINUTES: u64 = 10;

pub fn line(port: &Port, sessions: &Sessions, token: &str) -> Result<String> {
    let url = match port.address.ip() {
        ip if ip.is_unspecified() => {
            let named = format!("{}:{}", own_name(), port.address.port());
            port.url().replace(&port.address.to_string(), &named)
        }
        _ => port.url(),
    };
    Ok(if io::stdout().is_terminal() {
        let token = String::from_iter(form_urlencoded::byte_serialize(token.as_bytes()));
        format!("Dashboard: {url}/?token={token}")
    } else if is_read_by_others() {
        format!("Dashboard: {url}/ (log in with the token)")
    } else {
        // A pipe may end in a log.
        let ticket =
            sessions.issue_ticket(hash(token), steady() + Duration::from_mins(TICKET_MINUTES))?;
        format!("Dashboard: {url}/?token={ticket} (logs in once, within {TICKET_MINUTES} minutes)")
    })
}

/// Whether stdout is systemd's journal, or a file that is not private.
fn is_read_by_others() -> bool {
    let Ok(out) = fstat(io::stdout()) else { return true };
    let is_journal =
        env::var("JOURNAL_STREAM").is_ok_and(|it| it == format!("{}:{}", out.st_dev, out.st_ino));
    let is_file = FileType::from_raw_mode(out.st_mode) == FileType::RegularFile;
    is_journal || is_file && Mode::from_raw_mode(out.st_mode).intersects(Mode::RGRP | Mode::ROTH)
}
