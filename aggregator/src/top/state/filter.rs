//! The words typed after `/`. A thing is shown if every word matches it.

use gpuwatch_proto::{Gpu, Grouping, Host, Run, Word};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Text,
    User,
    Label,
    Model,
    State,
}

/// Such as `state:free,broken`.
struct Term {
    field: Field,
    /// Any may match. They are in lower case.
    values: Vec<String>,
    /// Written with `=`, to tell ann from anna.
    is_exact: bool,
}

pub struct Filter(Vec<Term>);

/// What a thing can be found by. Plain text looks in all of it.
type Searchable = Vec<(Field, String)>;

impl Filter {
    pub fn new(text: &str) -> Self {
        Self(text.to_lowercase().split_whitespace().filter_map(Term::new).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn shows_gpu(&self, host: &Host, gpu: &Gpu) -> bool {
        self.shows(|| [of_host(host), state_of(host), of_gpu(gpu)].concat())
    }

    pub fn shows_host(&self, host: &Host) -> bool {
        host.gpus.iter().any(|gpu| self.shows_gpu(host, gpu))
            || self.shows(|| [of_host(host), state_of(host)].concat())
    }

    pub fn shows_run(&self, run: &Run, host: Option<&Host>) -> bool {
        self.shows(|| {
            let mut facts = host.map(of_host).unwrap_or_default();
            let readings = host.iter().flat_map(|it| &it.gpus).flat_map(|it| &it.reading);
            let own = readings.filter(|it| it.index.is_some_and(|index| run.gpus.contains(&index)));
            facts.extend(all(Field::Model, own.flat_map(|it| &it.name)));
            facts.extend(all(Field::User, &run.user));
            facts.extend(all(Field::State, run.state().word().iter().chain(&run.outcome().word())));
            let texts = [&run.id, &run.host].into_iter().chain(&run.command).chain(&run.logs);
            facts.extend(all(Field::Text, texts));
            facts
        })
    }

    /// For a curve's name or a line of a log.
    pub fn shows_text(&self, text: &str) -> bool {
        self.shows(|| vec![(Field::Text, text.into())])
    }

    /// For a row of usage, which is of a user, a host, a model or a label.
    pub fn shows_row(&self, by: Grouping, name: &str, host: Option<&Host>) -> bool {
        self.shows(|| match by {
            Grouping::Host => host.map_or_else(|| vec![(Field::Text, name.into())], of_host),
            Grouping::Model => vec![(Field::Model, name.into())],
            Grouping::Label => vec![(Field::Label, name.into())],
            Grouping::User | Grouping::Unspecified => vec![(Field::User, name.into())],
        })
    }

    fn shows(&self, facts: impl FnOnce() -> Searchable) -> bool {
        if self.is_empty() {
            return true;
        }
        let facts: Searchable =
            facts().iter().map(|(field, it)| (*field, it.to_lowercase())).collect();
        self.0.iter().all(|term| facts.iter().any(|(field, fact)| term.matches(*field, fact)))
    }
}

impl Term {
    /// `None` for a word that has no value yet, so that nothing vanishes while it is typed.
    fn new(word: &str) -> Option<Self> {
        let (field, values) = match word.split_once([':', '=']) {
            Some(("user", values)) => (Field::User, values),
            Some(("label", values)) => (Field::Label, values),
            Some(("model", values)) => (Field::Model, values),
            Some(("state", values)) => (Field::State, values),
            _ => word.strip_prefix('@').map_or((Field::Text, word), |rest| (Field::Label, rest)),
        };
        let is_exact = word[..word.len() - values.len()].ends_with('=');
        let values: Vec<String> =
            values.split(',').filter(|it| !it.is_empty()).map(Into::into).collect();
        (!values.is_empty()).then_some(Self { field, values, is_exact })
    }

    fn matches(&self, field: Field, fact: &str) -> bool {
        self.values.iter().any(|value| match self.field {
            Field::Text => fact.contains(value),
            _ if field != self.field => false,
            _ if self.is_exact => fact == value,
            Field::Model => fact.contains(value),
            Field::User | Field::Label | Field::State => fact.starts_with(value),
        })
    }
}

fn of_host(host: &Host) -> Searchable {
    all(Field::Text, [&host.name]).chain(all(Field::Label, &host.labels)).collect()
}

fn state_of(host: &Host) -> Searchable {
    let state = match (host.online, host.connecting) {
        (true, _) => "online",
        (_, true) => "connecting",
        _ => "offline",
    };
    vec![(Field::State, state.into())]
}

fn of_gpu(gpu: &Gpu) -> Searchable {
    let processes = || gpu.reading.iter().flat_map(|it| &it.processes);
    all(Field::State, &gpu.state().word())
        .chain(all(Field::Model, gpu.reading.iter().flat_map(|it| &it.name)))
        .chain(all(Field::User, processes().flat_map(|it| &it.user)))
        .chain(all(Field::User, gpu.claim.iter().map(|it| &it.user)))
        .chain(all(Field::User, gpu.allocation.iter().flat_map(|it| &it.user)))
        .chain(all(Field::Text, processes().flat_map(|it| &it.command)))
        .collect()
}

fn all<'a>(
    field: Field,
    facts: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = (Field, String)> {
    facts.into_iter().map(move |fact| (field, fact.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::top::tests::{host, run};

    #[test]
    fn every_word_must_match_the_same_gpu() {
        let host = host("gpu1", &[Some("ann"), Some("anna"), None]);
        for (text, expected) in [
            ("", [true, true, true]),
            ("user: @ state:", [true, true, true]),
            ("PU1 @la label:lab model:100", [true, true, true]),
            ("user:ann", [true, true, false]),
            ("user=ann", [true, false, false]),
            ("user:nn", [false, false, false]),
            ("train.py", [true, true, false]),
            ("state:free", [false, false, true]),
            ("state:free,busy", [true, true, true]),
            ("state:free user:ann", [false, false, false]),
            ("state:offline", [false, false, false]),
            ("model:gpu1", [false, false, false]),
        ] {
            let filter = Filter::new(text);
            let shown: Vec<bool> = host.gpus.iter().map(|it| filter.shows_gpu(&host, it)).collect();
            assert_eq!(shown, expected, "{text}");
            assert_eq!(filter.shows_host(&host), expected.contains(&true), "{text}");
        }
    }

    #[test]
    fn a_host_with_no_gpus_is_found_by_its_own_facts() {
        let host = Host { online: false, ..host("gpu1", &[]) };
        let shown = ["state:off", "@lab", "state:free"].map(|it| Filter::new(it).shows_host(&host));
        assert_eq!(shown, [true, true, false]);
    }

    #[test]
    fn a_run_has_its_hosts_labels_and_its_gpus_model() {
        let (host, run) = (host("gpu1", &[Some("ann")]), run("3fa9", "gpu1"));
        let shows = |text| Filter::new(text).shows_run(&run, Some(&host));
        assert!(shows("3fa user:ann @lab model:h100 state:running train.py"));
        assert_eq!(["state:failed", "user:bo", "model:a100", "@cloud"].map(shows), [false; 4]);
    }
}
