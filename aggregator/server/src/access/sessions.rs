//! Browsers' logins. A browser is never given a token to keep: a token earns it a ticket, which it
//! trades once for a session. A session has its token's rights, for as long as both last.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::tokens::{hash, id_of, new_secret};
use crate::state_file::{Followed, StateFile};

const SESSION_SECONDS: f64 = 30.0 * 86_400.0;
/// Of sessions, and of tickets. Past it the token's oldest ends, so no user can crowd out another.
const MAX_OF_ONE_TOKEN: usize = 32;

/// Only hashes are kept.
#[derive(Clone, Deserialize, Serialize)]
pub struct Session {
    sha256: String,
    pub token_sha256: String,
    pub create_time: f64,
    pub expire_time: f64,
}

#[derive(Default, Deserialize, Serialize)]
pub struct SessionFile {
    /// Oldest first.
    pub sessions: Vec<Session>,
}

impl StateFile for SessionFile {
    const FORMAT: u32 = 1;
}

/// Every session that a server takes. It follows the file.
pub struct Sessions {
    file: Followed<SessionFile>,
    unsaved: Mutex<Unsaved>,
    tickets: Mutex<Vec<Ticket>>,
    endings: watch::Sender<()>,
}

/// What a full disk has kept out of the file. Logging in and out must work all the same.
#[derive(Default)]
struct Unsaved {
    started: Vec<Session>,
    /// By their hashes.
    ended: Vec<String>,
}

struct Ticket {
    sha256: String,
    token_sha256: String,
    expiry: Duration,
}

impl Session {
    pub fn id(&self) -> &str {
        id_of(&self.sha256)
    }

    pub fn token_id(&self) -> &str {
        id_of(&self.token_sha256)
    }
}

impl Sessions {
    pub fn new(file: PathBuf) -> Self {
        let (unsaved, tickets, endings) = Default::default();
        Self { file: Followed::new(file), unsaved, tickets, endings }
    }

    /// Returns what a browser can offer in place of this token, once and until `expiry`.
    pub fn issue_ticket(&self, token_sha256: String, expiry: Duration) -> Result<String> {
        let (secret, mut tickets) = (new_secret()?, self.tickets.lock());
        make_room(&mut tickets, |ticket| ticket.token_sha256 == token_sha256);
        tickets.push(Ticket { sha256: hash(&secret), token_sha256, expiry });
        Ok(secret)
    }

    /// Uses up a ticket, and gives the hash of its token.
    pub fn redeem(&self, ticket: &str, now: Duration) -> Option<String> {
        let (sha256, mut tickets) = (hash(ticket), self.tickets.lock());
        tickets.retain(|ticket| now < ticket.expiry);
        let at = tickets.iter().position(|ticket| ticket.sha256 == sha256)?;
        Some(tickets.remove(at).token_sha256)
    }

    /// Returns its secret.
    pub fn start(&self, token_sha256: String, now: f64) -> Result<String> {
        let secret = new_secret()?;
        self.change(now, |unsaved| {
            make_room(&mut unsaved.started, |session| session.token_sha256 == token_sha256);
            let (sha256, expire_time) = (hash(&secret), now + SESSION_SECONDS);
            unsaved.started.push(Session { sha256, token_sha256, create_time: now, expire_time });
        });
        Ok(secret)
    }

    pub fn end(&self, secret: &str, now: f64) {
        if let Some(Session { sha256, .. }) = self.find(secret, now) {
            self.change(now, |unsaved| {
                if unsaved.started.extract_if(.., |it| it.sha256 == sha256).count() == 0 {
                    unsaved.ended.push(sha256);
                }
            });
            self.endings.send_replace(());
        }
    }

