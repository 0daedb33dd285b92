//! Where the login finds a file that a process in a container knows by another path.

use std::collections::BTreeMap;

use crate::{
    host::{is_within, unescape},
    machine::{Machine, OpenFiles},
    process::JobTree,
};

/// Only root may enter these, though a container's own account may read what it has from there.
const RUNTIME_TREES: [&str; 4] =
    ["/var/lib/containerd", "/var/lib/containers", "/var/lib/docker", "/var/lib/kubelet"];

/// The mount namespaces of one job's processes, by name. Each job has its own, since the paths
/// may lead through one of its processes.
#[derive(Default)]
pub(super) struct Views(Vec<(String, View)>);

/// One mount namespace, as the login sees into it.
struct View {
    /// A process in it.
    pid: u32,
    /// Each of its mounts, with where the login has the same directory, if it has.
    mounts: Vec<(Mount, Option<String>)>,
}

/// A line of `/proc/PID/mountinfo`.
struct Mount {
    id: u32,
    device: String,
    /// The directory of its filesystem that it shows.
    root: String,
    point: String,
}

impl Views {
    /// Gives the job's files, and those of whatever reads its pipe, the paths that the login has for them.
    pub async fn translate<M: Machine>(
        &mut self,
        machine: &mut M,
        job: &JobTree,
        open: &mut BTreeMap<u32, OpenFiles>,
    ) -> Result<(), M::Error> {
        self.0.retain(|(_, view)| job.members.contains(&view.pid));
        for pid in job.members.iter().copied().chain(job.pipe_readers()) {
            let Some(files) = open.get_mut(&pid) else { continue };
            let Some(name) = files.namespace.as_ref().map(|it| it.name.clone()) else { continue };
            if job.members.contains(&pid) && self.0.iter().all(|(known, _)| *known != name) {
                self.0.push((name.clone(), View::read(machine, pid).await?));
            }
            self.0.iter().filter(|(known, _)| *known == name).for_each(|it| it.1.translate(files));
        }
        Ok(())
    }

    /// An absolute path on the job's command line.
    pub fn locate(&self, path: &str) -> String {
        self.0.first().map_or(path.into(), |(_, view)| view.locate(path))
    }
}

impl View {
    async fn read<M: Machine>(machine: &mut M, pid: u32) -> Result<Self, M::Error> {
        let theirs = machine.output(&["cat", &format!("/proc/{pid}/mountinfo")]).await?;
        let ours = machine.output(&["cat", "/proc/self/mountinfo"]).await?;
        Ok(Self::new(pid, &theirs.unwrap_or_default(), &ours.unwrap_or_default()))
    }

    fn new(pid: u32, theirs: &str, ours: &str) -> Self {
        let ours = Vec::from_iter(ours.lines().filter_map(Mount::parse));
        let find = |mount: &Mount| {
            let same = ours
                .iter()
                .filter(|it| it.device == mount.device && is_within(&mount.root, &it.root));
            let paths = same.filter_map(|it| {
                let path = moved(&mount.root, &it.root, &it.point);
                let is_open = !RUNTIME_TREES.iter().any(|tree| is_within(&path, tree));
                // Another mount may lie over it.
                (is_open && innermost(&ours, |it| it, &path)?.id == it.id).then_some(path)
            });
            paths.min_by_key(|path| (*path != mount.point, path.len()))
        };
        let mounts = theirs.lines().filter_map(Mount::parse).map(|mount| {
            let ours = find(&mount);
            (mount, ours)
        });
        Self { pid, mounts: mounts.collect() }
    }

    /// A path that outlasts the container if there is one, as there is for a bind mount.
    fn locate(&self, path: &str) -> String {
        match innermost(&self.mounts, |(mount, _)| mount, path) {
            Some((mount, Some(ours))) => moved(path, &mount.point, ours),
            _ => format!("/proc/{}/root{path}", self.pid),
        }
    }

