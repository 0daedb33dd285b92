//! Containers' names, which only their runtimes know, and tell only some accounts.

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_proto::Container;

use crate::machine::Machine;

/// A daemon that was down may be back.
const RETRY: Duration = Duration::from_secs(300);
const MAX_QUESTIONS: usize = 2;
const MAX_NAME_BYTES: usize = 256;
const POD_AND_CONTAINER: &str =
    r#"{{.status.id}} {{index .status.labels "io.kubernetes.pod.name"}}/{{.status.metadata.name}}"#;

#[derive(Default)]
pub(super) struct Containers {
    /// By id: a name, or when to ask again.
    names: BTreeMap<String, Result<String, Duration>>,
}

impl Containers {
    /// Takes all that are in use. It asks a few questions at most, since a runtime may hang.
    pub async fn learn<M: Machine>(
        &mut self,
        machine: &mut M,
        containers: &[&Container],
        now: Duration,
    ) -> Result<(), M::Error> {
        self.names.retain(|id, _| containers.iter().any(|it| it.id == *id));
        for _ in 0..MAX_QUESTIONS {
            let is_due = |it: &&&Container| {
                self.names
                    .get(&it.id)
                    .is_none_or(|known| known.as_ref().is_err_and(|retry| now >= *retry))
            };
            let due = Vec::from_iter(containers.iter().filter(is_due));
            let Some(argv) = due.iter().find_map(|it| question(it)) else { break };
            let answer = machine.output(&argv).await?;
            // Where one question has had no answer, the others would wait as long.
            let is_settled = |it: &&&Container| {
                question(it).is_some_and(|its| its == argv || answer.is_none() && its[0] == argv[0])
            };
            for Container { id, .. } in due.into_iter().filter(is_settled) {
                let name = answer
                    .iter()
                    .flat_map(|it| it.lines())
                    .find_map(|line| line.strip_prefix(id)?.strip_prefix(' '));
                let name = name.filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
                self.names.insert(id.clone(), name.map(Into::into).ok_or(now + RETRY));
            }
        }
        Ok(())
    }

    pub fn name(&self, container: &mut Option<Box<Container>>) {
        if let Some(container) = container {
            container.name = self.names.get(&container.id).and_then(|name| name.clone().ok());
        }
    }
}

/// A command that prints lines of `ID NAME`.
pub fn question(container: &Container) -> Option<Vec<&str>> {
    Some(match container.runtime.as_deref()? {
        "kubernetes" => {
            vec![
                "crictl",
                "inspect",
                "-o",
                "go-template",
                "--template",
                POD_AND_CONTAINER,
                &container.id,
            ]
        }
        program => vec![program, "ps", "--no-trunc", "--format", "{{.ID}} {{.Names}}"],
    })
}
