//! The tools and their arguments. A model reads every description here, the doc comments of fields too.

use gpuwatch_proto::RunState;
use rmcp::{
    model::{JsonObject, Tool, ToolAnnotations},
    schemars::{self, JsonSchema},
};
use serde::Deserialize;
use serde_json::json;

use super::text::Budget;

/// Many clients give up on a call after 60 s.
const WAIT_SECONDS: u32 = 45;
const LOG_LINES: u32 = 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolCall {
    RemoteGpu(RemoteGpu),
    FindFreeGpus(FindFreeGpus),
    ListRuns(ListRuns),
    RunCurves(RunCurves),
    WhyRun(WhyRun),
    TailLog(TailLog),
    WaitRun(WaitRun),
}

pub fn catalogue() -> Vec<Tool> {
    vec![
        tool::<RemoteGpu>(
            "remote_gpu",
            "Which GPUs are free on the watched machines, and who holds the rest. With one host, it \
             adds each GPU's load and memory, and the processes.",
        ),
        tool::<FindFreeGpus>(
            "find_free_gpus",
            "Picks a host and free GPUs for a job, and gives the variables that select \
             them. Use it just before starting a job. If nothing fits, it says what comes nearest. \
             It reserves nothing.",
        ),
        tool::<ListRuns>(
            "list_runs",
            "The training runs that are alive or ended in the last day, with id, state, progress \
             and latest loss. Use it to find a run, or to see whether anything has failed or \
             stalled. The user's own runs come first, and those in trouble before the others.",
        ),
        tool::<RunCurves>(
            "run_curves",
            "Whether a run is learning. For each metric in its log: the first, latest and best \
             values, the trend, any NaN or infinity, and an outline of the whole curve. Use it \
             rather than reading numbers from the log.",
        ),
        tool::<WhyRun>(
            "why_run",
            "Why a run failed, ended or stalled: when and at what step, the first real error with \
             its file and line, and what else happened on the host then. Use it before tail_log, \
             since a log's last lines are often only consequences.",
        ),
        tool::<TailLog>(
            "tail_log",
            "The last lines of a run's log, with secrets masked. Use it for what why_run and \
             run_curves do not tell, such as warnings or where a checkpoint was saved.",
        ),
        tool::<WaitRun>(
            "wait_run",
            "Blocks until a run finishes, fails, ends or stalls, then says how and why. Use it \
             rather than polling or sleeping. At the timeout it says how far the run has come, \
             and can be called again.",
        ),
    ]
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoteGpu {
    /// A host, a pattern (lab-*), a range (gpu[01-16]) or a label (@a100). By default, all.
    #[serde(default)]
    pub host: String,
    #[serde(default)]
    pub max_tokens: MaxTokens,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindFreeGpus {
    /// How many, all on one host.
    #[serde(default = "number::<1>", alias = "n")]
    pub count: u32,
    /// The least unused memory of each, in GB.
    #[serde(default)]
    pub memory_gb: f64,
    /// Part of the GPU's name, such as H100.
    #[serde(default)]
    pub model: String,
    /// Only GPUs that have been free for this long.
    #[serde(default)]
    pub idle_seconds: u32,
    /// Only on this host, pattern (lab-*) or label (@a100).
    #[serde(default)]
    pub host: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRuns {
    /// Only on this host, pattern (lab-*) or label (@a100).
    #[serde(default)]
    pub host: String,
    /// Only this account's.
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub state: State,
    #[serde(default)]
    pub max_tokens: MaxTokens,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCurves {
    pub run: RunName,
    /// Only the curves whose names contain one of these. By default, losses first.
    #[serde(default)]
    pub names: Vec<String>,
    #[serde(default)]
    pub max_tokens: MaxTokens,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhyRun {
    pub run: RunName,
    #[serde(default)]
    pub max_tokens: MaxTokens,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TailLog {
    pub run: RunName,
    /// At most this many lines.
    #[serde(default = "number::<LOG_LINES>")]
    pub lines: u32,
    /// Only the lines that contain this text, in any case, within the log's last megabyte.
    #[serde(default)]
    pub contains: String,
    /// Which of the run's logs, from 0.
    #[serde(default)]
    pub log: u32,
    #[serde(default)]
    pub max_tokens: MaxTokens,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitRun {
    pub run: RunName,
    /// The longest to wait, up to 86400. Many clients give up on a call after 60.
    #[serde(default = "number::<WAIT_SECONDS>", alias = "timeout")]
    pub timeout_seconds: u32,
}

/// The run's id or the start of it, its name, or host:gpu (gpu1:0).
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct RunName(pub String);

/// About how long the answer may be: 500, the default, to 10000.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct MaxTokens(u32);

impl MaxTokens {
    pub fn budget(&self) -> Budget {
        Budget::new(self.0)
    }
}

/// Only in this state. ended: gone, with no sign of success or failure. unknown: out of contact.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum State {
    #[default]
    Any,
    Running,
    Stalled,
    Finished,
    Failed,
    Ended,
    Unknown,
}

impl State {
    pub fn wanted(&self) -> Option<RunState> {
        Some(match self {
            Self::Any => return None,
            Self::Running => RunState::Running,
            Self::Stalled => RunState::Stalled,
            Self::Finished => RunState::Finished,
            Self::Failed => RunState::Failed,
            Self::Ended => RunState::Ended,
            Self::Unknown => RunState::Unknown,
        })
    }
}

impl ToolCall {
    /// `None` if there is no such tool.
    pub fn parse(tool: &str, mut arguments: JsonObject) -> Option<serde_json::Result<Self>> {
        // Some clients send null for every argument that is not given.
        arguments.retain(|_, value| !value.is_null());
        let exists = catalogue().iter().any(|it| it.name == tool);
        exists.then(|| serde_json::from_value(json!({ tool: arguments })))
    }
}

fn tool<Arguments: JsonSchema + 'static>(name: &'static str, description: &'static str) -> Tool {
    let tool = Tool::new(name, description, JsonObject::new()).with_input_schema::<Arguments>();
    // Rust's formats, such as "uint32", are no part of JSON Schema, and strict clients reject them.
    let mut schema = JsonObject::clone(&tool.input_schema);
    let properties = schema.get_mut("properties").and_then(|it| it.as_object_mut());
    for property in properties.into_iter().flat_map(|it| it.values_mut()) {
        property.as_object_mut().map(|it| it.shift_remove("format"));
    }
    let hints = ToolAnnotations::new().read_only(true).destructive(false).idempotent(true);
    Tool::new(name, description, schema).with_annotations(hints)
}

fn number<const N: u32>() -> u32 {
    N
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn parse(tool: &str, arguments: Value) -> Option<serde_json::Result<ToolCall>> {
        ToolCall::parse(tool, arguments.as_object().cloned().unwrap_or_default())
    }

    #[test]
    fn every_tool_can_be_called_and_every_argument_is_described() {
        for tool in catalogue() {
            let schema = tool.schema_as_json_value();
            let needs_a_run = schema["required"] == json!(["run"]);
            let arguments = if needs_a_run { json!({ "run": "3f" }) } else { json!({}) };
            parse(&tool.name, arguments).unwrap().unwrap();
            for (name, property) in schema["properties"].as_object().unwrap() {
                let is_plain = property["type"].is_string() && property["format"].is_null();
                assert!(is_plain && property["description"].is_string(), "{name}: {property}");
            }
        }
    }

    #[test]
    fn a_wrong_argument_is_named_with_the_right_ones() {
        let error = parse("remote_gpu", json!({ "hots": "a" })).unwrap().unwrap_err().to_string();
        assert_eq!(error, "unknown field `hots`, expected `host` or `max_tokens`");
        assert!(parse("remote_gpu", json!({ "host": null })).unwrap().is_ok());
        assert!(parse("kill_run", json!({})).is_none());
    }
}
