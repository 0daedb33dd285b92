//! Sends one message to one destination, in that service's format.

mod email;
mod feishu;
mod ntfy;
mod slack;
#[cfg(test)]
mod tests;
mod text;
mod web;
mod webhook;

use std::time::Duration;

use anyhow::Result;
use gpuwatch_proto::AlertMessage;
use tokio::{task::spawn_blocking, time::timeout};

use self::{text::Text, web::DEADLINE};
use crate::{
    clock::wall,
    http::DeliveryResult,
    names::own_name,
    settings::{AlertDestination, AlertSettings, Service},
};

/// A message that is ready to send.
enum Prepared {
    Web(Box<web::Post>),
    Mail(Box<email::Email>),
}

pub async fn send(
    message: AlertMessage,
    to: &AlertDestination,
    settings: &AlertSettings,
) -> DeliveryResult {
    let attempt = async {
        match prepare(message, to, settings, wall())? {
            Prepared::Web(post) => post.send().await,
            Prepared::Mail(email) => Ok(spawn_blocking(|| email.send()).await?),
        }
    };
    match timeout(DEADLINE, attempt).await {
        // A secret that is missing, or a server that is down, may be there later.
        Ok(answer) => answer.unwrap_or_else(|error| DeliveryResult::failed(format!("{error:#}"))),
        Err(_) => DeliveryResult::failed(format!("no answer within {DEADLINE:?}")),
    }
}

/// Takes out the text of logs that must not go there.
pub fn withhold_logs(message: &mut AlertMessage, to: &AlertDestination, colleagues: &[String]) {
    for alert in &mut message.alerts {
        let may_quote = to.may_quote(alert.user.as_deref(), colleagues);
        alert.cause.take_if(|cause| !may_quote && cause.log.is_some());
    }
}

/// The least time between two messages. Slack takes one a second.
pub fn least_pause(to: &AlertDestination) -> Duration {
    Duration::from_secs(matches!(to.service, Service::Slack(_)).into())
}

/// Finds what is wrong with a destination's secrets and certificates, and sends nothing.
pub fn check(to: &AlertDestination) -> Result<()> {
    prepare(AlertMessage::default(), to, &AlertSettings::default(), 0.0).map(drop)
}

fn prepare(
    message: AlertMessage,
    to: &AlertDestination,
    settings: &AlertSettings,
    now: f64,
) -> Result<Prepared> {
    let server = own_name();
    let text = Text::of(&message, &server, settings.dashboard_url.as_ref());
    let post = |hook, parser| web::Post::new(hook, to, parser);
    let post = match &to.service {
        Service::Email(mail) => {
            return Ok(Prepared::Mail(email::Email::new(&message, &text, mail, to)?.into()));
        }
        Service::Webhook(hook) => {
            post(hook, webhook::read)?.with(&webhook::body(&message, &text, &server))
        }
        Service::Slack(hook) => post(hook, slack::read)?.with(&slack::body(&text)),
        Service::Ntfy(hook) => {
            let mut post = post(hook, ntfy::read)?;
            let topic = ntfy::take_topic(&mut post.url)?;
            post.with(&ntfy::body(&message, &text, &topic))
        }
        Service::Feishu(hook, secret) => {
            let secret = secret.as_ref().map(|it| it.read("the signature's secret")).transpose()?;
            post(hook, feishu::read)?.with(&feishu::body(&text, secret.as_deref(), now))
        }
    };
    Ok(Prepared::Web(post.into()))
}
