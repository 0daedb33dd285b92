//! The ledger, with a clock, a store and destinations that are all in memory.

mod delivery;
mod hosts;
mod properties;
mod runs;

use std::collections::BTreeMap;

use gpuwatch_model::{
    Notice,
    alerts::{detector::AlertDelays, kinds},
};
use gpuwatch_proto::{
    Alert, AlertMessage, Cause, Host, Outcome, Problem, ProblemKind, Run, RunState, Stall, Word,
    watch_fleet_response::Change,
};
use gpuwatch_store::SavedAlerts;

use super::state::AlertState;
use crate::{alert_filter::Filter, http::DeliveryResult};

const PATIENCE: AlertDelays = AlertDelays { host_gone_after: 90.0, clear_after: 120.0 };
const START: f64 = 1e9;
const NOTHING: [&str; 0] = [];

struct World {
    ledger: AlertState,
    now: f64,
    storage_trouble: Option<&'static str>,
    saved_alerts: BTreeMap<String, Alert>,
    saved_messages: BTreeMap<i64, AlertMessage>,
}

impl World {
    /// With one host, "gpu1", and one destination, "lab", which has the default kinds.
    fn new() -> Self {
        let mut world = Self {
            ledger: AlertState::new(PATIENCE),
            now: START,
            storage_trouble: None,
            saved_alerts: BTreeMap::new(),
            saved_messages: BTreeMap::new(),
        };
        world.route("lab", &["default"]);
        world.host(online("gpu1"));
        world
    }

    fn route(&mut self, name: &str, words: &[&str]) {
        let kinds = words.iter().flat_map(|word| kinds::named(word).unwrap()).collect();
        self.ledger.routes.insert(name.into(), Filter { kinds, ..Filter::default() });
    }

    fn host(&mut self, host: Host) {
        self.observe(Change::Host(host));
    }

    fn run(&mut self, run: Run) {
        self.observe(Change::Run(run));
    }

    fn observe(&mut self, change: Change) {
        self.ledger.observe(&Notice::new(Vec::new(), change), self.now);
    }

    fn pass(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += 1.0;
            self.ledger.tick(self.storage_trouble, self.now);
        }
    }

    fn skip(&mut self, seconds: u32) {
        self.now += f64::from(seconds);
        self.pass(1);
    }

    /// It forgets all that is not in the store. "gpu1" has been reached, and is still connecting.
    fn restart(&mut self) {
        let unsaved = self.ledger.take_unsaved();
        apply(&mut self.saved_alerts, unsaved.alerts);
        apply(&mut self.saved_messages, unsaved.messages);
        let before = std::mem::replace(&mut self.ledger, AlertState::new(PATIENCE));
        (self.ledger.routes, self.ledger.silences) = (before.routes, before.silences);
        let (alerts, messages) = (self.saved_alerts.values().cloned(), self.saved_messages.clone());
        let saved =
            SavedAlerts { alerts: alerts.collect(), messages, reached: vec!["gpu1".into()] };
        self.ledger.restore(saved, self.now);
        self.host(Host { name: "gpu1".into(), connecting: true, ..Host::default() });
    }

    /// Answers a destination's next message.
    fn answer(&mut self, destination: &str, answer: DeliveryResult) -> Option<AlertMessage> {
        let (number, message) = self.ledger.next_message(destination)?;
        self.ledger.settle(number, &answer, self.now);
        Some(message)
    }

    fn take(&mut self, destination: &str) -> Vec<AlertMessage> {
        std::iter::from_fn(|| self.answer(destination, DeliveryResult::Taken)).collect()
    }

    /// What a destination is sent, such as "raised host_gone x3".
    fn told(&mut self, destination: &str) -> Vec<String> {
        let gist = |message: AlertMessage| {
            let (status, kind) = (message.status().word(), message.alerts[0].kind().word());
            let count = format!(" x{}", message.alerts.len()).replace(" x1", "");
            format!("{} {}{count}", status.unwrap(), kind.unwrap())
        };
        self.take(destination).into_iter().map(gist).collect()
    }

    /// What "lab" is sent within that many seconds.
    fn within(&mut self, seconds: u32) -> Vec<String> {
        self.pass(seconds);
        self.told("lab")
    }

    fn active(&self) -> Vec<String> {
        let active = self.ledger.alerts().filter(|alert| alert.end_time.is_none());
        active.filter_map(|alert| alert.kind().word()).collect()
    }

    /// A run that has just made progress.
    fn live(&self, outcome: Outcome) -> Run {
        Run {
            id: "3fa9".into(),
            name: "llama".into(),
            host: "gpu1".into(),
            user: Some("ana".into()),
            pid: Some(1),
            start_time: START,
            progress_time: Some(self.now),
            state: RunState::Running.into(),
            outcome: outcome.into(),
            ..Run::default()
        }
    }

    fn stalled(&self) -> Run {
        let stall = Some(Stall { since: self.now, ..Stall::default() });
        Run { stall, ..with_state(&self.live(Outcome::Ok), RunState::Stalled) }
    }

    fn gone(&self, state: RunState, outcome: Outcome) -> Run {
        Run { end_time: Some(self.now), ..with_state(&self.live(outcome), state) }
    }

    fn failed(&self, error: &str) -> Run {
        let cause = Some(Cause { text: error.into(), ..Cause::default() });
        Run { cause: cause.map(Box::new), ..self.gone(RunState::Failed, Outcome::Traceback) }
    }
}

fn apply<K: Ord, V>(table: &mut BTreeMap<K, V>, changes: Vec<(K, Option<V>)>) {
    for (key, value) in changes {
        table.remove(&key);
        table.extend(value.map(|value| (key, value)));
    }
}

fn with_state(run: &Run, state: RunState) -> Run {
    Run { state: state.into(), ..run.clone() }
}

fn online(name: &str) -> Host {
    Host { name: name.into(), online: true, ..Host::default() }
}

fn offline(name: &str) -> Host {
    let problems = vec![problem(ProblemKind::HostOffline, None, "the connection was lost")];
    Host { name: name.into(), problems, ..Host::default() }
}

fn problem(kind: ProblemKind, gpu: Option<u32>, detail: &str) -> Problem {
    Problem { kind: kind.into(), gpu, detail: detail.into(), ..Problem::default() }
}
