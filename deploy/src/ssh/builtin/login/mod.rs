//! Tries the ways of logging in that the host offers, as often as it wants another.

mod keys;
mod questions;

use russh::{MethodKind, client::AuthResult};

use super::handshake::{Handle, HangUpMessage};
use crate::{
    ConnectError,
    ssh::{Plan, Secrets, deadline::Deadline, identities::Key, plan::Credential},
};

/// A host usually hangs up long before.
const MAX_TRIES: usize = 64;
/// dropbear hangs up on too many failures without a word. After this many, that is assumed.
const TELLING_FAILURES: usize = 3;

/// `None` if there was nothing to try with.
type AuthOutcome = Result<Option<AuthResult>, ConnectError>;

/// Returns how it logged in.
pub(super) async fn log_in(
    handle: &mut Handle,
    hang_up_message: &HangUpMessage,
    plan: &Plan,
    secrets: &mut Secrets<'_>,
    deadline: Deadline,
) -> Result<String, ConnectError> {
    let login = LoginAttempt {
        handle,
        hang_up_message,
        plan,
        secrets,
        deadline,
        offered: Vec::new(),
        keys: plan.identities.keys.iter(),
        dialogues: 0,
        failures: 0,
        accepted: Vec::new(),
        refused_keys: Vec::new(),
        problems: plan.identities.problems.clone(),
    };
    match (login.run().await, hang_up_message.get()) {
        (Err(ConnectError::Protocol(_)), Some(said)) => {
            Err(plan.refusal(format!("the host hung up, saying {said:?}"), Credential::Key))
        }
        (outcome, _) => outcome,
    }
}

struct LoginAttempt<'a, 's> {
    handle: &'a mut Handle,
    hang_up_message: &'a HangUpMessage,
    plan: &'a Plan,
    secrets: &'a mut Secrets<'s>,
    deadline: Deadline,
    /// What the host would take next.
    offered: Vec<MethodKind>,
    /// Those not yet tried.
    keys: std::slice::Iter<'a, Key>,
    dialogues: usize,
    failures: usize,
    accepted: Vec<String>,
    refused_keys: Vec<&'a str>,
    problems: Vec<String>,
}

impl LoginAttempt<'_, '_> {
    async fn run(mut self) -> Result<String, ConnectError> {
        let mut methods: Vec<MethodKind> =
            self.plan.settings.methods.iter().filter_map(|name| name.parse().ok()).collect();
        let first = self.handle.authenticate_none(&self.plan.settings.user);
        match self.deadline.bound(first).await?? {
            AuthResult::Success => return Ok("no credentials".into()),
            answer if self.is_lost(&answer) => return Err(russh::Error::Disconnect.into()),
            AuthResult::Failure { remaining_methods, .. } => {
                self.offered = remaining_methods.to_vec()
            }
        }
        while let Some(&method) = methods.iter().find(|method| self.offered.contains(method)) {
            let answer = match method {
                MethodKind::PublicKey => self.try_next_key().await?,
                MethodKind::KeyboardInteractive => self.try_dialogue().await?,
                MethodKind::Password => self.try_password().await?,
                MethodKind::GssapiWithMic => {
                    return Err(ConnectError::NeedsSystemSsh("the host offers Kerberos".into()));
                }
                _ => None,
            };
            match answer {
                Some(AuthResult::Success) => return Ok(self.accepted.join(", then ")),
                Some(answer) if self.is_lost(&answer) => {
                    return Err(russh::Error::Disconnect.into());
                }
                Some(AuthResult::Failure { remaining_methods, partial_success }) => {
                    self.failures += usize::from(!partial_success);
                    if self.failures + self.accepted.len() > MAX_TRIES {
                        break;
                    }
                    self.offered = remaining_methods.to_vec();
                }
                None => methods.retain(|other| *other != method),
            }
        }
        Err(self.refusal())
    }

    /// russh reports a lost connection as a refusal, which would keep us from trying again.
    fn is_lost(&self, answer: &AuthResult) -> bool {
        let is_final = matches!(answer, AuthResult::Failure { remaining_methods, .. } if remaining_methods.is_empty());
        is_final
            && self.handle.is_closed()
            && self.hang_up_message.get().is_none()
            && self.failures < TELLING_FAILURES
    }

    fn refusal(mut self) -> ConnectError {
        let asks = [MethodKind::Password, MethodKind::KeyboardInteractive];
        let takes_secrets = asks.iter().any(|method| self.offered.contains(method));
        if !self.refused_keys.is_empty() {
            let keys = self.refused_keys.join(", ");
            self.problems.insert(0, format!("the host accepts none of these keys: {keys}"));
        }
        if let Some(said) = self.hang_up_message.get() {
            self.problems.push(format!("the host hung up, saying {said:?}"));
        } else if takes_secrets && self.accepted.is_empty() {
            self.problems.push(self.secrets.why_no_password());
        } else if takes_secrets {
            self.problems.push("it wants a second factor".into());
        } else if self.problems.is_empty() {
            self.problems.push("there is no key to offer".into());
        }
        self.problems.dedup();
        let wanted = match takes_secrets {
            true if self.accepted.is_empty() => Credential::Password,
            true => Credential::Person,
            false => Credential::Key,
        };
        self.plan.refusal(self.problems.join("; "), wanted)
    }
}

fn is_accepted(answer: &AuthResult) -> bool {
    matches!(answer, AuthResult::Success | AuthResult::Failure { partial_success: true, .. })
}
