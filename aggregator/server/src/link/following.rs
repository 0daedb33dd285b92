//! The logs whose curves clients are waiting on. Their agents read those as they are written.

use std::collections::BTreeMap;

use gpuwatch_proto::Followed;
use tokio::sync::watch;

/// A host, and a path on it.
type Log = (String, String);

/// How many clients follow each.
#[derive(Clone, Default)]
pub struct FollowerCounts(watch::Sender<BTreeMap<Log, usize>>);

/// One client's, until this is dropped.
pub struct FollowGuard {
    following: FollowerCounts,
    logs: Vec<Log>,
}

/// One host's part of it.
pub(super) struct FollowedLogs {
    host: String,
    all: watch::Receiver<BTreeMap<Log, usize>>,
    told: Vec<String>,
}

impl FollowerCounts {
    pub fn add(&self, logs: Vec<Log>) -> FollowGuard {
        self.0.send_modify(|all| {
            logs.iter().for_each(|log| *all.entry(log.clone()).or_default() += 1)
        });
        FollowGuard { following: self.clone(), logs }
    }

    pub(super) fn on(&self, host: &str) -> FollowedLogs {
        FollowedLogs { host: host.into(), all: self.0.subscribe(), told: Vec::new() }
    }
}

impl Drop for FollowGuard {
    fn drop(&mut self) {
        self.following.0.send_modify(|all| {
            for log in &self.logs {
                all.entry(log.clone()).and_modify(|clients| *clients -= 1);
            }
            all.retain(|_, clients| *clients > 0);
        });
    }
}

impl FollowedLogs {
    /// For a new agent, which has been told nothing.
    pub fn rewind(&mut self) {
        self.told.clear();
        self.all.mark_changed();
    }

    /// Waits for the host's logs to change. `None` at shutdown. Safe to cancel.
    pub async fn next(&mut self) -> Option<Followed> {
        loop {
            self.all.changed().await.ok()?;
            let all = self.all.borrow_and_update();
            let ours = all.keys().filter(|(host, _)| *host == self.host);
            let logs = Vec::from_iter(ours.map(|(_, path)| path.clone()));
            if logs != self.told {
                self.told.clone_from(&logs);
                return Some(Followed { logs });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_host_is_told_of_its_own_logs_until_the_last_client_has_left() {
        let following = FollowerCounts::default();
        let mut followed = following.on("a");
        let mut news = |is_new_agent| {
            if is_new_agent {
                followed.rewind();
            }
            followed.next().now_or_never().flatten().map(|it| it.logs.concat())
        };
        let follow = |host: &str| following.add(vec![(host.into(), format!("/{host}.log"))]);
        let _elsewhere = follow("b");
        assert_eq!(news(false), None);
        let (first, second) = (follow("a"), follow("a"));
        assert_eq!(news(false).unwrap(), "/a.log");
        drop(first);
        assert_eq!((news(false), news(true)), (None, Some("/a.log".into())));
        drop(second);
        assert_eq!(news(false).unwrap(), "");
    }
}
