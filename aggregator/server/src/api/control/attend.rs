//! Puts the questions of logins to a client, one at a time.

use async_stream::try_stream;
use futures_util::Stream;
use gpuwatch_deploy::Question;
use gpuwatch_proto::{AttendRequest, AttendResponse};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::prompts::PendingQuestion;

pub fn relay(
    mut questions: mpsc::Receiver<PendingQuestion>,
    mut answers: Streaming<AttendRequest>,
) -> impl Stream<Item = Result<AttendResponse, Status>> {
    try_stream! {
        while let Some((Question { host, text, is_secret, variable }, reply)) = questions.recv().await {
            if reply.is_closed() {
                continue;
            }
            yield AttendResponse { host, text, secret: is_secret, variable };
            let Some(AttendRequest { answer, .. }) = answers.message().await? else { break };
            if let Some(answer) = answer {
                // The login may have given up meanwhile.
                let _ = reply.send(answer);
            }
        }
    }
}
