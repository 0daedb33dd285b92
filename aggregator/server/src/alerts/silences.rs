//! Silences. They are in a file of their own, so that they can be set with no server running.

use anyhow::{Result, bail, ensure};
use gpuwatch_proto::{self as proto, Alert, Role};
use serde::{Deserialize, Serialize};

use crate::{access::Caller, alert_filter::Filter, state_file::StateFile};

const MAX_PER_CREATOR: usize = 100;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Silence {
    pub id: String,
    pub filter: Filter,
    pub run: Option<String>,
    pub start_time: f64,
    pub end_time: f64,
    pub creator: String,
    pub comment: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Silences {
    pub silences: Vec<Silence>,
}

impl StateFile for Silences {
    const FORMAT: u32 = 1;
}

impl Silence {
    pub fn covers(&self, alert: &Alert, now: f64) -> bool {
        now < self.end_time
            && (self.run.is_none() || self.run == alert.run)
            && self.filter.matches(alert)
    }
}

impl Silences {
    pub fn expire(&mut self, now: f64) {
        self.silences.retain(|silence| now < silence.end_time);
    }

    pub fn add(&mut self, silence: Silence) -> Result<()> {
        let creator = &silence.creator;
        ensure!(
            self.silences.iter().filter(|it| it.creator == *creator).count() < MAX_PER_CREATOR,
            "{creator} has {MAX_PER_CREATOR} silences, which is the limit. End one with `aggregator alerts unsilence`"
        );
        self.silences.push(silence);
        self.silences.sort_by(|a, b| a.end_time.total_cmp(&b.end_time));
        Ok(())
    }

    pub fn remove(&mut self, prefix: &str, caller: &Caller) -> Result<Silence> {
        let is_meant = |at: &usize| !prefix.is_empty() && self.silences[*at].id.starts_with(prefix);
        let at = match Vec::from_iter((0..self.silences.len()).filter(is_meant))[..] {
            [at] => at,
            [] => bail!("no silence's id starts with {prefix:?}. `aggregator alerts` lists them"),
            _ => bail!("{prefix:?} could be several silences. Give more of the id"),
        };
        let creator = &self.silences[at].creator;
        ensure!(
            caller.role == Role::Admin || *creator == caller.user,
            "that silence is {creator}'s, so only they or an admin may end it"
        );
        Ok(self.silences.remove(at))
    }
}

impl From<Silence> for proto::Silence {
    fn from(Silence { id, filter, run, start_time, end_time, creator, comment }: Silence) -> Self {
        Self { id, filter: Some(filter.into()), run, start_time, end_time, creator, comment }
    }
}
