//! Writes calls to the shell's functions. Whatever comes from a host or a user is quoted here.

use std::{collections::BTreeSet, time::Duration};

use gpuwatch_core::{
    host::{LoadMeter, MOUNT_PATIENCE, MOUNTS, MountCalls, OWN_CGROUPS},
    machine::{CONTEXT_DEVICES, Forecast, GPU_DEVICES, GpuUse, Identity, Listing, Read},
    process::{Environment, PID_NAMESPACE},
    slurm,
};
use gpuwatch_deploy::quote;
use gpuwatch_proto::Start;

use super::gpus::search_path;

/// One thing that the logic asks of a host.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Stat(u32),
    Identity(u32),
    Uses(GpuUse, u32),
    OpenFiles(u32),
    List(Listing),
    Read(Read),
    Output(Vec<String>),
}

impl Question {
    pub fn output(argv: &[&str]) -> Self {
        Self::Output(argv.iter().copied().map(String::from).collect())
    }

    /// Reads come first: a listing must be no older than the read that it explains.
    pub fn all(reads: impl Iterator<Item = Read>, forecast: Forecast) -> Vec<Self> {
        let mut questions: Vec<Self> = reads.map(Self::Read).collect();
        questions.extend(forecast.stats.into_iter().map(Self::Stat));
        questions.extend(forecast.open_files.into_iter().map(Self::OpenFiles));
        questions.extend(forecast.listings.into_iter().map(Self::List));
        questions.extend(forecast.commands.into_iter().map(Self::Output));
        questions
    }
}

/// Defines the functions, and asks what stays the same.
pub fn opening(marker: &str, start: &Start) -> String {
    let library = [
        include_str!("recipes.sh"),
        include_str!("questions.sh"),
        include_str!("reads.sh"),
        include_str!("gpus.sh"),
    ];
    let login = format!("gw_login {OWN_CGROUPS} {PID_NAMESPACE} {}\n", GPU_DEVICES.join(" "));
    let (library, path) = (library.join("\n"), search_path(&start.path));
    let slurm =
        start.slurm.map(|_| format!("gw_has_slurm {}\n", slurm::PROGRAM)).unwrap_or_default();
    format!("M={marker}\n{library}\n{path}{login}{slurm}{}", surroundings())
}

pub fn surroundings() -> String {
    format!("gw_surroundings {MOUNTS}\n")
}

pub fn load(meter: &LoadMeter) -> String {
    format!("gw_files {}\n", words(load_files(meter)))
}

pub fn poll(meter: &LoadMeter, watched: &BTreeSet<u32>) -> String {
    let stats = watched.iter().map(|pid| format!("/proc/{pid}/stat"));
    format!("gw_poll {}\n", words(load_files(meter).chain(stats)))
}

/// The globs are our own, and are meant to be expanded.
fn load_files(meter: &LoadMeter) -> impl Iterator<Item = String> {
    meter.paths().map(|path| quote(&path)).chain(meter.interfaces.wanted_files().map(Into::into))
}

pub fn disk(tag: u64, mount: &str) -> String {
    format!("gw_background {tag} df -Pk {}\n", quote(mount))
}

pub fn background(tag: u64, argv: &[String]) -> String {
    format!("gw_background {tag} {}\n", words(argv.iter().map(|word| quote(word))))
}

/// Asks the questions within a deadline, and keeps clear of where a call is stuck.
/// `then` runs only if none has hung.
pub fn ask(
    (tag, questions): (u64, &[&Question]),
    (calls, now): (&MountCalls, Duration),
    then: &str,
) -> String {
    let mount = |question: &Question| match question {
        Question::Read(read) => Some(calls.remote_mount(&read.path).unwrap_or("local logs")),
        _ => None,
    };
    let mut body = String::new();
    for group in questions.chunk_by(|a, b| mount(a) == mount(b)) {
        let calls = group.iter().map(|question| call(question));
        match mount(group[0]) {
            Some(place) => {
                let reads = String::from_iter(calls.map(|words| format!(" \\\n        {words}")));
                body += &format!("    gw_reads {}{reads} || return\n", quote(place));
            }
            None => body.extend(calls.map(|call| format!("    {call}; gw_next || return\n"))),
        }
    }
    let hung =
        calls.hung(now).map(|place| format!("{}/\"$M\"", quote(place.trim_end_matches('/'))));
    format!(
        "gw_hung=\"$M\"{}\ngw_questions() {{\n{body}}}\nif gw_ask {tag} {}; then :\n{then}fi\n",
        hung.collect::<String>(),
        MOUNT_PATIENCE.as_secs()
    )
}

/// For a read, only its words: reads are asked together.
fn call(question: &Question) -> String {
    match question {
        Question::Stat(pid) => format!("gw_stat {pid}"),
        Question::Identity(pid) => format!(
            "gw_identity {pid} {} '{}'",
            Identity::MAX_CMDLINE_BYTES,
            Environment::NAMES.join("|")
        ),
        Question::Uses(GpuUse::Any, pid) => format!("gw_opens {pid} '{}'", GPU_DEVICES.join("|")),
        Question::Uses(GpuUse::Context, pid) => {
            format!("gw_maps {pid} '{}'", CONTEXT_DEVICES.join("|"))
        }
        Question::OpenFiles(pid) => format!("gw_open_files {pid}"),
        Question::List(listing) => list(listing),
        Question::Read(it) => read(it),
        Question::Output(argv) => format!("gw_output {}", words(argv.iter().map(|it| quote(it)))),
    }
}

fn list(Listing { root, depth, names }: &Listing) -> String {
    let skipped = any_name([".*"].into_iter().chain(Listing::SKIPPED));
    let wanted =
        if names.is_empty() { String::new() } else { any_name(names.iter().map(String::as_str)) };
    let (root, limit) = (quote(root), Listing::MAX_FILES);
    format!("gw_list {root} {depth} {limit} -type d {skipped} -prune -o -type f {wanted}")
}

fn read(Read { path, owner, offset, limit, unless, .. }: &Read) -> String {
    let owner = owner.map_or("'*'".into(), |uid| uid.to_string());
    let stamp =
        unless.map_or("none".into(), |it| format!("'{} {} {}'", it.inode, it.size, it.modified));
    format!("{} {owner} {offset} {} {stamp}", quote(path), limit.bytes())
}

fn any_name<'a>(globs: impl Iterator<Item = &'a str>) -> String {
    // To `find`, a backslash escapes; in our globs it is a plain character.
    let tests: Vec<String> =
        globs.map(|glob| format!("-name {}", quote(&glob.replace('\\', r"\\")))).collect();
    format!("'(' {} ')'", tests.join(" -o "))
}

fn words(words: impl Iterator<Item = String>) -> String {
    words.collect::<Vec<_>>().join(" ")
}
