//! Reads a run's curves: the model says where their points are, and the store has them.

use std::collections::{HashMap, HashSet};

use gpuwatch_model::{changes::SeriesId, charts};
use gpuwatch_proto::Curve;
use gpuwatch_store::CurveQuery;
use tonic::Status;

use crate::{database, engine::Engine};

/// In one reply.
const MAX_POINTS: u64 = 5_120_000;

/// How much of each curve a reader already has, by name: the series that it began with if the
/// reader knows that, and its count.
pub type Seen = HashMap<String, (Option<SeriesId>, u64)>;

/// The points that are not yet `seen` of these curves, or of all, with at most `limit` in each.
pub async fn read(
    engine: &Engine,
    run: &str,
    (names, limit): (&[String], usize),
    seen: &mut Seen,
) -> Result<Vec<Curve>, Status> {
    let found =
        engine.fleet.ask_of_run(run, |model, id| model.runs.curves(id, &model.registry)).await?;
    let (plans, unsaved) = found.unwrap_or_default();
    let (names, mut curves) = (HashSet::<&String>::from_iter(names), Vec::new());
    for plan in plans.into_iter().filter(|plan| names.is_empty() || names.contains(&plan.name)) {
        let series = plan.parts.first().map(|part| part.series);
        let from = match seen.insert(plan.name.clone(), (series, plan.count)) {
            Some((known, count))
                if known.is_none_or(|it| Some(it) == series) && count <= plan.count =>
            {
                count
            }
            _ => 0,
        };
        curves.extend((from < plan.count).then_some((plan, from)));
    }
    if curves.iter().map(|(plan, from)| (plan.count - from).min(limit as u64)).sum::<u64>()
        > MAX_POINTS
    {
        return Err(Status::out_of_range(format!(
            "that is more than the {MAX_POINTS} points that a reply holds. Name fewer curves, or give a lower max_points"
        )));
    }
    let query = CurveQuery { curves, limit, unsaved };
    let (points, query) =
        database::query(&engine.store, |queries| Ok((queries.curves(&query)?, query))).await?;
    let curves = query.curves.into_iter().zip(points).map(|((plan, _), points)| {
        charts::assign(Curve {
            name: plan.name,
            points,
            count: plan.count,
            restarts: plan.restarts,
            ..Curve::default()
        })
    });
    Ok(curves.collect())
}
