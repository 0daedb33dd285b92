//! Deletes old records and their logs. Each `run` does, since the agent and the recipes only read.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use gpuwatch_core::records::{RECORD_ENDING, Record};

use crate::host::{identify, read_text};

const KEPT_SECONDS: f64 = 30.0 * 86_400.0;
/// Of one host. A listing finds twice as many.
const MAX_JOBS: usize = 500;
const MAX_BYTES: u64 = 4 << 30;

/// One job's record and logs.
#[derive(Default)]
struct Files {
    paths: Vec<PathBuf>,
    bytes: u64,
    modified: i64,
}

/// `own` is the new job's record. Of other hosts that share the home, only age counts.
pub fn expire(own: &Path, now: f64) {
    let Some((own_host, hosts)) = own.parent().and_then(|it| Some((it, it.parent()?))) else {
        return;
    };
    for host in fs::read_dir(hosts).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let mut bytes = 0;
        for (count, (name, files)) in jobs_in(&host).into_iter().rev().enumerate() {
            bytes += files.bytes;
            let is_surplus = host == own_host && (count >= MAX_JOBS || bytes > MAX_BYTES);
            let is_old = now - files.modified as f64 > KEPT_SECONDS;
            let record = host.join(name + RECORD_ENDING);
            if (is_old || is_surplus) && record != own && !is_running(&record) {
                // Another `run` may be deleting them too. The directory goes only if it is empty.
                files.paths.iter().for_each(|path| drop(fs::remove_file(path)));
                let _ = fs::remove_dir(&host);
            }
        }
    }
}

/// By their names, which begin with the time that they started.
fn jobs_in(host: &Path) -> BTreeMap<String, Files> {
    let mut jobs = BTreeMap::<String, Files>::new();
    for entry in fs::read_dir(host).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some((name, "run" | "log" | "log.1")) = name.split_once('.') else { continue };
        let Ok(about) = entry.metadata() else { continue };
        let files = jobs.entry(name.into()).or_default();
        files.paths.push(entry.path());
        files.bytes += about.len();
        files.modified = files.modified.max(about.mtime());
    }
    jobs
}

fn is_running(record: &Path) -> bool {
    let record = Record::parse(&read_text(&record.to_string_lossy()));
    record.is_some_and(|it| it.exit.is_none() && identify(it.job.pid) == it.job)
}

#[cfg(test)]
mod tests {
    use std::{fs::File, process};

    use super::*;
    use crate::host::now;

    fn names(host: &Path) -> Vec<String> {
        jobs_in(host).into_keys().collect()
    }

    #[test]
    fn old_and_surplus_jobs_go_unless_they_still_run() {
        let runs = tempfile::tempdir().unwrap();
        let [here, there] = ["here", "there"].map(|host| runs.path().join(host));
        [&here, &there].iter().for_each(|host| fs::create_dir(host).unwrap());
        let job = identify(process::id());
        fs::write(here.join("1000-1.run"), Record { job, ..Record::default() }.opening()).unwrap();
        fs::write(here.join("notes.txt"), "").unwrap();
        for start in 1001..=1502 {
            for host in [&here, &there] {
                File::create(host.join(format!("{start}-1.log"))).unwrap();
            }
        }
        let own = here.join("1502-1.run");
        expire(&own, now());
        assert_eq!(names(&here)[..2], ["1000-1", "1003-1"]);
        assert_eq!([names(&here).len(), names(&there).len()], [501, 502]);

        File::create(here.join("1500-1.log.1")).unwrap().set_len(5 << 30).unwrap();
        expire(&own, now() + 29.0 * 86_400.0);
        assert_eq!(names(&here), ["1000-1", "1501-1", "1502-1"]);

        expire(&own, now() + 31.0 * 86_400.0);
        assert_eq!(names(&here), ["1000-1", "1502-1"]);
        assert!(here.join("notes.txt").exists() && !there.exists());
    }
}
