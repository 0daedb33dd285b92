//! Logging in with a password, or by answering whatever the host asks.

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Turn};

use super::{AuthOutcome, LoginAttempt, is_accepted};
use crate::ssh::{
    plan::Credential,
    secrets::{MAX_ASKED, wants_password},
};

/// Rounds of questions in one keyboard-interactive try.
const MAX_ROUNDS: usize = 16;

impl LoginAttempt<'_, '_> {
    pub(super) async fn try_password(&mut self) -> AuthOutcome {
        let settings = &self.plan.settings;
        let prompt =
            format!("Password for {}@{}: ", settings.user, settings.route.destination.host);
        let Some(password) = self.secrets.password(&prompt).await else { return Ok(None) };
        self.deadline.restart();
        let sent = self.handle.authenticate_password(&settings.user, &password);
        let answer = self.deadline.bound(sent).await??;
        self.settle(&answer, Some(password), "a password");
        Ok(Some(answer))
    }

    pub(super) async fn try_dialogue(&mut self) -> AuthOutcome {
        // To start one counts as a try. But a second factor may need nothing typed.
        let is_second_factor = !self.accepted.is_empty() && self.dialogues == 0;
        let has_a_chance = self.secrets.may_have_password() || is_second_factor;
        if !has_a_chance || self.dialogues > MAX_ASKED {
            return Ok(None);
        }
        self.dialogues += 1;
        let settings = &self.plan.settings;
        let start = self.handle.authenticate_keyboard_interactive_start(&settings.user, None);
        let mut turn = self.deadline.bound(start).await??;
        let (mut password, mut has_code) = (None, false);
        for round in 0..MAX_ROUNDS {
            let answer = match turn {
                Turn::Success => AuthResult::Success,
                // It is offered, but has nothing to ask.
                Turn::Failure { partial_success: false, .. } if round == 0 => return Ok(None),
                Turn::Failure { remaining_methods, partial_success } => {
                    AuthResult::Failure { remaining_methods, partial_success }
                }
                Turn::InfoRequest { name, instructions, prompts } => {
                    let lines = [name, instructions].into_iter().filter(|line| !line.is_empty());
                    let mut heading: String = lines.map(|line| line + "\n").collect();
                    let mut answers = Vec::new();
                    for prompt in prompts {
                        let (user, host) = (&settings.user, &settings.route.destination.host);
                        let text = format!("{heading}({user}@{host}) {}", prompt.prompt);
                        heading.clear();
                        let answer = if !prompt.echo && password.is_none() && wants_password(&text)
                        {
                            password = self.secrets.password(&text).await;
                            password.clone().ok_or_else(|| {
                                (self.secrets.why_no_password(), Credential::Password)
                            })
                        } else {
                            has_code = true;
                            let unanswered = format!("nobody answered {:?}", prompt.prompt.trim());
                            self.secrets
                                .ask(&text, !prompt.echo)
                                .await
                                .ok_or((unanswered, Credential::Person))
                        };
                        answers
                            .push(answer.map_err(|(why, wanted)| self.plan.refusal(why, wanted))?);
                    }
                    self.deadline.allow_for_a_person();
                    let sent = self.handle.authenticate_keyboard_interactive_respond(answers);
                    turn = self.deadline.bound(sent).await??;
                    continue;
                }
            };
            // With a code among the answers, it may have been only the code that was wrong.
            let password = password.filter(|_| !has_code || is_accepted(&answer));
            self.settle(&answer, password, "keyboard-interactive");
            return Ok(Some(answer));
        }
        Err(self.plan.refusal("the host's questions do not end".into(), Credential::Person))
    }

    fn settle(&mut self, answer: &AuthResult, password: Option<String>, method: &str) {
        if is_accepted(answer) {
            self.accepted.push(method.into());
        }
        match password {
            Some(password) if is_accepted(answer) => self.secrets.accepted(password),
            Some(password) if !self.is_lost(answer) => self.secrets.refused(password),
            _ => {}
        }
    }
}
