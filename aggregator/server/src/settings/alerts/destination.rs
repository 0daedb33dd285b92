//! One destination of alerts: which service it is, how to reach it, and what it wants.

use std::path::PathBuf;

use lettre::message::Mailbox;
use serde::Deserialize;

use gpuwatch_model::alerts::kinds;

use super::values::{Kinds, List, MailAddress, MailTls, SmtpServer, WebUrl};
use crate::{
    alert_filter::Filter,
    names::{Label, Selector},
    settings::{Credentials, Secret, Variable},
};

const IMPLICIT_TLS_PORT: u16 = 465;
const SUBMISSION_PORT: u16 = 587;
const RELAY_PORT: u16 = 25;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct AlertDestination {
    pub service: Service,
    pub filter: Filter,
    quote_logs: Option<bool>,
    pub ca_file: Option<PathBuf>,
    pub credentials: Option<Credentials>,
}

impl AlertDestination {
    /// Whether a line from this user's log may be sent. Roles keep a colleague's log text from
    /// the rest of the team, so by default it goes only to a destination that is theirs alone.
    pub fn may_quote(&self, user: Option<&str>, colleagues: &[String]) -> bool {
        let is_private = |user: &str| colleagues.iter().any(|it| it == user);
        let by_default = user.is_none_or(|user| !is_private(user) || self.filter.users == [user]);
        self.quote_logs.unwrap_or(by_default)
    }
}

#[derive(Clone, Debug)]
pub enum Service {
    Webhook(Hook),
    Slack(Hook),
    Ntfy(Hook),
    /// With the secret of its signature.
    Feishu(Hook, Option<Secret>),
    Email(Mail),
}

/// Where a URL is.
#[derive(Clone, Debug)]
pub enum Hook {
    Given(WebUrl),
    Kept(Secret),
}

#[derive(Clone, Debug)]
pub struct Mail {
    pub host: String,
    pub port: u16,
    pub tls: MailTls,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Type {
    Webhook,
    Slack,
    Ntfy,
    #[serde(alias = "lark")]
    Feishu,
    Email,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [alerts.destinations.lab]")]
struct Table {
    r#type: Option<Type>,
    url: Option<WebUrl>,
    url_file: Option<PathBuf>,
    url_env: Option<Variable>,
    token_file: Option<PathBuf>,
    token_env: Option<Variable>,
    secret_file: Option<PathBuf>,
    secret_env: Option<Variable>,
    smtp: Option<SmtpServer>,
    tls: Option<MailTls>,
    from: Option<MailAddress>,
    to: List<MailAddress>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<Variable>,
    ca_file: Option<PathBuf>,
    quote_logs: Option<bool>,
    kinds: List<Kinds>,
    users: List<String>,
    hosts: List<Selector>,
    labels: List<Label>,
}

impl Service {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Webhook(_) => "webhook",
            Self::Slack(_) => "slack",
            Self::Ntfy(_) => "ntfy",
            Self::Feishu(..) => "feishu",
            Self::Email(_) => "email",
        }
    }
}

impl TryFrom<Table> for AlertDestination {
    type Error = String;

    fn try_from(mut table: Table) -> Result<Self, String> {
        let kind = table.r#type.ok_or("it needs a type: webhook, slack, ntfy, feishu or email")?;
        table.refuse_strays(kind)?;
        let credentials = table.credentials()?;
        let service = match kind {
            Type::Webhook => Service::Webhook(table.hook()?),
            Type::Slack => Service::Slack(table.hook()?),
            Type::Ntfy => Service::Ntfy(table.hook()?),
            Type::Feishu => {
                let secret = secret("secret", &table.secret_file, &table.secret_env)?;
                Service::Feishu(table.hook()?, secret)
            }
            Type::Email => Service::Email(table.mail()?),
        };
        let wanted = Vec::from_iter(table.kinds.0.into_iter().flat_map(|kinds| kinds.0));
        let filter = Filter {
            kinds: if wanted.is_empty() { kinds::defaults() } else { wanted },
            users: table.users.0,
            hosts: table.hosts.0,
            labels: table.labels.0,
        };
        let (quote_logs, ca_file) = (table.quote_logs, table.ca_file);
        Ok(Self { service, filter, quote_logs, ca_file, credentials })
    }
}

