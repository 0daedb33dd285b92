//! Processes as /proc shows them, and what they hold in memory.

use std::fs;

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// With spaces between its words.
    pub command: String,
}

impl Process {
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries.filter_map(|entry| Self::of(entry.file_name().to_str()?.parse().ok()?))
    }

    pub fn of(pid: u32) -> Option<Self> {
        let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?.replace('\0', " ");
        let process = Self { pid, parent: 0, command };
        Some(Self { parent: process.stat(4)? as u32, ..process })
    }

    /// A field of its `stat`, by its number in proc(5).
    pub fn stat(&self, field: usize) -> Option<u64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(field - 3)?.parse().ok()
    }

    /// Itself and its descendants.
    pub fn family(&self) -> Vec<Self> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten();
        let lists = threads.flatten().flat_map(|it| fs::read_to_string(it.path().join("children")));
        let lists = String::from_iter(lists);
        let children = lists.split_whitespace().filter_map(|pid| Self::of(pid.parse().unwrap()));
        [self.clone()].into_iter().chain(children.flat_map(|child| child.family())).collect()
    }

    /// Its own memory, and its share of what it shares. 0 once it has ended.
    pub fn pss_bytes(&self) -> u64 {
        self.bytes("smaps_rollup", "Pss:")
    }

    pub fn peak_resident_bytes(&self) -> u64 {
        self.bytes("status", "VmHWM:")
    }

    /// What it has allocated and touched, without its program's pages.
    pub fn anonymous_bytes(&self) -> u64 {
        self.bytes("status", "RssAnon:")
    }

    /// What it has written to files, and to sockets by any call but `send`.
    pub fn written_bytes(&self) -> u64 {
        let io = fs::read_to_string(format!("/proc/{}/io", self.pid)).unwrap();
        io.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap()
    }

    /// How many entries one of its directories in /proc has, such as "fd" or "task".
    pub fn count(&self, directory: &str) -> u64 {
        fs::read_dir(format!("/proc/{}/{directory}", self.pid)).map_or(0, |it| it.count() as u64)
    }

    fn bytes(&self, file: &str, key: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap_or_default();
        let kibibytes = text.lines().find_map(|line| line.strip_prefix(key));
        kibibytes.map_or(0, |it| 1024 * it.trim_end_matches("kB").trim().parse::<u64>().unwrap())
    }
}
