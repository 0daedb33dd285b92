//! Which run a person means by the start of an id, a name or `host:gpu`.

use std::collections::BTreeSet;

use gpuwatch_proto::{Run, RunState, Word};
use gpuwatch_store::Queries;
use tonic::Status;

use crate::{clock::wall, database, engine::Engine};

const SHOWN_CANDIDATES: usize = 6;

/// A whole id is looked for first, then a match among the listed runs, and then among older ones.
/// Last comes the id of a job that has since become part of another run.
pub async fn find(Engine { fleet, store, .. }: &Engine, text: &str) -> Result<Run, Status> {
    if let Some(run) = fleet.ask_of_run(text, |model, id| model.run(id, wall())).await? {
        return Ok(run);
    }
    let (wanted, own_text) = (Wanted::new(text), text.to_owned());
    let (listed, host) = fleet
        .ask(move |model| {
            let wanted = Wanted::new(&own_text);
            let listed =
                Vec::from_iter(model.each_run(&[]).filter(|run| wanted.matches(run)).cloned());
            (listed, wanted.gpu.and_then(|(host, _)| model.registry.id(host)))
        })
        .await?;
    if !listed.is_empty() {
        return wanted.choose(listed);
    }
    let own_text = text.to_owned();
    let search = move |queries: &Queries| {
        Ok([queries.runs_starting_with(&own_text)?, queries.runs_like(&own_text, host)?].concat())
    };
    let (ids, own_text) = (
        BTreeSet::from_iter(fleet.load(database::query(store, search).await?).await?),
        text.to_owned(),
    );
    let [older, heirs] = fleet
        .ask(move |model| {
            let ids = [Vec::from_iter(ids), model.runs.heirs(&own_text)];
            ids.map(|ids| Vec::from_iter(ids.iter().filter_map(|id| model.run(id, wall()))))
        })
        .await?;
    match <[Run; 1]>::try_from(heirs) {
        Ok([heir]) if !older.iter().any(|run| wanted.matches(run)) => Ok(heir),
        _ => wanted.choose(older),
    }
}

struct Wanted<'a> {
    text: &'a str,
    /// The host and index, if the text has the form of `host:gpu`.
    gpu: Option<(&'a str, u32)>,
}

impl<'a> Wanted<'a> {
    fn new(text: &'a str) -> Self {
        let gpu = text.rsplit_once(':').and_then(|(host, gpu)| Some((host, gpu.parse().ok()?)));
        Self { text, gpu }
    }

    fn matches(&self, run: &Run) -> bool {
        let is_name = [Some(&*run.name), run.name.strip_suffix(".py")].contains(&Some(self.text));
        !self.text.is_empty() && (run.id.starts_with(self.text) || is_name || self.is_gpu_of(run))
    }

    fn is_gpu_of(&self, run: &Run) -> bool {
        self.gpu.is_some_and(|(host, gpu)| run.gpus_on(host).contains(&gpu))
    }

    fn choose(&self, mut runs: Vec<Run>) -> Result<Run, Status> {
        runs.retain(|run| self.matches(run));
        let last_seen = |run: &Run| run.end_time.unwrap_or(run.start_time);
        runs.sort_by(|a, b| last_seen(b).total_cmp(&last_seen(a)));
        if runs.iter().any(may_be_live) {
            runs.retain(may_be_live);
        } else if runs.iter().all(|run| self.is_gpu_of(run)) {
            runs.truncate(1);
        }
        match <[Run; 1]>::try_from(runs) {
            Ok([run]) => Ok(run),
            Err(runs) if runs.is_empty() => Err(self.not_found()),
            Err(runs) => Err(self.ambiguous(&runs)),
        }
    }

    fn not_found(&self) -> Status {
        let what = match self.gpu {
            Some((host, gpu)) => format!("no run has been seen on GPU {gpu} of {host:?}"),
            None => format!("no run's id starts with {:?}, and none has that name", self.text),
        };
        Status::not_found(format!("{what}. `aggregator runs` lists them"))
    }

    fn ambiguous(&self, runs: &[Run]) -> Status {
        let describe = |run: &Run| {
            let gpu = run.gpus.first().map(|gpu| format!(":{gpu}")).unwrap_or_default();
            let state = run.state().word().unwrap_or_default();
            format!("{} ({} on {}{gpu}, {state})", run.id, run.name, run.host)
        };
        let mut choices = Vec::from_iter(runs.iter().take(SHOWN_CANDIDATES).map(describe));
        choices.extend((runs.len() > SHOWN_CANDIDATES).then(|| "others".into()));
        let choices = choices.join(" or ");
        Status::invalid_argument(format!("{:?} could be {choices}. Give its id", self.text))
    }
}

/// A process on a host that is out of contact may be. A quiet log with no known process is not.
fn may_be_live(run: &Run) -> bool {
    run.end_time.is_none() && (run.has_job() || run.state() != RunState::Unknown)
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Node;

    use super::*;

    fn run(id: &str, name: &str, (host, gpu): (&str, u32), end_time: Option<f64>) -> Run {
        let state = if end_time.is_some() { RunState::Ended } else { RunState::Running };
        Run {
            id: id.into(),
            name: name.into(),
            host: host.into(),
            gpus: vec![gpu],
            pid: Some(1),
            state: state.into(),
            end_time,
            ..Run::default()
        }
    }

    fn choose(text: &str) -> String {
        let unknown = RunState::Unknown.into();
        let node = |host: &str, gpu| Node { host: host.into(), gpus: vec![gpu], ..Node::default() };
        let runs = vec![
            run("aa01", "train.py", ("gpu1", 0), Some(9.0)),
            run("aa02", "train.py", ("gpu1", 0), None),
            Run { pid: None, state: unknown, ..run("aa03", "train.py", ("gpu1", 7), None) },
            run("bb01", "sweep", ("gpu1", 1), Some(1.0)),
            run("bb02", "sweep", ("gpu1", 1), Some(2.0)),
            run("cc01", "eval.py", ("gpu2", 0), None),
            Run { state: unknown, ..run("cc02", "eval.py", ("gpu2", 0), None) },
            Run {
                nodes: vec![node("[::1]:22", 2), node("gpu3", 5)],
                ..run("dd01", "fold:1", ("[::1]:22", 2), None)
            },
        ];
        Wanted::new(text).choose(runs).map_or_else(|error| error.message().into(), |run| run.id)
    }

    #[test]
    fn the_only_match_wins_or_the_only_live_one_or_a_gpus_latest() {
        for (texts, id) in [
            (&["aa01"][..], "aa01"),
            (&["a", "train.py", "train", "gpu1:0"], "aa02"),
            (&["gpu1:1"], "bb02"),
            (&["d", "fold:1", "[::1]:22:2", "gpu3:5"], "dd01"),
        ] {
            texts.iter().for_each(|text| assert_eq!(choose(text), id, "{text}"));
        }
    }

    #[test]
    fn anything_else_is_an_error_that_says_what_there_is() {
        for (text, error) in [
            ("sweep", "be bb02 (sweep on gpu1:1, ended) or bb01 (sweep on gpu1:1, ended). Give"),
            ("eval", "cc01 (eval.py on gpu2:0, running) or cc02 (eval.py on gpu2:0, unknown)"),
            ("gpu2:0", "\"gpu2:0\" could be cc01"),
            ("gpu2:1", "no run has been seen on GPU 1 of \"gpu2\""),
            ("tra", "none has that name"),
            ("", "none has that name"),
        ] {
            assert!(choose(text).contains(error), "{}", choose(text));
        }
    }
}