impl Table {
    /// A setting that does nothing is a misunderstanding.
    fn refuse_strays(&self, kind: Type) -> Result<(), String> {
        use Type::*;
        let has = |file: &Option<_>, variable: &Option<_>| file.is_some() || variable.is_some();
        let has_mail = self.smtp.is_some() || self.tls.is_some() || self.from.is_some();
        let uses: [(&str, bool, &[Type]); 5] = [
            (
                "url",
                self.url.is_some() || has(&self.url_file, &self.url_env),
                &[Webhook, Slack, Ntfy, Feishu],
            ),
            ("token", has(&self.token_file, &self.token_env), &[Webhook, Ntfy]),
            ("secret", has(&self.secret_file, &self.secret_env), &[Feishu]),
            ("username", self.username.is_some(), &[Webhook, Ntfy, Email]),
            ("smtp, tls, from or to", has_mail || !self.to.0.is_empty(), &[Email]),
        ];
        match uses.iter().find(|(_, is_set, users)| *is_set && !users.contains(&kind)) {
            Some((what, ..)) => Err(format!("a destination of this type takes no {what}")),
            None => Ok(()),
        }
    }

    fn credentials(&self) -> Result<Option<Credentials>, String> {
        let token = secret("token", &self.token_file, &self.token_env)?;
        let password = secret("password", &self.password_file, &self.password_env)?;
        match (token, self.username.clone(), password) {
            (token, None, None) => Ok(token.map(|secret| Credentials { user: None, secret })),
            (None, user @ Some(_), Some(secret)) => Ok(Some(Credentials { user, secret })),
            (Some(_), ..) => Err("give a token or a username, and not both".into()),
            _ => Err("a username goes with one of password_file and password_env".into()),
        }
    }

    fn hook(&mut self) -> Result<Hook, String> {
        match (self.url.take(), secret("url", &self.url_file, &self.url_env)?) {
            (Some(url), None) => Ok(Hook::Given(url)),
            (None, Some(secret)) => Ok(Hook::Kept(secret)),
            _ => Err("it needs one of url, url_file and url_env".into()),
        }
    }

    fn mail(&mut self) -> Result<Mail, String> {
        let to = Vec::from_iter(self.to.0.drain(..).map(|address| address.0));
        let (Some(SmtpServer(host, port)), Some(MailAddress(from)), [_, ..]) =
            (self.smtp.take(), self.from.take(), &to[..])
        else {
            return Err("an email destination needs smtp, from and to".into());
        };
        let usual =
            if port == Some(IMPLICIT_TLS_PORT) { MailTls::Implicit } else { MailTls::Starttls };
        let tls = self.tls.unwrap_or(usual);
        if tls == MailTls::None && self.username.is_some() {
            return Err(
                "without TLS, the password would be sent in the clear. Leave out tls".into()
            );
        }
        let port = port.unwrap_or(match tls {
            MailTls::Starttls => SUBMISSION_PORT,
            MailTls::Implicit => IMPLICIT_TLS_PORT,
            MailTls::None => RELAY_PORT,
        });
        Ok(Mail { host, port, tls, from, to })
    }
}

fn secret(
    name: &str,
    file: &Option<PathBuf>,
    variable: &Option<Variable>,
) -> Result<Option<Secret>, String> {
    // Errors show a file's path.
    if file.as_ref().is_some_and(|path| path.to_string_lossy().contains("://")) {
        return Err(format!("{name}_file is the path of a file that holds the {name}"));
    }
    match &Secret::among(file, variable)[..] {
        [_, _] => Err(format!("give {name}_file or {name}_env, and not both")),
        one => Ok(one.first().cloned()),
    }
}
