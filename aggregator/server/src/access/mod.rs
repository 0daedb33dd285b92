//! Who a caller is, and what that lets them see.

mod sessions;
mod tokens;

use gpuwatch_proto::{Role, Run, Search, Word};

pub use self::{
    sessions::{Session, SessionFile, Sessions},
    tokens::{Token, TokenFile, Tokens, hash, new_secret, random_bytes},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    /// Their account's name on the hosts.
    pub user: String,
    pub role: Role,
}

impl Caller {
    pub fn owner(user: &str) -> Self {
        Self { user: user.into(), role: Role::Admin }
    }

    pub fn role_name(&self) -> String {
        self.role.word().unwrap_or_default()
    }

    /// A log with no known process is nobody's own.
    pub fn may_read_logs_of(&self, user: Option<&str>) -> bool {
        self.role == Role::Admin || self.role == Role::Member && user == Some(&self.user)
    }

    /// Evidence is quoted from the log, so it is log text too.
    pub fn censor(&self, run: &mut Run) {
        if !self.may_read_logs_of(run.user.as_deref()) {
            run.evidence.clear();
            for cause in run.events.iter_mut().map(|event| &mut event.cause).chain([&mut run.cause])
            {
                cause.take_if(|cause| cause.log.is_some());
            }
        }
    }

    /// A search lists the files that a job has open.
    pub fn may_see(&self, search: &Search) -> bool {
        self.may_read_logs_of(search.user.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_member_owns_logs_and_only_an_admin_reads_others() {
        for (role, expected) in [
            (Role::Unspecified, [false, false, false]),
            (Role::Viewer, [false, false, false]),
            (Role::Member, [true, false, false]),
            (Role::Admin, [true, true, true]),
        ] {
            let caller = Caller { user: "ana".into(), role };
            let allowed = [Some("ana"), Some("bo"), None].map(|user| caller.may_read_logs_of(user));
            assert_eq!(allowed, expected, "{role:?}");
        }
    }
}
