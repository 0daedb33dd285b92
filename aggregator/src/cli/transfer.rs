//! `aggregator put` and `aggregator get`.

use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use gpuwatch_deploy::Backoff;
use gpuwatch_proto::{
    FileFacts, GetRequest, HostSpec, PutFile, PutRequest, Receipt, get_response, put_request,
};
use gpuwatch_server::{names::Selector, settings::Settings};
use indicatif::HumanBytes;
use serde_json::json;
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
    time::sleep,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

use super::common::INTERRUPTED;
use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite, describe},
    render,
    signals::interruption,
};

const MESSAGE_BYTES: u64 = 256 << 10;

/// Copy a file to a host
///
/// It needs no SFTP. The copy is checked before it takes the place of what was there.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator put gpu1 train.py project/
  aggregator put gpu1 data.tar /scratch/me/data.tar")]
pub struct Put {
    /// Any that `ssh` reaches
    host: Selector,
    /// The file here
    local: PathBuf,
    /// A file or directory on the host: absolute, or from the account's home
    remote: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Copy a file from a host
///
/// It needs no SFTP. The copy is checked before it takes the place of what was there.
#[derive(Args)]
#[command(after_help = "Example:\n  aggregator get gpu1 runs/last/model.pt .")]
pub struct Get {
    /// Any that `ssh` reaches
    host: Selector,
    /// The file on the host: absolute, or from the account's home
    remote: String,
    /// A file or directory here
    local: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

enum Direction {
    There,
    Back,
}

impl Put {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let attempt = async |client: &Client, host| self.attempt(client, host).await;
        transfer(reach, &self.host, (Direction::There, self.json), attempt).await
    }

    async fn attempt(&self, client: &Client, host: HostSpec) -> Result<(Receipt, PathBuf)> {
        let cannot_read = || format!("cannot read {}", self.local.display());
        let about = tokio::fs::metadata(&self.local).await.with_context(cannot_read)?;
        if !about.is_file() {
            bail!(
                "{} is not a regular file. If it is a directory, tar it first; a stream can go through `aggregator exec`",
                self.local.display()
            );
        }
        let mut file = File::open(&self.local).await.with_context(cannot_read)?.take(about.len());
        let name = self.local.file_name().unwrap_or_default().to_string_lossy().into();
        let facts = FileFacts { name, size: about.len(), mode: about.permissions().mode() };
        let header = PutFile { host: Some(host), path: self.remote.clone(), facts: Some(facts) };

        let bar = render::transfer_bar(about.len());
        let (parts, requests) = mpsc::channel(1);
        let send = async {
            let mut part = put_request::Part::File(header);
            while parts.send(PutRequest { part: Some(part) }).await.is_ok() {
                let mut bytes = Vec::new();
                match (&mut file).take(MESSAGE_BYTES).read_to_end(&mut bytes).await {
                    Ok(0) => break,
                    Ok(count) => bar.inc(count as u64),
                    Err(error) => return anyhow!(error).context(cannot_read()),
                }
                part = put_request::Part::Data(bytes);
            }
            drop(parts);
            std::future::pending().await
        };
        let mut control = client.control();
        tokio::select! {
            reply = control.put(ReceiverStream::new(requests)) => {
                Ok((reply?.into_inner().receipt.unwrap_or_default(), self.local.clone()))
            }
            error = send => Err(error),
        }
    }
}

impl Get {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let attempt = async |client: &Client, host| self.attempt(client, host).await;
        transfer(reach, &self.host, (Direction::Back, self.json), attempt).await
    }