    /// Whether its token still holds is not looked at.
    pub fn find(&self, secret: &str, now: f64) -> Option<Session> {
        let (sha256, unsaved) = (hash(secret), self.unsaved.lock());
        let find = |all: &[Session]| all.iter().find(|session| session.sha256 == sha256).cloned();
        let session =
            find(&unsaved.started).or_else(|| self.file.look(|file| find(&file.sessions)));
        session.filter(|session| now < session.expire_time && !unsaved.ended.contains(&sha256))
    }

    /// It changes whenever somebody logs out.
    pub fn endings(&self) -> watch::Receiver<()> {
        self.endings.subscribe()
    }

    fn change(&self, now: f64, change: impl FnOnce(&mut Unsaved)) {
        let mut unsaved = self.unsaved.lock();
        change(&mut unsaved);
        let saved = SessionFile::edit(&self.file.path, |SessionFile { sessions }| {
            sessions.retain(|it| now < it.expire_time && !unsaved.ended.contains(&it.sha256));
            for new in &unsaved.started {
                make_room(sessions, |session| session.token_sha256 == new.token_sha256);
                sessions.push(new.clone());
            }
            Ok(())
        });
        match saved {
            Ok(()) => *unsaved = Unsaved::default(),
            Err(error) => {
                tracing::error!("logins and logouts last only until a restart: {error:#}")
            }
        }
    }
}

/// Takes out the oldest of one token's, if it has as many as it may.
fn make_room<T>(all: &mut Vec<T>, is_its: impl Fn(&T) -> bool) {
    if all.iter().filter(|it| is_its(it)).count() >= MAX_OF_ONE_TOKEN {
        all.iter().position(is_its).map(|oldest| all.remove(oldest));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sessions_in(directory: &tempfile::TempDir) -> Sessions {
        Sessions::new(directory.path().join("sessions.json"))
    }

    #[test]
    fn a_ticket_works_once_and_not_late_and_is_no_session() {
        let sessions = sessions_in(&tempfile::tempdir().unwrap());
        let (expiry, early) = (Duration::from_secs(9), Duration::ZERO);
        let [used, late] = [(); 2].map(|()| sessions.issue_ticket("own".into(), expiry).unwrap());
        assert!(sessions.find(&used, 0.0).is_none());
        let redeemed = ["", &used, &used].map(|it| sessions.redeem(it, early).unwrap_or_default());
        assert_eq!(
            (redeemed, sessions.redeem(&late, expiry)),
            (["", "own", ""].map(Into::into), None)
        );
    }

    #[test]
    fn a_session_outlasts_the_server_but_not_30_days_or_its_logout() {
        let directory = tempfile::tempdir().unwrap();
        let [kept, ended] =
            [(); 2].map(|()| sessions_in(&directory).start("a".into(), 0.0).unwrap());
        sessions_in(&directory).end(&ended, 1.0);
        let holds =
            |secret, days: f64| sessions_in(&directory).find(secret, days * 86_400.0).is_some();
        assert_eq!(
            [holds(&kept, 29.9), holds(&kept, 30.0), holds(&ended, 1.0)],
            [true, false, false]
        );
    }

    #[test]
    fn many_logins_end_only_the_oldest_of_the_same_token() {
        let directory = tempfile::tempdir().unwrap();
        let sessions = sessions_in(&directory);
        let other = sessions.start("b".into(), 0.0).unwrap();
        let own = Vec::from_iter((0..33).map(|_| sessions.start("a".into(), 0.0).unwrap()));
        assert_eq!(
            [&other, &own[0], &own[1]].map(|it| sessions.find(it, 0.0).is_some()),
            [true, false, true]
        );
    }

    #[test]
    fn logging_in_and_out_work_while_the_file_cannot_be_written() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("sessions.json"), "{").unwrap();
        let sessions = sessions_in(&directory);
        let secret = sessions.start("a".into(), 0.0).unwrap();
        assert!(sessions.find(&secret, 0.0).is_some());
        sessions.end(&secret, 0.0);
        assert!(sessions.find(&secret, 0.0).is_none());
    }
}
