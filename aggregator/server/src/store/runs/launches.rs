//! A launch is one start of a run: an attempt, or one on each host of a job that spans several.

use std::collections::BTreeSet;

use gpuwatch_proto::{Job, Node};
use prost::Message;
use rusqlite::{Connection, Result};

use super::joining;
use crate::store::db::sql::{Sql, message};

/// One attempt of a launch.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub host: String,
    /// That of the job's own account, if one has reported it.
    pub login: Option<String>,
    pub alive: bool,
    pub job: Job,
}

/// The parts of a run's latest launch, oldest first.
pub fn latest(db: &Connection, run: &str) -> Result<Vec<Part>> {
    let sql = "SELECT max(launch) FROM attempts WHERE run_id = ?";
    let launch: Option<i64> = db.first(sql, [run], |row| row.get(0))?.flatten();
    launch.map_or(Ok(Vec::new()), |launch| parts(db, launch))
}

/// Makes one launch, and so one run, of the live attempts with this `key` that belong together.
/// Returns the runs that this has changed or done away with.
pub fn gather(db: &Connection, key: &str) -> Result<BTreeSet<String>> {
    let sql = "SELECT DISTINCT launch FROM attempts WHERE alive AND group_key = ? ORDER BY launch";
    let with_parts = |launch| Ok((launch, parts(db, launch)?));
    let launches = db.all(sql, [key], |row| row.get(0))?.into_iter().map(with_parts);
    let mut launches = launches.collect::<Result<Vec<_>>>()?;
    name_masters(launches.iter_mut().flat_map(|(_, parts)| parts).collect());
    let mut teams: Vec<(Vec<i64>, Vec<Part>)> = Vec::new();
    for (launch, parts) in launches {
        let fitting = teams.iter_mut().filter(|(_, team)| can_be_one(team, &parts));
        match fitting.max_by_key(|(_, team)| starts(team, &parts) || starts(&parts, team)) {
            Some((launches, team)) => {
                launches.push(launch);
                team.extend(parts);
            }
            None => teams.push((vec![launch], parts)),
        }
    }
    let mut touched = BTreeSet::new();
    // Jobs that only share one host's allocation are not one job.
    for (launches, _) in teams.iter().filter(|(_, team)| spans_hosts(team)) {
        for other in &launches[1..] {
            let (whole, part) = (run_of(db, launches[0])?, run_of(db, *other)?);
            db.run("UPDATE attempts SET launch = ? WHERE launch = ?", [launches[0], *other])?;
            joining::join(db, &part, &whole)?;
            touched.extend([whole, part]);
        }
    }
    Ok(touched)
}

/// Gives a run the host and the job of the part that leads its latest launch.
pub fn choose_head(db: &Connection, run: &str) -> Result<()> {
    let host =
        db.first("SELECT host FROM runs WHERE id = ?", [run], |row| row.get::<_, String>(0))?;
    let precedence = |Part { job, host: its, .. }: &&Part| {
        let node = job.group.as_ref().and_then(|group| group.node);
        (node != Some(0), Some(its) != host.as_ref(), job.gpus.is_empty())
    };
    let parts = latest(db, run)?;
    let Some(Part { host, job, .. }) = parts.iter().min_by_key(precedence) else { return Ok(()) };
    let sql = "UPDATE runs SET host = ?, job = ? WHERE id = ?";
    db.run(sql, (host, job.encode_to_vec(), run)).map(drop)
}

/// One for each host, `first` first. Empty unless there are several.
pub fn nodes(parts: &[Part], first: &str) -> Vec<Node> {
    let hosts = BTreeSet::from_iter(parts.iter().map(|part| (part.host != first, &part.host)));
    let node = |(_, host): (bool, &String)| {
        let here = || parts.iter().filter(|part| part.host == *host);
        let leader = here().min_by_key(|part| (!part.alive, part.job.gpus.is_empty()));
        let gpus = BTreeSet::from_iter(here().flat_map(|part| part.job.gpus.clone()));
        Node {
            host: host.clone(),
            pid: leader.and_then(|part| part.job.id).map(|id| id.pid),
            gpus: gpus.into_iter().collect(),
            alive: here().any(|part| part.alive),
        }
    };
    hosts.into_iter().filter(|_| spans_hosts(parts)).map(node).collect()
}

/// The queue's view of a Slurm job is no part of it once its processes are known.
fn parts(db: &Connection, launch: i64) -> Result<Vec<Part>> {
    let sql = "SELECT host, login, alive, job FROM attempts WHERE launch = ? ORDER BY id";
    let mut parts = db.all(sql, [launch], |row| {
        let job = message(row, 3)?.unwrap_or_default();
        Ok(Part { host: row.get(0)?, login: row.get(1)?, alive: row.get(2)?, job })
    })?;
    let is_process = |part: &Part| !part.job.id.is_some_and(|id| id.from_slurm);
    if parts.iter().any(is_process) {
        parts.retain(is_process);
    }
    Ok(parts)
}

fn run_of(db: &Connection, launch: i64) -> Result<String> {
    db.query_row("SELECT run_id FROM attempts WHERE launch = ?", [launch], |row| row.get(0))
}

fn spans_hosts(parts: &[Part]) -> bool {
    parts.iter().any(|part| part.host != parts[0].host)
}

/// Gives the parts that meet at one host a name for it in common. A master's own addresses are
/// then dropped, since many hosts have one and the same, such as Docker's.
fn name_masters(mut parts: Vec<&mut Part>) {
    let mut masters = Vec::new();
    for Part { host, job, .. } in parts.iter_mut().map(|part| &mut **part) {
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
fn can_be_one(these: &[Part], those: &[Part]) -> bool {
    let agree = |a: &Part, b: &Part| {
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
fn starts(launchers: &[Part], tasks: &[Part]) -> bool {
    fn command(part: &Part) -> &str {
        part.job.search.as_ref().map_or("", |search| &search.subject)
    }
    let mut arguments = tasks.iter().filter_map(|task| Some(command(task).split_once(' ')?.1));
    arguments.any(|arguments| launchers.iter().any(|it| command(it).ends_with(arguments)))
}
