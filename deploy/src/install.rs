//! Puts the agent on a host, and takes it off again. The host's side is `install.sh`.

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};

use crate::{Remote, Shell, ShellError, quote};

const MAX_PLACES: usize = 6;

/// The agent, built for one architecture.
pub struct Agent {
    pub arch: &'static str,
    pub bytes: &'static [u8],
    sha256: String,
}

impl Agent {
    /// `arch` is what `uname -m` prints.
    pub fn new(arch: &'static str, bytes: &'static [u8]) -> Self {
        Self { arch, bytes, sha256: HEXLOWER.encode(digest(&SHA256, bytes).as_ref()) }
    }

    fn file_name(&self) -> String {
        format!("agent-{}-{}", self.arch, &self.sha256[..16])
    }
}

/// An agent that is in place and has been seen to run.
pub struct Installed {
    pub path: String,
    /// A link to it, which stays the same through upgrades.
    pub lasting_path: String,
    /// 0 if it was there already.
    pub uploaded_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    /// The shell still works, so the recipes can take over.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Shell(#[from] ShellError),
}

/// Finds the right agent on the host, or uploads it to the first place where it can run.
/// `progress` gets the bytes sent and the total.
pub async fn install(
    shell: &mut Shell,
    agents: &[Agent],
    mut progress: impl FnMut(usize, usize),
) -> Result<Installed, InstallError> {
    let Platform { system, arch, places } = Platform::ask(shell).await?;
    let Some(agent) = agents.iter().find(|agent| system == "Linux" && agent.arch == arch) else {
        return Err(InstallError::Refused(format!("this build has no agent for {system} {arch}")));
    };
    let (name, size) = (agent.file_name(), agent.bytes.len());
    let arguments = |place| format!("{} {name} {size} {}", quote(place), agent.sha256);
    let installed = |place, uploaded_bytes| Installed {
        path: format!("{place}/{name}"),
        lasting_path: format!("{place}/agent.{arch}"),
        uploaded_bytes,
    };

    for place in &places {
        if verdict(&shell.run(&format!("gw_adopt {}", arguments(place))).await?).is_ok() {
            return Ok(installed(place, 0));
        }
    }
    let mut refusals = Vec::new();
    for place in &places {
        let mut outcome = verdict(&shell.run(&format!("gw_prepare {}", quote(place))).await?);
        if outcome.is_ok() {
            let receive = format!("gw_receive {}", arguments(place));
            let sent = |bytes| progress(bytes, size);
            outcome = verdict(&shell.run_with_input(&receive, agent.bytes, sent).await?);
        }
        match outcome {
            Ok(()) => return Ok(installed(place, size)),
            Err(why) => refusals.push((place.as_str(), why)),
        }
    }
    Err(InstallError::Refused(explain(&refusals)))
}

/// Deletes the agent's files, except those that another host with the same home is using.
pub async fn uninstall(remote: &Remote) -> Result<(), InstallError> {
    // It follows the end of the host's link, and dropbear then sometimes ends a new session too.
    let was_ended = |error: &InstallError| {
        matches!(error, InstallError::Shell(ShellError::EndedAtOnce | ShellError::Closed(_)))
    };
    remote.retry(|| async { delete_files(&mut remote.shell().await?).await }, was_ended).await
}

async fn delete_files(shell: &mut Shell) -> Result<(), InstallError> {
    let places = Platform::ask(shell).await?.places;
    let script: String = places.iter().map(|dir| format!("gw_remove {}\n", quote(dir))).collect();
    match String::from_utf8_lossy(&shell.run(&script).await?).lines().next() {
        Some(problem) => Err(InstallError::Refused(brief(problem))),
        None => Ok(()),
    }
}

struct Platform {
    system: String,
    arch: String,
    places: Vec<String>,
}

impl Platform {
    /// Also defines the functions that the later steps call.
    async fn ask(shell: &mut Shell) -> Result<Self, ShellError> {
        let output = shell.run(concat!(include_str!("install.sh"), "gw_describe")).await?;
        let output = String::from_utf8_lossy(&output);
        let mut lines = output.lines();
        let [system, arch] = [(); 2].map(|()| brief(lines.next().unwrap_or_default()));
        let mut places: Vec<String> = Vec::new();
        for place in lines.filter(|line| line.starts_with('/')).take(MAX_PLACES) {
            if !places.iter().any(|known| known == place) {
                places.push(place.into());
            }
        }
        Ok(Self { system, arch, places })
    }
}

fn verdict(output: &[u8]) -> Result<(), String> {
    match String::from_utf8_lossy(output).trim() {
        "ok" => Ok(()),
        why => Err(brief(why)),
    }
}

fn brief(text: &str) -> String {
    text.chars().take(200).collect()
}

/// Places that failed for the same reason are named together.
fn explain(refusals: &[(&str, String)]) -> String {
    if refusals.is_empty() {
        return "the host has no home, /tmp or /dev/shm to put the agent in".into();
    }
    let groups: Vec<String> = refusals
        .chunk_by(|a, b| a.1 == b.1)
        .map(|group| {
            let places: Vec<&str> = group.iter().map(|(place, _)| *place).collect();
            format!("{}: {}", places.join(", "), group[0].1)
        })
        .collect();
    format!("the agent cannot run from {}", groups.join("; nor from "))
}
