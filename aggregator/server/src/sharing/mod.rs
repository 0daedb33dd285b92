//! Finding free GPUs, and claiming them.
//!
//! The file of [`claims`] is the truth, and the fleet has a copy to judge GPUs by. The [`choice`]
//! for a claim is made under the file's lock, from a copy that has just been brought up to date.

mod choice;
mod claims;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    ops::RangeInclusive,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Result, anyhow};
use data_encoding::HEXLOWER;
use gpuwatch_model::{Claim, ClaimedGpu, Model, machine};
use gpuwatch_proto::{FindFreeGpusRequest, FindFreeGpusResponse, Gpu, GpuState, Host, Release};
use gpuwatch_wrapper::LocalClaims;
use tokio::{runtime::Handle, sync::Mutex, task::spawn_blocking, time::sleep};

use self::claims::ClaimsFile;
use crate::{
    access::{Caller, random_bytes},
    clock::wall,
    fleet::{Fleet, Stopped},
    state_dir::StateDir,
    state_file::StateFile,
};

/// How long a claim may last.
pub const CLAIM_SECONDS: RangeInclusive<f64> = 1.0..=86_400.0;
/// How soon a claim's end is saved, and one that another process has made is seen.
const KEEP_EVERY: Duration = Duration::from_millis(500);
const ID_BYTES: usize = 4;

#[derive(Clone)]
pub struct Sharing(Arc<Mutex<ClaimStore>>);

struct ClaimStore {
    fleet: Fleet,
    /// As the fleet has them.
    shown: ClaimsFile,
}

impl Sharing {
    pub async fn start(fleet: Fleet) -> Self {
        let sharing =
            Self(Arc::new(Mutex::new(ClaimStore { fleet, shown: ClaimsFile::default() })));
        // Whoever asks for GPUs is told of a file that cannot be read.
        let _ = sharing.0.lock().await.catch_up().await;
        tokio::spawn(keep(Arc::downgrade(&sharing.0)));
        sharing
    }

    /// `hosts` are those that the request selects.
    pub async fn find(
        &self,
        hosts: Vec<String>,
        wanted: FindFreeGpusRequest,
        user: &str,
    ) -> Result<FindFreeGpusResponse> {
        let mut store = self.0.clone().lock_owned().await;
        store.catch_up().await?;
        let (seconds, user) = (wanted.claim_seconds, user.to_owned());
        let local = LocalClaims::read();
        let look = move |state: &Model| look(state, &hosts, (&wanted, &local));
        let (found, _) = store.fleet.ask(look.clone()).await.map_err(stopped)?;
        let Some(seconds) = seconds.filter(|_| found.offer.is_some()) else { return Ok(found) };

        let id = HEXLOWER.encode(&random_bytes()?[..ID_BYTES]);
        edit(store, async move |claims, fleet| {
            fleet.set_claims(claims.claims.clone()).await;
            let ((mut found, place), start_time) =
                (fleet.ask(look).await.map_err(stopped)?, wall());
            if let Some((offer, place)) = found.offer.as_mut().zip(place) {
                let claim = Claim { id, user, start_time, end_time: start_time + seconds, ..place };
                offer.claim = Some(claim.summary());
                claims.claims.push(claim);
            }
            Ok(found)
        })
        .await
    }

    pub async fn release(&self, named: Vec<String>, caller: Caller) -> Result<Vec<Release>> {
        let store = self.0.clone().lock_owned().await;
        edit(store, async move |claims, _| {
            claims.settle(&[], wall());
            claims.release(&named, &caller)
        })
        .await
    }
}

impl ClaimStore {
    async fn catch_up(&mut self) -> Result<()> {
        self.show(ClaimsFile::read(&StateDir::locate()?.claims())?).await;
        Ok(())
    }

    async fn show(&mut self, claims: ClaimsFile) {
        if claims != self.shown {
            self.fleet.set_claims(claims.claims.clone()).await;
            self.shown = claims;
        }
    }
}

