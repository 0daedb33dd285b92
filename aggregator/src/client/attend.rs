//! Answers a server's questions about logins, from this command's environment and terminal,
//! and lends it this command's ssh-agent.

use std::{collections::HashSet, env};

use anyhow::Result;
use gpuwatch_proto::{
    AttendRequest, AttendResponse, HostSpec, control_service_client::ControlServiceClient,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

use crate::terminal;

/// It goes on in the background until the command ends.
pub async fn start(mut control: ControlServiceClient<Channel>, logins: &[HostSpec]) -> Result<()> {
    let has_variable =
        |spec: &HostSpec| spec.password_env.iter().any(|it| env::var_os(it).is_some());
    let offer = AttendRequest {
        hosts: logins.iter().map(|spec| spec.name.clone()).collect(),
        can_answer: terminal::is_present() || logins.iter().any(has_variable),
        agent_socket: env::var("SSH_AUTH_SOCK").ok().filter(|socket| !socket.is_empty()),
        answer: None,
    };
    if !offer.can_answer && offer.agent_socket.is_none() {
        return Ok(());
    }
    let (answers, requests) = mpsc::channel(1);
    answers.send(offer).await?;
    let mut questions = control.attend(ReceiverStream::new(requests)).await?.into_inner();
    tokio::spawn(async move {
        let mut spent = HashSet::new();
        while let Ok(Some(AttendResponse { host, text, secret, variable })) =
            questions.message().await
        {
            // To be asked again means that it was wrong.
            let variable = variable.filter(|name| spent.insert((host, name.clone())));
            let answer = match variable.and_then(|name| env::var(name).ok()) {
                Some(value) => Some(value),
                None => terminal::ask(&text, secret).await,
            };
            if answers.send(AttendRequest { answer, ..AttendRequest::default() }).await.is_err() {
                break;
            }
        }
    });
    Ok(())
}
