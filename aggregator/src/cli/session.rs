//! `aggregator session`.

use std::{fs, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use gpuwatch_server::{
    access::{Caller, Session, SessionFile, Tokens},
    clock::wall,
    settings::Settings,
    state_dir::StateDir,
    state_file::StateFile,
};
use serde_json::json;

use crate::render;

/// List and end the logins of browsers
///
/// Run it on the server's machine, as the account that runs the server. It takes effect at once.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator session list
  aggregator session revoke ana")]
pub struct Sessions {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// List the browsers that are logged in
    #[command(after_help = "Example:\n  aggregator session list --json")]
    List,
    /// Log browsers out, and end their streams. Their tokens go on working
    #[command(
        after_help = "Examples:\n  aggregator session revoke 3fa9c1d2\n  aggregator session revoke ana"
    )]
    Revoke {
        /// A session's id, or a user, for all of theirs
        #[arg(value_name = "ID|USER", required = true)]
        names: Vec<String>,
    },
}

impl Sessions {
    pub(super) fn run(self) -> Result<ExitCode> {
        let state = StateDir::locate()?;
        // There is none until a server has run, and then there is no session either.
        let own_token = fs::read_to_string(state.token_file()).unwrap_or_default();
        let owner = Caller::owner(&Settings::load()?.user);
        let tokens = Tokens::load(state.tokens(), own_token.trim(), owner)?;
        let live = |file: &SessionFile| {
            let current = file.sessions.iter().filter(|session| wall() < session.expire_time);
            let holder =
                |it: &Session| Some((it.clone(), tokens.holder_of_hash(&it.token_sha256)?));
            Vec::from_iter(current.filter_map(holder))
        };
        let sessions = match &self.action {
            Action::List => live(&SessionFile::read(&state.sessions())?),
            Action::Revoke { names } => SessionFile::edit(&state.sessions(), |file| {
                let named = named(live(file), names)?;
                file.sessions.retain(|kept| named.iter().all(|(it, _)| it.id() != kept.id()));
                Ok(named)
            })?,
        };
        if let Action::Revoke { .. } = self.action {
            for (session, Caller { user, .. }) in &sessions {
                render::note(&format!("{user}'s session {} is ended", session.id()));
            }
        } else if !self.json {
            render::print(&render::sessions(&sessions))?;
        }
        if self.json {
            let sessions = sessions.iter().map(|(session, holder)| {
                json!({
                    "id": session.id(), "user": holder.user, "role": holder.role_name(),
                    "token_id": session.token_id(),
                    "create_time": session.create_time, "expire_time": session.expire_time,
                })
            });
            render::print_json(&json!({ "sessions": Vec::from_iter(sessions) }))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn named(mut sessions: Vec<(Session, Caller)>, names: &[String]) -> Result<Vec<(Session, Caller)>> {
    let is_named = |(session, holder): &(Session, Caller), name: &String| {
        session.id() == name || holder.user == *name
    };
    ensure!(
        names.iter().all(|name| sessions.iter().any(|session| is_named(session, name))),
        "no session has that id or user, so none was ended. `aggregator session list` shows them"
    );
    sessions.retain(|session| names.iter().any(|name| is_named(session, name)));
    Ok(sessions)
}