/// With the host and GPUs that a claim of the offer would have.
fn look(
    state: &Model,
    hosts: &[String],
    (wanted, local): (&FindFreeGpusRequest, &LocalClaims),
) -> (FindFreeGpusResponse, Option<Claim>) {
    let marked = Vec::from_iter(state.each_host(hosts).map(|host| with_local_claims(host, local)));
    match choice::choose(marked.iter().map(AsRef::as_ref), wanted, wall()) {
        Ok(choice) => {
            let gpus = choice.gpus.iter().map(|gpu| ClaimedGpu::new(gpu)).collect();
            let (host, boot_id) = (machine(choice.host).into(), choice.host.boot_id.clone());
            let place = Claim { host, boot_id, gpus, ..Claim::default() };
            (
                FindFreeGpusResponse { offer: Some(choice.offer()), ..Default::default() },
                Some(place),
            )
        }
        Err(nearest) => {
            // Two login nodes may be of one cluster.
            let clusters = state
                .each_host(hosts)
                .filter(|host| host.online)
                .filter_map(|host| host.slurm.as_ref());
            let sums = clusters
                .filter(|it| it.error.is_none())
                .map(|it| it.gpus.iter().fold(0, |sum, it| it.unallocated.saturating_add(sum)));
            let slurm_unallocated_gpus = sums.max().unwrap_or(0);
            (FindFreeGpusResponse { offer: None, nearest, slurm_unallocated_gpus }, None)
        }
    }
}

/// `aggregator run` claims a GPU some seconds before its host's reports show that.
fn with_local_claims<'a>(host: &'a Host, local: &LocalClaims) -> Cow<'a, Host> {
    let mut host = Cow::Borrowed(host);
    if host.boot_id() == local.boot_id {
        let is_claimed = |gpu: &&mut Gpu| {
            gpu.state() == GpuState::Free && gpu.reading.as_ref().is_some_and(|it| local.has(it))
        };
        host.to_mut()
            .gpus
            .iter_mut()
            .filter(is_claimed)
            .for_each(|it| it.set_state(GpuState::Claimed));
    }
    host
}

/// Changes the file under its lock, and then the fleet's copy. It runs to its end even if cancelled.
async fn edit<T: Send + 'static>(
    mut store: tokio::sync::OwnedMutexGuard<ClaimStore>,
    change: impl AsyncFnOnce(&mut ClaimsFile, &Fleet) -> Result<T> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    spawn_blocking(move || {
        let (outcome, claims) = ClaimsFile::edit(&StateDir::locate()?.claims(), |claims| {
            Ok((runtime.block_on(change(claims, &store.fleet))?, claims.clone()))
        })?;
        runtime.block_on(store.fleet.set_claims(claims.claims.clone()));
        store.shown = claims;
        Ok(outcome)
    })
    .await?
}

/// Ends with the engine.
async fn keep(store: Weak<Mutex<ClaimStore>>) {
    let mut last_error = None;
    loop {
        sleep(KEEP_EVERY).await;
        let Some(store) = store.upgrade() else { return };
        let error = settle(store).await.err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!("claims: {error}");
        }
        last_error = error;
    }
}

async fn settle(store: Arc<Mutex<ClaimStore>>) -> Result<()> {
    let mut store = store.lock_owned().await;
    store.catch_up().await?;
    if store.shown.claims.is_empty() {
        return Ok(());
    }
    let mut settled = store.shown.clone();
    let settle = move |state: &Model| {
        settled.settle(&Vec::from_iter(state.each_host(&[])), wall());
        settled
    };
    let settled = store.fleet.ask(settle).await.map_err(stopped)?;
    if settled == store.shown {
        return Ok(());
    }
    // If another process has since changed the file, that is settled the next time.
    let known = store.shown.clone();
    edit(store, async move |claims, _| {
        if *claims == known {
            *claims = settled;
        }
        Ok(())
    })
    .await
}

fn stopped(_: Stopped) -> anyhow::Error {
    anyhow!("the aggregator is shutting down")
}
