//! A launch is one start of a run: an attempt, or one on each host of a job that spans several.

use std::collections::BTreeMap;

use gpuwatch_proto::Node;

use super::{record::Attempt, table::JobKey};
use crate::registry::{HostId, Registry};

/// What the parts of one job have in common. One account's job never takes in another's.
pub(super) fn key(attempt: &Attempt) -> Option<String> {
    let group = attempt.job.group.as_ref()?;
    Some(format!("{:?} {}", attempt.user(), group.key))
}

/// Of launches with one key, oldest first, those that belong together. Each is named by one of its attempts.
pub(super) fn teams(launches: Vec<Vec<&Attempt>>) -> Vec<Vec<JobKey>> {
    let owned = |parts: Vec<&Attempt>| Vec::from_iter(parts.into_iter().cloned());
    let mut launches = Vec::from_iter(launches.into_iter().map(owned));
    name_masters(launches.iter_mut().flatten().collect());
    let mut teams: Vec<(Vec<JobKey>, Vec<Attempt>)> = Vec::new();
    for parts in launches {
        let name = Vec::from_iter(parts.first().map(JobKey::of));
        let fitting = teams.iter_mut().filter(|(_, team)| can_be_one(team, &parts));
        match fitting.max_by_key(|(_, team)| starts(team, &parts) || starts(&parts, team)) {
            Some((names, team)) => {
                names.extend(name);
                team.extend(parts);
            }
            None => teams.push((name, parts)),
        }
    }
    // Jobs that only share one host's allocation are not one job.
    teams.retain(|(_, team)| team.iter().any(|part| part.host != team[0].host));
    teams.into_iter().map(|(names, _)| names).collect()
}

/// One for each host, `first` first. Empty unless there are several.
pub(super) fn nodes(parts: &[&Attempt], first: HostId, registry: &Registry) -> Vec<Node> {
    if parts.iter().all(|part| part.host == parts[0].host) {
        return Vec::new();
    }
    let mut hosts = BTreeMap::<_, Vec<&Attempt>>::new();
    for part in parts {
        hosts.entry((part.host != first, registry.name(part.host))).or_default().push(part);
    }
    let node = |((_, host), parts): ((bool, &str), Vec<&Attempt>)| {
        let leader = parts.iter().min_by_key(|part| (!part.alive, part.job.gpus.is_empty()));
        let mut gpus = Vec::from_iter(parts.iter().flat_map(|part| part.job.gpus.iter().copied()));
        gpus.sort_unstable();
        gpus.dedup();
        let (pid, alive) =
            (leader.map(|part| part.process().pid), parts.iter().any(|part| part.alive));
        Node { host: host.into(), pid, gpus, alive }
    };
    hosts.into_iter().map(node).collect()
}

/// Gives the parts that meet at one host a name for it in common. A master's own addresses are
/// then dropped, since many hosts have one and the same, such as Docker's.
fn name_masters(mut parts: Vec<&mut Attempt>) {
    let mut masters = Vec::new();
    for Attempt { host, job, .. } in parts.iter_mut().map(|part| &mut **part) {
        if let Some(group) = job.group.as_mut().filter(|group| group.is_master) {
            let name = format!("host {host}");
            masters.push((std::mem::replace(&mut group.master, vec![name.clone()]), name));
        }
    }
    let groups = parts.into_iter().filter_map(|part| part.job.group.as_mut());
    for group in groups.filter(|group| !group.is_master) {
        let named = masters.iter().filter(|(names, _)| overlap(names, &group.master));
        group.master.extend(Vec::from_iter(named.map(|(_, name)| name.clone())));
    }
}

fn overlap(these: &[String], those: &[String]) -> bool {
    these.iter().any(|it| those.contains(it))
}

/// A job that comes after another on one host is the next launch, though the last lingers
/// elsewhere. Two hosts cannot both be the same node, and two Slurm steps are two jobs.
fn can_be_one(these: &[Attempt], those: &[Attempt]) -> bool {
    let agree = |a: &Attempt, b: &Attempt| {
        let Some((ours, theirs)) = a.job.group.as_ref().zip(b.job.group.as_ref()) else {
            return true;
        };
        let are_two_steps = ours.is_srun && theirs.is_srun
            || ours.step.zip(theirs.step).is_some_and(|(ours, theirs)| ours != theirs);
        let meet_apart = !ours.master.is_empty()
            && !theirs.master.is_empty()
            && !overlap(&ours.master, &theirs.master);
        !are_two_steps
            && !meet_apart
            && match a.host == b.host {
                true => a.alive && b.alive,
                false => ours.node.is_none() || ours.node != theirs.node,
            }
    };
    these.iter().all(|a| those.iter().all(|b| agree(a, b)))
}

/// Whether a launcher's command ends with a task's arguments, which tells whose `srun` it is.
fn starts(launchers: &[Attempt], tasks: &[Attempt]) -> bool {
    let mut arguments = tasks.iter().filter_map(|task| Some(task.command().split_once(' ')?.1));
    arguments.any(|arguments| launchers.iter().any(|it| it.command().ends_with(arguments)))
}
