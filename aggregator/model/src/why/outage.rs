//! Whether anybody was watching when a run ended. If not, its `end_time` is only when that was found.

use std::ops::Range;

use gpuwatch_proto::{EventKind, GetHistoryResponse, Run};

use super::context::HostContext;

/// An end that is found this soon after an outage may have come during it.
const CATCHING_UP_SECONDS: f64 = 10.0;
/// A shorter gap is a slow reading, and blurs the end no more than the interval does.
const LEAST_GAP_SECONDS: f64 = 10.0;

/// When the outage began that hid the run's end, if one did.
pub fn before_end(run: &Run, context: &HostContext) -> Option<f64> {
    let end = run.end_time.filter(|_| !context.is_end_timed)?;
    let outages = [in_readings(context, end), in_events(context, end)].into_iter().flatten();
    // A run that began in an outage is known only because it was alive after that.
    let hiding = outages.filter(|it| run.start_time < it.start && !outlived(run, context, it));
    hiding.map(|outage| outage.start).reduce(f64::min)
}

/// Whether the run's end may lie in an outage that began before these readings do.
pub fn begins_too_late(readings: &GetHistoryResponse, run: &Run) -> bool {
    let first = covered(readings).first().map_or(f64::INFINITY, |stretch| stretch.start);
    run.end_time.is_some_and(|end| end - first <= CATCHING_UP_SECONDS)
}

/// The stretches of time that readings cover without a gap.
fn covered(readings: &GetHistoryResponse) -> Vec<Range<f64>> {
    let (mut stretches, mut follows) = (Vec::<Range<f64>>::new(), false);
    for (at, time) in readings.times.iter().enumerate() {
        let known = readings.series.iter().filter_map(|series| series.seconds.get(at));
        let seconds = known.copied().fold(0.0, f64::max);
        let step = f64::from(readings.step_seconds);
        match stretches.last_mut() {
            _ if seconds == 0.0 => {}
            Some(stretch) if follows => stretch.end = time + seconds.min(step),
            _ => stretches.push((time + step - seconds)..(time + step)),
        }
        follows = seconds > 0.0;
    }
    stretches
}

/// Only the readings show that no server was running.
fn in_readings(context: &HostContext, end: f64) -> Option<Range<f64>> {
    let stretches = if context.is_recorded() { covered(&context.readings) } else { Vec::new() };
    let interval = context.live.as_ref().and_then(|host| host.interval).unwrap_or_default();
    let starts = stretches.iter().skip(1).map(|next| next.start).chain([f64::INFINITY]);
    let gaps = stretches.iter().zip(starts).map(|(before, next)| before.end..next.min(end));
    gaps.filter(|gap| gap.end - gap.start >= LEAST_GAP_SECONDS + interval)
        .find(|gap| end - gap.end <= CATCHING_UP_SECONDS)
}

fn in_events(context: &HostContext, end: f64) -> Option<Range<f64>> {
    let times = |kind| context.events.iter().filter(move |it| it.kind() == kind).map(|it| it.time);
    let gone = times(EventKind::HostGone).filter(|time| *time < end).reduce(f64::max)?;
    let back = times(EventKind::HostBack).filter(|time| *time > gone).fold(end, f64::min);
    // Contact is found to be lost some time after the last reading.
    let read = covered(&context.readings).into_iter().map(|it| it.end).rfind(|time| *time <= gone);
    let since = read.filter(|read| gone - read <= 2.0 * CATCHING_UP_SECONDS).unwrap_or(gone);
    let has_rebooted =
        times(EventKind::Reboot).any(|time| time > gone) && !context.is_of_this_boot();
    (end - back <= CATCHING_UP_SECONDS || has_rebooted).then_some(since..back)
}

/// Whether its user was seen on its GPUs after the outage, and to leave them as it ended.
fn outlived(run: &Run, context: &HostContext, outage: &Range<f64>) -> bool {
    let last_reading = context.readings.times.last().copied().unwrap_or_default();
    context.holdings.iter().any(|held| {
        let gpu = held.gpu.as_ref().and_then(|gpu| gpu.index);
        let is_its = held.user == run.user && gpu.is_some_and(|gpu| context.gpus.contains(&gpu));
        is_its && (outage.end..run.end_time().min(last_reading)).contains(&held.end_time)
    })
}
