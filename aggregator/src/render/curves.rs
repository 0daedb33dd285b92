//! How curves are exported, and the words for what a view of them leaves out.

use gpuwatch_proto::Curve;
use gpuwatch_server::words::harmless_line;
use serde::Serialize;

/// The most curves that a view draws without being asked for them by name.
pub const MAX_DRAWN: usize = 40;
const NAMED_EXAMPLES: usize = 3;

/// A curve in JSON.
#[derive(Serialize)]
pub struct Series {
    #[serde(flatten)]
    curve: Curve,
    thinned: bool,
}

impl From<Curve> for Series {
    fn from(curve: Curve) -> Self {
        Self { thinned: curve.is_thinned(), curve }
    }
}

/// Such as "thinned to 2000 of 50000 points". `None` for a whole curve.
pub fn thinning(curve: &Curve) -> Option<String> {
    curve
        .is_thinned()
        .then(|| format!("thinned to {} of {} points", curve.points.len(), curve.count))
}

/// A paragraph about the curves that are not drawn, if there are any.
pub fn not_drawn(names: &[String], advice: &str) -> String {
    if names.is_empty() {
        return String::new();
    }
    format!("\n{} not drawn: {}. {advice}\n", counted(names), harmless_line(&examples(names)))
}

/// One line for all the curves that an export has thinned.
pub fn thinned_export(names: &[String], given: u64, logged: u64) -> Option<String> {
    (!names.is_empty()).then(|| {
        let (curves, names) = (counted(names), examples(names));
        format!("{curves} thinned, to {given} of {logged} points, with the extremes kept: {names}")
    })
}

fn counted(names: &[String]) -> String {
    if names.len() == 1 { "1 curve is".into() } else { format!("{} curves are", names.len()) }
}

fn examples(names: &[String]) -> String {
    let (shown, rest) = names.split_at(names.len().min(NAMED_EXAMPLES));
    shown.join(", ") + if rest.is_empty() { "" } else { " and others" }
}
