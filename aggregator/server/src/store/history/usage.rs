//! The books of who used which GPU, by the hour.

use std::collections::HashMap;

use gpuwatch_proto::GetUsageResponse;
use rusqlite::{Connection, Result};

use crate::{
    history::{Asset, Holder, Refusal, Tally, UsageQuery},
    store::db::sql::Sql,
};

pub fn add(db: &Connection, (hour, gpu, holder): (i64, u32, &Holder), tally: &Tally) -> Result<()> {
    let Tally { seconds, rated_seconds, active_seconds, metered_seconds, joules } = tally;
    let user = if let Holder::User(Some(name)) = holder { name } else { "" };
    let is_held = *holder != Holder::Nobody;
    db.run(
        "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET
             seconds = seconds + ?5, rated_seconds = rated_seconds + ?6, active_seconds = active_seconds + ?7,
             metered_seconds = metered_seconds + ?8, joules = joules + ?9",
        (hour, gpu, is_held, user, seconds, rated_seconds, active_seconds, metered_seconds, joules),
    )
    .map(drop)
}

pub fn read(db: &Connection, query: &UsageQuery) -> Result<Result<GetUsageResponse, Refusal>> {
    let first_hour = db.first("SELECT min(hour) FROM usage", [], |row| row.get(0))?.flatten();
    let mut account = match query.open(first_hour) {
        Ok(account) => account,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let assets = db.all(
        "SELECT gpus.id, hosts.name, gpus.name, labels,
             present AND hosts.name IN (SELECT value FROM json_each(?2))
         FROM hosts JOIN gpus ON host_id = hosts.id
         WHERE ?1 = '[]' OR hosts.name IN (SELECT value FROM json_each(?1))",
        [&query.hosts, &query.expected_hosts].map(|names| serde_json::json!(names).to_string()),
        |row| {
            let labels = serde_json::from_str(row.get_ref(3)?.as_str()?).unwrap_or_default();
            Ok((
                Asset { id: row.get(0)?, host: row.get(1)?, model: row.get(2)?, labels },
                row.get(4)?,
            ))
        },
    )?;
    assets
        .iter()
        .filter(|(_, is_expected)| *is_expected)
        .for_each(|(asset, _)| account.expect(asset));
    let assets =
        HashMap::<i64, &Asset>::from_iter(assets.iter().map(|(asset, _)| (asset.id, asset)));

    let mut statement = db.prepare("SELECT * FROM usage WHERE hour >= ? AND hour < ?")?;
    let mut rows = statement.query([account.hours.start, account.hours.end])?;
    while let Some(row) = rows.next()? {
        let Some(asset) = assets.get(&row.get(1)?) else { continue };
        let (
            hour,
            _,
            is_held,
            user,
            seconds,
            rated_seconds,
            active_seconds,
            metered_seconds,
            joules,
        ) = <(_, i64, bool, String, _, _, _, _, _)>::try_from(row)?;
        let holder = if is_held {
            Holder::User(Some(user).filter(|it| !it.is_empty()))
        } else {
            Holder::Nobody
        };
        account.add(
            asset,
            hour,
            &holder,
            Tally { seconds, rated_seconds, active_seconds, metered_seconds, joules },
        );
    }
    Ok(account.close())
}

pub fn expire(db: &Connection, cutoff: f64) -> Result<()> {
    db.run("DELETE FROM usage WHERE hour < ?", [(cutoff / 3600.0) as i64]).map(drop)
}
