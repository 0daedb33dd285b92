//! Reads a host with shell recipes, where the agent cannot run. The shell only
//! gathers bytes; the agent's own logic reads them, so the reports are the same.
//!
//! A poll is one round trip. Only news, such as a new process or a rotated log, takes more.

mod background;
mod disks;
mod gpus;
mod machine;
mod poller;
mod read_budget;
mod remote;
mod script;
mod sections;
mod show;
mod slurm;

use std::time::Duration;

use gpuwatch_core::{host::PRIMING, text::TextRequests};
use gpuwatch_deploy::Shell;
use gpuwatch_proto::{Start, directive};
use tokio::time::sleep;

use self::poller::Poller;
pub use self::show::show;
use crate::{
    clock::steady,
    link::{Inbox, SessionError, Sink},
};

/// The longest that a request is put off to share a poll's round trip. Its asker waits twice that.
const MAX_DEFERRAL: Duration = Duration::from_secs(10);

/// Polls for `duration`, or until the shell fails.
pub async fn run(
    shell: Shell,
    start: Start,
    duration: Option<Duration>,
    sink: &mut Sink,
    inbox: &mut Inbox,
) -> Result<(), SessionError> {
    let mut poller = Poller::start(shell, start, sink).await?;
    let end = duration.map(|duration| steady() + duration);
    let (mut texts, mut deferred) = (TextRequests::default(), Vec::new());
    let mut next_poll = steady() + PRIMING;
    let mut has_polled = false;
    loop {
        if steady() >= next_poll {
            if has_polled && end.is_some_and(|end| steady() >= end) {
                return Ok(());
            }
            deferred.drain(..).for_each(|request| texts.push(request, steady()));
            poller.poll(texts.reads()).await?;
            has_polled = true;
            next_poll = (next_poll + poller.interval).max(steady() + PRIMING);
            next_poll = poller.remote.background.gpus.watch.next_reading(next_poll, steady());
        } else if has_polled {
            poller.read_backlog().await?;
        }
        let is_behind = poller.is_behind();
        poller.report_if_caught_up().await?;
        for text in texts.answer(&mut poller.remote, steady()).await? {
            inbox.answer(text);
        }
        poller.remote.forget_replies();
        let wake = if is_behind {
            Duration::ZERO
        } else {
            texts.next_deadline().unwrap_or(next_poll).min(next_poll)
        };
        tokio::select! {
            biased;
            directive = inbox.next() => match directive {
                directive::Kind::ReadText(request)
                    if inbox.can_wait(&request) && next_poll <= steady() + MAX_DEFERRAL =>
                {
                    deferred.push(request);
                }
                directive::Kind::ReadText(request) => texts.push(request, steady()),
                directive::Kind::ReadNow(now) => (poller.answers, next_poll) = (now.id, steady()),
                directive::Kind::LentGpus(lent) => poller.lent = lent.gpus,
                _ => {}
            },
            () = sleep(wake.saturating_sub(steady())) => {}
        }
    }
}
