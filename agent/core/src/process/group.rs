//! What shows a job to be one host's part of a job on several.

use gpuwatch_proto::JobGroup;

use super::{Cgroup, Command, Environment};

const TORCH_PORT: &str = "29500";
const RENDEZVOUS_PORT: &str = "29400";
/// What torchrun tells its ranks when neither an option nor a variable names a master.
const DEFAULT_MASTERS: [&str; 2] = ["127.0.0.1", "localhost"];
const MAX_KEY_BYTES: usize = 512;

/// `members` are the launcher and then its ranks. Slurm's word comes first, since only that is
/// the same for `srun` and for all that it starts.
pub(super) fn of<'a>(
    command: &Command,
    cgroup: &Cgroup,
    mut members: impl Iterator<Item = &'a Environment> + Clone,
) -> Option<JobGroup> {
    // A launcher that reaches other hosts itself only inherits the step that it was typed in.
    let mut tasks = members.clone().skip(command.is_srun().into());
    let step = tasks.find_map(|it| it.number("SLURM_STEP_ID"));
    let step = step.filter(|_| members.clone().all(|it| mpi(it).is_none()));
    let by_slurm = slurm(command, cgroup, members.clone().next()?);
    let by_slurm = by_slurm.map(|group| JobGroup { step, is_srun: command.is_srun(), ..group });
    let mut masters = members.clone().filter_map(|it| it.get("MASTER_ADDR"));
    let has_default_master = masters.all(|master| DEFAULT_MASTERS.contains(&master));
    let by_ranks = || members.find_map(|it| mpi(it).or(torch(it)));
    let group = by_slurm.or_else(|| launcher(command, has_default_master)).or_else(by_ranks);
    group
        .filter(|group| group.master.iter().chain([&group.key]).all(|it| it.len() <= MAX_KEY_BYTES))
}

/// A step on one node is a job of its own, however many nodes its allocation has.
fn slurm(command: &Command, cgroup: &Cgroup, environment: &Environment) -> Option<JobGroup> {
    let job = environment.number("SLURM_JOB_ID").or(cgroup.slurm_job_id)?;
    let nodes = ["SLURM_STEP_NUM_NODES", "SLURM_JOB_NUM_NODES"];
    let is_on_one = nodes.iter().find_map(|name| environment.number(name)) == Some(1);
    let asks_for_one = command.is_srun()
        && ["-N", "-n", "--nodes", "--ntasks"].iter().any(|it| command.option(it) == Some("1"));
    (!is_on_one && !asks_for_one).then(|| group(format!("slurm {job}"), None))
}

/// By the options of torchrun, DeepSpeed or Accelerate.
fn launcher(command: &Command, has_default_master: bool) -> Option<JobGroup> {
    let any = |names: &[&str]| names.iter().find_map(|name| command.option(name));
    let size = any(&["--nnodes", "--num_machines", "--num_nodes", "--world_info"]);
    size.filter(|size| command.is_launcher() && !["1", "1:1"].contains(size))?;
    let node = any(&["--node_rank", "--machine_rank"]).and_then(|rank| rank.parse().ok());
    let (master, port) = match any(&["--rdzv_endpoint"]) {
        Some(endpoint) => match endpoint.rsplit_once(':') {
            Some((master, port)) if !port.ends_with(']') => (master, port),
            _ => (endpoint, RENDEZVOUS_PORT),
        },
        None => {
            // Only torchrun has this default. The others may have the address from a file.
            let default = any(&["--nnodes"]).filter(|_| has_default_master).map(|_| "localhost");
            let port = any(&["--master_port", "--main_process_port"]).unwrap_or(TORCH_PORT);
            (any(&["--master_addr", "--main_process_ip"]).or(default)?, port)
        }
    };
    let id = any(&["--rdzv_id"]).unwrap_or_default();
    Some(meeting(format!("rendezvous {port} {id}"), master, node))
}

/// By what a launcher tells each rank.
fn torch(environment: &Environment) -> Option<JobGroup> {
    let address = environment.get("MASTER_ADDR")?;
    let ranks = environment.number("WORLD_SIZE").filter(|ranks| *ranks > 1)?;
    let port = environment.get("MASTER_PORT").unwrap_or(TORCH_PORT);
    let node = ["GROUP_RANK", "CROSS_RANK", "NODE_RANK"].iter();
    let node = node.filter_map(|name| environment.number(name)).next();
    Some(meeting(format!("ranks {port} {ranks}"), address, node))
}

fn mpi(environment: &Environment) -> Option<JobGroup> {
    let here = environment.number("OMPI_COMM_WORLD_LOCAL_SIZE")?;
    environment.number("OMPI_COMM_WORLD_SIZE").filter(|all| *all > here)?;
    Some(group(format!("mpi {}", environment.get("PMIX_NAMESPACE")?), None))
}

fn group(key: String, node: Option<u32>) -> JobGroup {
    JobGroup { key, node, ..JobGroup::default() }
}

fn meeting(key: String, master: &str, node: Option<u32>) -> JobGroup {
    let master = master.trim_matches(['[', ']']).to_ascii_lowercase();
    JobGroup { master: vec![master], ..group(key, node) }
}
