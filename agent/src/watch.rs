//! The threads that watch the host for one connection: directives in, reports out.

use std::{sync::mpsc::SyncSender, time::Duration};

use gpuwatch_proto::{AskSlurm, Directive, Start, directive};
use tonic::Streaming;

use crate::{
    Outcome,
    follower::{Follower, slurm},
    gpu::Gpus,
    local,
    outbox::ReportSender,
    refusal::Refusal,
    sampler::{self, Deliver, SamplerCommand},
};

pub struct Watch {
    /// The part of `Start` that concerns the sampler.
    sampling: Start,
    sampler: SyncSender<SamplerCommand>,
    follower: Follower,
}

impl Watch {
    /// Logs are always read afresh, from the aggregator's cursors. The `last` connection's sampler
    /// goes on if it can, so that a flaky network does not keep reloading the GPUs' driver.
    pub fn begin(
        last: Option<Self>,
        mut start: Start,
        deliver: Deliver,
        log_reports: ReportSender,
    ) -> Outcome<Self> {
        let interval = Duration::try_from_secs_f64(start.interval)?;
        let login = local::login();
        local::command::search_first(&start.path, &login.home);
        start.slurm = slurm::if_installed(start.slurm);
        let sampling = Start {
            interval: start.interval,
            gpu_source: start.gpu_source.clone(),
            gpu_command: start.gpu_command.clone(),
            path: start.path.clone(),
            slurm: start.slurm.map(|_| AskSlurm::default()),
            ..Start::default()
        };
        let uid = login.uid;
        let follower = Follower::spawn(start, login, log_reports)?;
        let kept = last.filter(|last| {
            last.sampling == sampling
                && last.sampler.try_send(SamplerCommand::Serve(follower.clone())).is_ok()
        });
        let sampler = match kept {
            Some(kept) => kept.sampler,
            None => {
                let (gpus, has_slurm) = (Gpus::spawn(&sampling)?, sampling.slurm.is_some());
                sampler::spawn(interval, uid, (gpus, has_slurm), deliver, follower.clone())?
            }
        };
        Ok(Self { sampling, sampler, follower })
    }

    pub fn obey(&self, directive: directive::Kind) {
        let order = match directive {
            directive::Kind::ReadText(request) => return self.follower.read_text(request),
            directive::Kind::Followed(followed) => {
                return self.follower.set_followed(followed.logs);
            }
            directive::Kind::ReadNow(now) => SamplerCommand::ReadNow(now.id),
            directive::Kind::LentGpus(lent) => SamplerCommand::Borrow(lent.gpus),
            _ => return,
        };
        // The queue fills only if the sampler is stuck, which its silence shows.
        let _ = self.sampler.try_send(order);
    }
}

pub async fn await_start(directives: &mut Streaming<Directive>) -> Outcome<Start> {
    match directives.message().await.map_err(Refusal)? {
        Some(Directive { kind: Some(directive::Kind::Start(start)) }) => Ok(start),
        _ => Err("the aggregator did not say what to watch".into()),
    }
}
