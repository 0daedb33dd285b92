//! Ways of looking at JSON that the tests share.

use gpuwatch_tests::{Host, Lab, eventually};
use serde_json::{Value, json};

/// Each curve's name, with the step and value of each point.
pub type Curves = Vec<(String, Vec<(Value, Value)>)>;

pub fn curves(json: &Value) -> Curves {
    let point = |point: &Value| (point["step"].clone(), point["value"].clone());
    let curve = |curve: &Value| {
        (text(&curve["name"]).into(), list(&curve["points"]).iter().map(point).collect())
    };
    list(&json["series"]).iter().map(curve).collect()
}

pub fn stored(lab: &Lab, run: &Value) -> Curves {
    curves(&lab.json(&["curves", text(&run["id"]), "--all"]))
}

/// Waits until the run's curves are what `parse` gives for a file on the host.
#[track_caller]
pub fn assert_equals_log(lab: &Lab, run: &Value, host: &Host, log: &str) {
    let parsed = curves(&lab.json(&["parse", host.path(log).to_str().unwrap()]));
    assert!(!parsed.is_empty());
    let length = |curves: &Curves| curves.iter().map(|(_, points)| points.len()).sum::<usize>();
    let stored =
        eventually(|| Quiet(stored(lab, run)), |stored| length(&stored.0) == length(&parsed));
    assert!(stored.0 == parsed, "the curves differ from the log's: {stored:?}");
}

/// The steps of a run's loss.
pub fn steps(lab: &Lab, run: &Value) -> Vec<u64> {
    let loss = stored(lab, run).into_iter().find(|(name, _)| name == "loss");
    loss.iter().flat_map(|(_, points)| points).map(|(step, _)| step.as_u64().unwrap()).collect()
}

/// How many points a run's loss has.
pub fn losses(run: &Value) -> u64 {
    let loss = list(&run["latest"]).iter().find(|curve| curve["name"] == "loss");
    loss.map_or(0, |curve| curve["count"].as_u64().unwrap())
}

/// Each run's state, and how many points its loss has.
pub fn outline(runs: &[Value]) -> Value {
    runs.iter().map(|run| json!([run["state"], losses(run)])).collect()
}

#[track_caller]
pub fn text(json: &Value) -> &str {
    json.as_str().unwrap_or_else(|| panic!("{json} is not text"))
}

#[track_caller]
pub fn list(json: &Value) -> &[Value] {
    json.as_array().unwrap_or_else(|| panic!("{json} is not a list"))
}

pub fn says(json: &Value, part: &str) -> bool {
    json.as_str().is_some_and(|text| text.contains(part))
}

/// Without NVML, Xids are known only if this machine's kernel.dmesg_restrict allows.
pub fn drop_xid_gap(gpu: &mut Value) {
    gpu["gaps"].as_array_mut().unwrap().retain(|gap| gap["figure"] != "xids");
}

/// Keeps a failure's message short.
struct Quiet(Curves);

impl std::fmt::Debug for Quiet {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        to.debug_map()
            .entries(self.0.iter().map(|(name, points)| (name, (points.len(), points.last()))))
            .finish()
    }
}
