//! `/proc/PID/cgroup`, which tells what started a process.

use gpuwatch_proto::Container;

const CONTAINER_ID_DIGITS: usize = 64;
/// What a path has in it, and the runtime that this shows. Kubernetes may itself use Docker.
const RUNTIMES: [(&str, &str); 3] =
    [("kubepods", "kubernetes"), ("libpod", "podman"), ("docker", "docker")];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cgroup {
    pub in_slurm: bool,
    /// From 26.05 on, Slurm puts an opaque id in its place.
    pub slurm_job_id: Option<u32>,
    pub container: Option<Box<Container>>,
}

impl Cgroup {
    /// Takes version 1 or 2: lines of `NUMBER:CONTROLLERS:PATH`.
    pub fn parse(text: &str) -> Self {
        let mut cgroup = Self::default();
        for path in text.lines().filter_map(|line| line.splitn(3, ':').nth(2)) {
            let mut below_slurm = false;
            for name in path.split('/') {
                // Beside the jobs, `system` holds Slurm's own daemons.
                cgroup.in_slurm |= below_slurm && name != "system";
                if let Some(number) = name.strip_prefix("job_").filter(|_| below_slurm) {
                    cgroup.slurm_job_id = number.parse().ok();
                }
                if let Some(id) = container_id(name) {
                    let runtime = RUNTIMES.iter().find(|(sign, _)| path.contains(sign));
                    let runtime = runtime.map(|(_, runtime)| (*runtime).into());
                    cgroup.container =
                        Some(Box::new(Container { id: id.into(), runtime, name: None }));
                }
                below_slurm |= is_slurms(name);
            }
        }
        cgroup
    }
}

/// The id in a directory's name, such as `ID`, `docker-ID.scope` or `libpod-ID.scope`.
pub(crate) fn container_id(name: &str) -> Option<&str> {
    name.split(|char: char| !char.is_ascii_hexdigit()).find(|it| it.len() == CONTAINER_ID_DIGITS)
}

fn is_slurms(name: &str) -> bool {
    name == "slurm" || name.starts_with("slurm_") || name.ends_with("slurmstepd.scope")
}
