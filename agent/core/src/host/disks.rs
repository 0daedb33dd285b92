//! Disk space. Asking a dead network mount never returns, so each mount is
//! probed on its own, off the sampling path, with one probe outstanding at most.

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_proto::{Disk, Disks};

/// The file that lists the mounts.
pub const MOUNTS: &str = "/proc/self/mounts";

const PERIOD: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_DISKS: usize = 32;

/// Filesystems that hold no one's data.
const SKIPPED_TYPES: &str = "autofs binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts \
    devtmpfs efivarfs fuse.gvfsd-fuse fuse.lxcfs fuse.portal fuse.snapfuse fusectl hugetlbfs \
    mqueue nfsd nsfs proc pstore ramfs rootfs rpc_pipefs securityfs selinuxfs squashfs sysfs tracefs";
const SKIPPED_TREES: &str = "/boot/ /dev/ /etc/ /proc/ /run/ /snap/ /sys/ /usr/bin/ /usr/lib/ \
    /var/lib/containers/ /var/lib/docker/ /var/lib/kubelet/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub total_bytes: u64,
    pub used_bytes: u64,
    pub available_bytes: u64,
}

/// Decides which mounts to probe and when, and keeps the answers.
#[derive(Default)]
pub struct DiskWatch {
    mounts: BTreeMap<String, Option<Result<Usage, String>>>,
    /// The probes that are outstanding, and since when.
    asked: BTreeMap<String, Duration>,
    next_round: Duration,
    reported: Option<Vec<Disk>>,
}

impl DiskWatch {
    pub fn is_due(&self, now: Duration) -> bool {
        now >= self.next_round
    }

    /// Takes the text of [`MOUNTS`], and returns the mount points to probe now.
    pub fn begin(&mut self, table: &str, now: Duration) -> Vec<String> {
        self.next_round = now + PERIOD;
        let mut before = std::mem::take(&mut self.mounts);
        for mount in worthwhile_mounts(table) {
            let usage = before.remove(&mount).flatten();
            self.mounts.insert(mount, usage);
        }
        let idle = self.mounts.keys().filter(|mount| !self.asked.contains_key(*mount));
        let idle: Vec<String> = idle.cloned().collect();
        self.asked.extend(idle.iter().map(|mount| (mount.clone(), now)));
        idle
    }

    pub fn finish(&mut self, mount: &str, usage: Result<Usage, String>) {
        self.asked.remove(mount);
        if let Some(known) = self.mounts.get_mut(mount) {
            *known = Some(usage);
        }
    }

    /// The disks, if they differ from the last that were returned.
    pub fn changes(&mut self, now: Duration) -> Option<Disks> {
        let disks = self.mounts.iter().filter_map(|(mount, usage)| {
            let hung = self.asked.get(mount).is_some_and(|asked| now >= *asked + PATIENCE);
            let usage =
                if hung { Err("the mount does not answer".into()) } else { usage.clone()? };
            let figure = |get: fn(&Usage) -> u64| usage.as_ref().ok().map(get);
            Some(Disk {
                mount: mount.clone(),
                total_bytes: figure(|usage| usage.total_bytes),
                used_bytes: figure(|usage| usage.used_bytes),
                available_bytes: figure(|usage| usage.available_bytes),
                error: usage.err(),
            })
        });
        let disks: Vec<Disk> = disks.filter(is_of_use).collect();
        (self.reported.as_ref() != Some(&disks))
            .then(|| Disks { disks: self.reported.insert(disks).clone() })
    }
}

/// A mount that holds nothing, lies under another or is closed to this account is not.
fn is_of_use(disk: &Disk) -> bool {
    let out_of_reach = ["No such file", "Permission denied"];
    disk.total_bytes != Some(0) && !out_of_reach.iter().any(|why| disk.error().starts_with(why))
}

/// One mount point for each filesystem: the one with the shortest path.
fn worthwhile_mounts(table: &str) -> Vec<String> {
    // A later mount hides an earlier one at the same point.
    let visible: BTreeMap<&str, (&str, &str)> = table
        .lines()
        .filter_map(|line| {
            let mut fields = line.split(' ');
            let (device, point, kind) = (fields.next()?, fields.next()?, fields.next()?);
            Some((point, (device, kind)))
        })
        .collect();
    let mut mounts: Vec<_> = visible
        .into_iter()
        .filter(|(point, (_, kind))| {
            let in_tree = |tree| format!("{point}/").starts_with(tree);
            let skipped = SKIPPED_TYPES.split(' ').any(|skipped| skipped == *kind)
                || SKIPPED_TREES.split(' ').any(in_tree);
            point.starts_with('/') && (!skipped || *point == "/dev/shm")
        })
        .collect();
    mounts.sort_by_key(|(point, _)| point.len());
    let mut devices = Vec::new();
    // A name such as "tmpfs" or "none" does not identify a filesystem.
    mounts.retain(|(_, (device, _))| {
        let repeated = device.contains('/') && devices.contains(device);
        devices.push(*device);
        !repeated
    });
    mounts.into_iter().take(MAX_DISKS).map(|(point, _)| unescape(point)).collect()
}

fn unescape(point: &str) -> String {
    point.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

/// Reads what `df -Pk MOUNT` prints. Both the device and the mount point may hold spaces.
pub fn parse_df(output: &str) -> Result<Usage, String> {
    let words: Vec<&str> = output.lines().skip(1).flat_map(str::split_whitespace).collect();
    let usage = words.windows(4).find_map(|words| {
        let [total, used, available, capacity] = words else { return None };
        let bytes = |kibibytes: &str| kibibytes.parse::<u64>().ok()?.checked_mul(1024);
        (capacity.ends_with('%') || *capacity == "-").then_some(())?;
        Some(Usage {
            total_bytes: bytes(total)?,
            used_bytes: bytes(used)?,
            available_bytes: bytes(available)?,
        })
    });
    usage.ok_or_else(|| output.rsplit(": ").next().unwrap_or(output).trim().into())
}
