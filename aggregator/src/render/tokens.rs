//! Tokens and sessions.

use gpuwatch_server::access::{Caller, Session, Token};
use jiff::{Timestamp, tz::TimeZone};

use super::table::Table;

pub fn tokens(tokens: &[Token]) -> String {
    if tokens.is_empty() {
        return "There is no token but your own. Make one with `aggregator token create USER`.\n"
            .into();
    }
    let mut table = Table::new(&["ID", "USER", "ROLE", "CREATED"]);
    for token in tokens {
        let day = local_time(token.create_time, "%F");
        table.push([token.id().into(), (*token.user).into(), (*token.role).into(), day.into()]);
    }
    table.render()
}

pub fn sessions(sessions: &[(Session, Caller)]) -> String {
    if sessions.is_empty() {
        return "No browser is logged in.\n".into();
    }
    let mut table = Table::new(&["ID", "USER", "ROLE", "TOKEN", "STARTED", "EXPIRES"]);
    for (session, holder) in sessions {
        table.push([
            session.id().into(),
            (*holder.user).into(),
            (*holder.role_name()).into(),
            session.token_id().into(),
            local_time(session.create_time, "%F %R").into(),
            local_time(session.expire_time, "%F %R").into(),
        ]);
    }
    table.render()
}

fn local_time(seconds: f64, format: &str) -> Option<String> {
    let time = Timestamp::from_second(seconds as i64).ok()?;
    Some(time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string())
}