    async fn attempt(&self, client: &Client, host: HostSpec) -> Result<(Receipt, PathBuf)> {
        let request = GetRequest { host: Some(host), path: self.remote.clone() };
        let mut parts = client.control().get(request).await?.into_inner();
        let mut next = async || anyhow::Ok(parts.message().await?.and_then(|reply| reply.part));
        let Some(get_response::Part::Facts(facts)) = next().await? else {
            bail!("the server stopped before the host answered");
        };
        let path = self.place_for(&facts.name)?;
        let cannot_write = || format!("cannot write {}", path.display());
        let mut partial = tempfile::Builder::new();
        partial
            .prefix(".gpuwatch-")
            .permissions(Permissions::from_mode(facts.mode & 0o777 | 0o600));
        let partial = partial.tempfile_in(path.parent().unwrap_or(Path::new(".")));
        let (file, partial) = partial.with_context(cannot_write)?.into_parts();

        let (mut file, bar) = (File::from_std(file), render::transfer_bar(facts.size));
        loop {
            match next().await? {
                Some(get_response::Part::Data(bytes)) => {
                    file.write_all(&bytes).await.with_context(cannot_write)?;
                    bar.inc(bytes.len() as u64);
                }
                Some(get_response::Part::Receipt(receipt)) => {
                    file.flush().await.with_context(cannot_write)?;
                    file.sync_all().await.with_context(cannot_write)?;
                    partial.persist(&path).with_context(cannot_write)?;
                    return Ok((receipt, path));
                }
                _ => bail!("the server stopped before the file was whole"),
            }
        }
    }

    fn place_for(&self, name: &str) -> Result<PathBuf> {
        let path = if self.local.is_dir() { self.local.join(name) } else { self.local.clone() };
        if ["-", "/dev/stdout"].contains(&&*self.local.to_string_lossy()) {
            bail!(
                "a copy that is printed cannot be checked first. Use `aggregator exec HOST -- cat FILE`"
            );
        }
        if path.exists() && !path.is_file() {
            bail!("{} is not a regular file. Choose another name", path.display());
        }
        if !self.local.is_dir() && self.local.to_string_lossy().ends_with('/') {
            bail!("there is no directory {}. Create it first", self.local.display());
        }
        Ok(if path.is_symlink() { path.canonicalize().unwrap_or(path) } else { path })
    }
}

/// Makes attempts until one works, and reports it. An attempt also returns the local path.
async fn transfer(
    reach: ConnectOptions,
    host: &Selector,
    (direction, json): (Direction, bool),
    attempt: impl AsyncFn(&Client, HostSpec) -> Result<(Receipt, PathBuf)>,
) -> Result<ExitCode> {
    let settings = Settings::load()?;
    let host = HostResolver::new(&settings, &reach).one_to_use(host)?;
    let client = Client::connect(reach, Prerequisite::Control(std::slice::from_ref(&host))).await?;
    let mut retries = settings.ssh.limits().retries;
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(8));
    let attempts = async {
        loop {
            match attempt(&client, host.clone()).await {
                Err(error) if retries > 0 && may_pass(&error) => {
                    render::note(&format!("{}: {}. Trying again", host.name, describe(&error)));
                    retries -= 1;
                    sleep(backoff.next_delay()).await;
                }
                Err(error) if error.is::<Status>() => bail!("{}: {}", host.name, describe(&error)),
                outcome => break outcome,
            }
        }
    };
    // Dropping an attempt deletes its partial file.
    let interrupted = interruption()?;
    let (Receipt { path, bytes, sha256 }, local) = tokio::select! {
        outcome = attempts => outcome?,
        () = interrupted => return Ok(INTERRUPTED.into()),
    };
    if json {
        let local = local.to_string_lossy();
        render::print_json(
            &json!({ "host": host.name, "remote": path, "local": local, "bytes": bytes, "sha256": sha256 }),
        )?;
    } else {
        let checked = if sha256.is_some() { "size and SHA-256" } else { "size" };
        let (here, there) = (local.display().to_string(), format!("{}:{path}", host.name));
        let (from, to) =
            if let Direction::There = direction { (here, there) } else { (there, here) };
        render::note(&format!(
            "Copied {from} to {to}: {}, checked by {checked}",
            HumanBytes(bytes)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn may_pass(error: &anyhow::Error) -> bool {
    let is_the_hosts = |status: &&Status| std::error::Error::source(status).is_none();
    let status = error.downcast_ref::<Status>().filter(is_the_hosts);
    status.is_some_and(|status| [Code::Unavailable, Code::DataLoss].contains(&status.code()))
}
