//! Who used which GPU, by the hour.

use std::collections::HashMap;

use gpuwatch_model::history::{Holder, QueryError, Tally, UsageGpu, UsageKey, UsageQuery};
use gpuwatch_proto::GetUsageResponse;
use rusqlite::{Connection, Result};

use crate::db::sql::{Sql, from_json, to_json};

pub fn add(db: &Connection, (hour, gpu, holder): &UsageKey, tally: &Tally) -> Result<()> {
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

pub fn read(
    db: &Connection,
    waiting: Vec<(UsageKey, Tally)>,
    query: &UsageQuery,
) -> Result<Result<GetUsageResponse, QueryError>> {
    let first_hour = db.value("SELECT min(hour) FROM usage", [])?.into_iter();
    let first_hour = first_hour.chain(waiting.iter().map(|((hour, ..), _)| *hour)).min();
    let mut totals = match query.open(first_hour) {
        Ok(totals) => totals,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let gpus = db.all(
        "SELECT gpus.id, hosts.name, gpus.name, labels,
             present AND hosts.name IN (SELECT value FROM json_each(?2))
         FROM hosts JOIN gpus ON host_id = hosts.id
         WHERE ?1 = '[]' OR hosts.name IN (SELECT value FROM json_each(?1))",
        [&query.hosts, &query.expected_hosts].map(to_json),
        |row| {
            let labels = from_json(row, 3)?;
            Ok((
                UsageGpu { id: row.get(0)?, host: row.get(1)?, model: row.get(2)?, labels },
                row.get(4)?,
            ))
        },
    )?;
    gpus.iter().filter(|(_, is_expected)| *is_expected).for_each(|(gpu, _)| totals.expect(gpu));
    let gpus = HashMap::<i64, &UsageGpu>::from_iter(gpus.iter().map(|(gpu, _)| (gpu.id, gpu)));

    let mut statement = db.prepare("SELECT * FROM usage WHERE hour >= ? AND hour < ?")?;
    let mut rows = statement.query([totals.hours.start, totals.hours.end])?;
    while let Some(row) = rows.next()? {
        let Some(gpu) = gpus.get(&row.get(1)?) else { continue };
        let user = Some(row.get::<_, String>(3)?).filter(|name| !name.is_empty());
        let holder = if row.get(2)? { Holder::User(user) } else { Holder::Nobody };
        let tally = Tally {
            seconds: row.get(4)?,
            rated_seconds: row.get(5)?,
            active_seconds: row.get(6)?,
            metered_seconds: row.get(7)?,
            joules: row.get(8)?,
        };
        totals.add(gpu, row.get(0)?, &holder, tally);
    }
    for ((hour, gpu, holder), tally) in waiting {
        if let Some(gpu) = gpus.get(&gpu.into()).filter(|_| totals.hours.contains(&hour)) {
            totals.add(gpu, hour, &holder, tally);
        }
    }
    Ok(totals.close())
}

pub fn expire(db: &Connection, cutoff: f64) -> Result<()> {
    db.run("DELETE FROM usage WHERE hour < ?", [(cutoff / 3600.0) as i64]).map(drop)
}
