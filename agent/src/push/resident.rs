//! The agent that stays: it dials, reports, and dials again, until its certificate is revoked.

use std::{
    io::{self, Write},
    thread,
    time::Duration,
};

use gpuwatch_proto::{Credentials, directive};
use gpuwatch_uplink::Version;
use tokio::time::{sleep, timeout};

use super::{
    boot,
    dial::{self, ANSWER_DEADLINE},
    home::Home,
    readings::Readings,
};
use crate::{
    Outcome,
    clock::{steady, wall},
    local::command,
    outbox::ReportSender,
    refusal::Refusal,
    watch::{self, Watch},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A connection that lasted this long was healthy, so the next is tried promptly.
const HEALTHY: Duration = Duration::from_secs(20);
const MAX_LOG_BYTES: i64 = 256 << 10;

struct Resident<'a> {
    home: &'a Home,
    credentials: Credentials,
    readings: Readings,
    /// It outlasts a connection, so that readings go on being taken.
    watch: Option<Watch>,
    last_logged: String,
}

pub async fn run(home: &Home) -> Outcome {
    let (credentials, readings) = (home.credentials()?, Readings::default());
    let mut agent =
        Resident { home, credentials, readings, watch: None, last_logged: String::new() };
    let mut pause = FIRST_PAUSE;
    loop {
        let began = steady();
        let error = agent.report().await.err().unwrap_or("the aggregator hung up".into());
        agent.log(error.to_string());
        if error.downcast_ref().is_some_and(Refusal::is_final) {
            return agent.leave();
        }
        pause = if steady() > began + HEALTHY { FIRST_PAUSE } else { pause };
        // Hosts that were lost together should not all come back in the same instant.
        sleep(pause.mul_f64(1.0 - (wall() * 1e3).fract() / 2.0)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

impl Resident<'_> {
    async fn report(&mut self) -> Outcome {
        if self.credentials.certificate.is_empty() {
            dial::join(&mut self.credentials).await?;
            self.save();
        }
        let mut client = dial::dial(&self.credentials).await?;
        let (log_reports, reports) = ReportSender::open(self.readings.outlet());
        let mut directives = timeout(ANSWER_DEADLINE, client.attach(Version::OURS, reports))
            .await?
            .map_err(Refusal)?;
        let start = timeout(ANSWER_DEADLINE, watch::await_start(&mut directives)).await??;
        self.readings.open();
        self.watch =
            Some(Watch::begin(self.watch.take(), start, self.readings.inlet(), log_reports)?);
        self.log(format!("reporting to {}", self.credentials.address));

        while let Some(directive) = directives.message().await.map_err(Refusal)? {
            match (directive.kind, &self.watch) {
                (Some(directive::Kind::Received(it)), _) => self.readings.acknowledge(it.number),
                (Some(directive::Kind::Certificate(renewed)), _) => {
                    self.credentials.certificate = renewed.der;
                    self.save();
                }
                (Some(directive), Some(watch)) => watch.obey(directive),
                _ => {}
            }
        }
        Ok(())
    }

    /// On a thread, as the home may be a mount that hangs.
    fn save(&self) {
        let (home, credentials) = (self.home.clone(), self.credentials.clone());
        let _ = thread::Builder::new().spawn(move || {
            let save = || {
                let _changing = home.lock_for_change()?;
                is_still_ours(&home, &credentials).then(|| home.save(&credentials)).transpose()
            };
            save()
                .err()
                .inspect(|error| log(&format!("its new certificate is not saved: {error}")));
        });
    }

    fn leave(&self) -> Outcome {
        let _changing = self.home.lock_for_change()?;
        if is_still_ours(self.home, &self.credentials) {
            boot::forget(self.home);
            self.home.delete()?;
        }
        Ok(())
    }

    /// An outage makes one line, however long it lasts.
    fn log(&mut self, news: String) {
        if news != self.last_logged {
            log(&news);
            self.last_logged = news;
        }
    }
}

/// Or has a newer agent taken its place?
fn is_still_ours(home: &Home, ours: &Credentials) -> bool {
    home.credentials().is_ok_and(|saved| saved.private_key == ours.private_key)
}

fn log(news: &str) {
    let mut log = io::stderr();
    // A log that cannot be written is no reason to stop.
    if rustix::fs::fstat(&log).is_ok_and(|file| file.st_size > MAX_LOG_BYTES) {
        let _ = rustix::fs::ftruncate(&log, 0);
    }
    let date = command::quick(&["date", "+%Y-%m-%d %H:%M:%S "]).unwrap_or_default();
    let _ = writeln!(log, "{}{}", date.trim_matches('\n'), news.replace(char::is_control, " "));
}
