//! `aggregator token`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, builder::PossibleValuesParser};
use gpuwatch_server::{
    access::{self, Token},
    clock::wall,
    state_dir::StateDir,
};
use serde_json::{Value, json};

use crate::render;

const MAX_USER_BYTES: usize = 256;

/// Make, list and revoke the tokens that let others use the server
///
/// Run it on the server's machine, as the account that runs the server. It takes effect at once.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator token create ana --role member
  aggregator token list
  aggregator token revoke ana")]
pub struct Tokens {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Print a new token. It cannot be shown again
    ///
    /// A viewer sees the fleet and curves. A member also reads the logs of their own runs. An
    /// admin may do everything.
    #[command(after_help = "Example:\n  aggregator token create ana --role member")]
    Create {
        /// Their account's name on the hosts, which says whose runs are their own
        #[arg(value_parser = user_name)]
        user: String,
        #[arg(long, default_value = "viewer", value_parser = PossibleValuesParser::new(["viewer", "member", "admin"]))]
        role: String,
    },
    /// List the tokens, without their secrets
    #[command(after_help = "Example:\n  aggregator token list --json")]
    List,
    /// Make tokens stop working, and end their streams
    #[command(
        after_help = "Examples:\n  aggregator token revoke 3fa9c1d2\n  aggregator token revoke ana"
    )]
    Revoke {
        /// A token's id, or a user, for all of theirs
        #[arg(value_name = "ID|USER", required = true)]
        names: Vec<String>,
    },
}

impl Tokens {
    pub(super) fn run(self) -> Result<ExitCode> {
        let file = StateDir::locate()?.tokens();
        match self.action {
            Action::Create { user, role } => {
                let secret = access::new_secret()?;
                let token = Token::new(&secret, user, role, wall());
                file.edit(|tokens| {
                    tokens.push(token.clone());
                    Ok(())
                })?;
                if self.json {
                    let mut about = describe(&token);
                    about["token"] = secret.into();
                    render::print_json(&about)?;
                } else {
                    render::note(&format!(
                        "{}. It is not shown again. Its holder sets GPUWATCH_TOKEN to:",
                        title(&token)
                    ));
                    render::print(&format!("{secret}\n"))?;
                }
            }
            Action::List if self.json => print_all(&file.read()?)?,
            Action::List => render::print(&render::tokens(&file.read()?))?,
            Action::Revoke { names } => {
                let revoked = file.edit(|tokens| take(tokens, &names))?;
                revoked
                    .iter()
                    .for_each(|token| render::note(&format!("{} is revoked", title(token))));
                if self.json {
                    print_all(&revoked)?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn take(tokens: &mut Vec<Token>, names: &[String]) -> Result<Vec<Token>> {
    let is_named = |token: &Token, name: &String| token.id() == name || token.user == *name;
    for name in names {
        ensure!(
            tokens.iter().any(|token| is_named(token, name)),
            "no token has that id or user, so none was revoked. `aggregator token list` shows them"
        );
    }
    Ok(tokens.extract_if(.., |token| names.iter().any(|name| is_named(token, name))).collect())
}

fn title(token: &Token) -> String {
    format!("{}'s {} token {}", token.user, token.role, token.id())
}

fn describe(token: &Token) -> Value {
    json!({ "id": token.id(), "user": token.user, "role": token.role, "create_time": token.create_time })
}

fn print_all(tokens: &[Token]) -> std::io::Result<()> {
    render::print_json(&json!({ "tokens": tokens.iter().map(describe).collect::<Vec<_>>() }))
}

fn user_name(text: &str) -> Result<String, String> {
    let is_odd = |char: char| char.is_whitespace() || char.is_control();
    if text.is_empty() || text.len() > MAX_USER_BYTES || text.contains(is_odd) {
        return Err("give an account's name, such as ana".into());
    }
    Ok(text.into())
}