    /// A file that was opened outside and handed in, as by `apptainer exec … >log`, has our path already.
    fn translate(&self, files: &mut OpenFiles) {
        let Some(namespace) = files.namespace.take() else { return };
        if files.cwd != "/" {
            files.cwd = self.locate(&files.cwd);
        }
        for (fd, link) in files.links.iter_mut().filter(|(_, link)| OpenFiles::is_file(link)) {
            if self.mounts.iter().any(|(mount, _)| namespace.mounts.contains(&(*fd, mount.id))) {
                *link = self.locate(link);
            }
        }
    }
}

impl Mount {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(' ');
        let (id, device) = (fields.next()?.parse().ok()?, fields.nth(1)?.into());
        Some(Self { id, device, root: unescape(fields.next()?), point: unescape(fields.next()?) })
    }
}

/// Of two at one point, the later hides the earlier.
fn innermost<'a, T>(all: &'a [T], mount: fn(&T) -> &Mount, path: &str) -> Option<&'a T> {
    all.iter().filter(|it| is_within(path, &mount(it).point)).max_by_key(|it| mount(it).point.len())
}

/// `path` lies within `from`.
fn moved(path: &str, from: &str, to: &str) -> String {
    let rest = path[from.trim_end_matches('/').len()..].trim_end_matches('/');
    Some(format!("{}{rest}", to.trim_end_matches('/')))
        .filter(|it| !it.is_empty())
        .unwrap_or("/".into())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::machine::Namespace;

    const OURS: &str = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
        21 20 0:40 /lab /home rw - nfs nas:/lab rw\n\
        22 20 0:50 / /var/lib/docker/overlay2/3f/merged rw - overlay overlay rw\n\
        23 20 0:41 / /scratch rw - tmpfs tmpfs rw";
    const THEIRS: &str = "90 80 0:50 / / rw - overlay overlay rw\n\
        91 90 0:40 /lab/me/my\\040runs /work rw - nfs nas:/lab rw\n\
        92 91 0:60 / /work/tmp rw - tmpfs tmpfs rw\n\
        93 90 8:1 /var/lib/docker/volumes/v/_data /volume rw - ext4 /dev/sda1 rw\n\
        94 90 8:1 /scratch /hidden rw - ext4 /dev/sda1 rw\n\
        95 90 8:1 / /host rw - ext4 /dev/sda1 rw";

    #[test]
    fn a_bind_mount_leads_to_our_own_path_and_all_else_through_the_process() {
        let view = View::new(7, THEIRS, OURS);
        for (theirs, ours) in [
            ("/work/a/train.log", "/home/me/my runs/a/train.log"),
            ("/work", "/home/me/my runs"),
            ("/host/srv/x.log", "/srv/x.log"),
            ("/workspace/x.log", "/proc/7/root/workspace/x.log"),
            ("/work/tmp/x.log", "/proc/7/root/work/tmp/x.log"),
            ("/volume/x.log", "/proc/7/root/volume/x.log"),
            ("/hidden/x.log", "/proc/7/root/hidden/x.log"),
        ] {
            assert_eq!(view.locate(theirs), ours);
        }
    }

    #[test]
    fn a_file_that_was_handed_in_keeps_its_path() {
        let links = [(1, "/home/me/out.log"), (2, "pipe:[3]"), (4, "/work/in.log")];
        let mut files = OpenFiles {
            cwd: "/work".into(),
            links: links.map(|(fd, link)| (fd, link.into())).into(),
            namespace: Some(Namespace { mounts: vec![(1, 21), (4, 91)], ..Namespace::default() }),
            ..OpenFiles::default()
        };
        View::new(7, THEIRS, OURS).translate(&mut files);
        let links = [1, 2, 4].map(|fd| files.link(fd).unwrap());
        assert_eq!(links, ["/home/me/out.log", "pipe:[3]", "/home/me/my runs/in.log"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_path_is_located_at_an_absolute_one(
            tables in prop::array::uniform2(r"([12] 1 0:[12] (/[aé]?){1,3} (/[aé]?){1,3}\n){0,4}"),
            path in "(/[aé]){1,3}",
        ) {
            prop_assert!(View::new(7, &tables[0], &tables[1]).locate(&path).starts_with('/'));
        }
    }
}
