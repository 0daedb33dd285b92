//! `/metrics` and `/metrics/dcgm`.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use axum::{
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use flate2::{Compression, write::GzEncoder};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};
use tonic::Status;

use super::headers::accepts_gzip;
use crate::{
    engine::Engine,
    metrics::{CONTENT_TYPE, Naming},
};

/// Each holds a copy of the fleet while it is made.
const PAGES_AT_ONCE: usize = 2;
/// For hosts to wake, and for a turn. Twice this is under Prometheus's default timeout.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Scrapes {
    engine: Engine,
    turns: Arc<Semaphore>,
}

impl Scrapes {
    pub fn new(engine: Engine) -> Self {
        Self { engine, turns: Arc::new(Semaphore::new(PAGES_AT_ONCE)) }
    }

    pub async fn answer(self, names: Naming, request: HeaderMap) -> Result<Response, Status> {
        let Engine { fleet, audience, .. } = &self.engine;
        let _presence = audience.join();
        if audience.can_leave() {
            // A host that is still waking has no figures on this page, and will on the next.
            let _ = timeout(PATIENCE, fleet.wait_while(Vec::new(), |host| host.idle)).await;
        }
        let Ok(Ok(turn)) = timeout(PATIENCE, self.turns.acquire_owned()).await else {
            return Err(Status::resource_exhausted("too many scrapes at once. Scrape less often"));
        };
        let (measurement, zipped) = (self.engine.metrics.measure().await?, accepts_gzip(&request));
        let body = spawn_blocking(move || {
            let (_turn, text) = (turn, measurement.text(names));
            if zipped { gzip(&text) } else { Ok(text.into_bytes()) }
        });
        let body = body.await.map_err(io::Error::from)??;
        let kind = [(header::CONTENT_TYPE, CONTENT_TYPE), (header::VARY, "accept-encoding")];
        Ok((kind, zipped.then_some([(header::CONTENT_ENCODING, "gzip")]), body).into_response())
    }
}

fn gzip(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}
