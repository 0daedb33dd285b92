//! Fetches a run's curves a group at a time, so that neither side holds them all.

use std::collections::HashMap;

use anyhow::Result;
use async_stream::try_stream;
use futures_util::Stream;
use gpuwatch_core::compact::{KEPT_PER_BUCKET, MAX_POINTS};
use gpuwatch_proto::{Curve, GetCurvesRequest, Run};
use tonic::Code;

use super::FleetClient;

const GROUP_POINTS: u64 = 300_000;

/// The run that an id, a name or `host:gpu` stands for.
pub async fn look_up(fleet: &mut FleetClient, run: &str) -> Result<Run> {
    // An older server sends the curves anyway.
    let (run, max_points) = (run.into(), KEPT_PER_BUCKET as u32);
    let request = GetCurvesRequest { run, max_points, run_only: true, ..Default::default() };
    Ok(fleet.get_curves(request).await?.into_inner().run.unwrap_or_default())
}

/// The named curves, in that order. With a `max_points` of 0, each has every stored point.
pub fn fetch(
    mut fleet: FleetClient,
    run: &Run,
    names: Vec<String>,
    max_points: u32,
) -> impl Stream<Item = Result<Curve>> {
    try_stream! {
        for names in groups(run, names, max_points) {
            for curve in fetch_group(&mut fleet, &run.id, names, max_points).await? {
                yield curve;
            }
        }
    }
}

async fn fetch_group(
    fleet: &mut FleetClient,
    run: &str,
    mut names: Vec<String>,
    max_points: u32,
) -> Result<Vec<Curve>> {
    while !names.is_empty() {
        let request = GetCurvesRequest {
            run: run.into(),
            names: names.clone(),
            max_points,
            ..Default::default()
        };
        match fleet.get_curves(request).await {
            Ok(reply) => {
                let mut curves = reply.into_inner().curves;
                curves.sort_by_cached_key(|curve| names.iter().position(|it| *it == curve.name));
                return Ok(curves);
            }
            // A live run at its limit of curves drops one to make room for another.
            Err(status) if status.code() == Code::NotFound => {
                let (listed, before) = (look_up(fleet, run).await?.latest, names.len());
                names.retain(|name| listed.iter().any(|curve| curve.name == *name));
                if names.len() == before {
                    return Err(status.into());
                }
            }
            Err(status) => return Err(status.into()),
        }
    }
    Ok(Vec::new())
}

fn groups(run: &Run, names: Vec<String>, max_points: u32) -> Vec<Vec<String>> {
    let counts = HashMap::<_, _>::from_iter(run.latest.iter().map(|it| (&it.name, it.count)));
    let most = if max_points == 0 { MAX_POINTS as u64 } else { max_points.into() };
    let (mut groups, mut room) = (Vec::<Vec<String>>::new(), 0);
    for name in names {
        let points = counts.get(&name).map_or(most, |count| most.min(*count));
        match groups.last_mut().filter(|_| points <= room) {
            Some(group) => group.push(name),
            None => {
                groups.push(vec![name]);
                room = GROUP_POINTS;
            }
        }
        room = room.saturating_sub(points);
    }
    groups
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::LatestValue;

    use super::*;

    #[test]
    fn a_group_holds_300_000_points_of_those_that_will_be_sent() {
        let names = Vec::from_iter((0..40).map(|number| format!("m{number}")));
        let sizes = |count, max_points| {
            let latest =
                |name: &String| LatestValue { name: name.clone(), count, ..Default::default() };
            let run = Run { latest: names.iter().map(latest).collect(), ..Run::default() };
            let groups = groups(&run, names.clone(), max_points);
            assert_eq!(groups.concat(), names);
            Vec::from_iter(groups.iter().map(Vec::len))
        };
        assert_eq!(sizes(1_000_000, 0), [15, 15, 10]);
        assert_eq!(sizes(10_000, 0), [30, 10]);
        assert_eq!(sizes(1_000_000, 2000), [40]);
    }
}
