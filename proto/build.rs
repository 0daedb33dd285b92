//! Generates the Rust code for `gpuwatch/v1/*.proto`, with no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;
use prost_build::{Config, Service, ServiceGenerator};

const FILES: &str = "agent alerts control fleet history readings runs sharing slurm summary why";

/// The messages that `--json` prints.
const JSON_MESSAGES: &str = "Alert AlertFilter Delivery DestinationTest ListAlertsResponse Silence \
    Candidate Curve Disk Evidence Gap Gpu GpuProcess GpuReading Host \
    HostLoad LatestValue Login MigInstance NetworkRate Point Progress Run Search Snapshot Xid \
    FleetEvent GetHistoryResponse Holding RecordedGpu Series Cost ModelCount Problem Summary User \
    Cause ExplainRunResponse Finding Node RunEvent Stall Claim Container GetUsageResponse Miss Obstacle \
    Offer Release Slurm SlurmGpus SlurmJob SlurmNode Usage";

/// The fields whose JSON is not what serde would derive.
const JSON_FIELDS: &[(&str, &str)] = &[
    ("Alert.kind", r#"serialize_with = "crate::json::word::<AlertKind, _>""#),
    ("Alert.outcome", r#"serialize_with = "crate::json::word::<Outcome, _>""#),
    ("Alert.severity", r#"serialize_with = "crate::json::word::<Severity, _>""#),
    ("Cause.outcome", r#"serialize_with = "crate::json::word::<Outcome, _>""#),
    ("Curve.chart", "skip"),
    ("Curve.split", "skip"),
    ("Delivery.state", r#"serialize_with = "crate::json::word::<DeliveryState, _>""#),
    ("Delivery.status", r#"serialize_with = "crate::json::word::<AlertStatus, _>""#),
    ("ExplainRunResponse.run", "flatten"),
    ("Finding.kind", r#"serialize_with = "crate::json::word::<FindingKind, _>""#),
    ("FleetEvent.kind", r#"serialize_with = "crate::json::word::<EventKind, _>""#),
    ("Gap.figure", r#"serialize_with = "crate::json::word::<Figure, _>""#),
    ("GetUsageResponse.by", r#"serialize_with = "crate::json::word::<Grouping, _>""#),
    ("Gpu.reading", "flatten"),
    ("Gpu.sparkline", "skip"),
    ("Gpu.state", r#"serialize_with = "crate::json::word::<GpuState, _>""#),
    ("GpuProcess.kind", r#"serialize_with = "crate::json::word::<ProcessKind, _>""#),
    ("GpuReading.compute_mode", r#"serialize_with = "crate::json::word::<ComputeMode, _>""#),
    ("Host.load", "flatten"),
    ("Host.mode", r#"serialize_with = "crate::json::word::<Mode, _>""#),
    ("LatestValue.value", r#"serialize_with = "crate::json::number""#),
    ("Login.mode", r#"serialize_with = "crate::json::word::<Mode, _>""#),
    ("Login.transport", r#"serialize_with = "crate::json::word::<Transport, _>""#),
    ("Point.value", r#"serialize_with = "crate::json::number""#),
    ("Problem.kind", r#"serialize_with = "crate::json::word::<ProblemKind, _>""#),
    ("Problem.severity", r#"serialize_with = "crate::json::word::<Severity, _>""#),
    ("Release.claim", "flatten"),
    ("Run.outcome", r#"serialize_with = "crate::json::word::<Outcome, _>""#),
    ("Run.state", r#"serialize_with = "crate::json::word::<RunState, _>""#),
    ("RunEvent.kind", r#"serialize_with = "crate::json::word::<EventKind, _>""#),
    ("Stall.kind", r#"serialize_with = "crate::json::word::<StallKind, _>""#),
    ("Summary.availability", r#"serialize_with = "crate::json::word::<Availability, _>""#),
    ("Usage.steps", "skip"),
    ("Xid.cause", r#"serialize_with = "crate::json::word::<XidCause, _>""#),
];

/// Large fields that are seldom set, in messages that a server holds by the thousand.
const BOXED_FIELDS: &str = "Alert.cause Gpu.allocation Gpu.claim GpuProcess.container Host.slurm \
    Job.container Job.slurm LogSummary.cause LogSummary.last_error Run.cause Run.container \
    Run.slurm RunEvent.cause";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=gpuwatch");
    let descriptors =
        protox::compile(FILES.split(' ').map(|name| format!("gpuwatch/v1/{name}.proto")), ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut config = Config::new();
    config
        .btree_map([".gpuwatch.v1.Offer"])
        .bytes([".gpuwatch.v1.Packed"])
        .enum_attribute(".", "#[allow(clippy::large_enum_variant)]")
        .message_attribute(".gpuwatch.v1.ProcessId", "#[derive(PartialOrd, Ord)]");
    for field in BOXED_FIELDS.split_whitespace() {
        config.boxed(format!(".gpuwatch.v1.{field}"));
    }
    if env::var_os("CARGO_FEATURE_GRPC").is_some() {
        let side = || tonic_prost_build::configure().build_transport(false);
        config.service_generator(Box::new(Services {
            clients: side().build_server(false).service_generator(),
            servers: side().build_client(false).service_generator(),
            agents: side()
                .build_client(false)
                .codec_path("crate::small_codec::SmallCodec")
                .service_generator(),
        }));
    }
    if env::var_os("CARGO_FEATURE_JSON").is_some() {
        for message in JSON_MESSAGES.split_whitespace() {
            let path = format!(".gpuwatch.v1.{message}");
            config.message_attribute(path, "#[derive(serde::Serialize)]");
        }
        // Silences are kept in a JSON file.
        config.message_attribute(
            ".gpuwatch.v1.AlertFilter",
            "#[derive(serde::Deserialize)] #[serde(default)]",
        );
        for (field, attribute) in JSON_FIELDS {
            let path = format!(".gpuwatch.v1.{field}");
            config.field_attribute(path, format!("#[serde({attribute})]"));
        }
    }
    Ok(config.compile_fds(descriptors)?)
}

/// The usual ones, except that the server sends the fleet as it is already encoded.
struct Services {
    clients: Box<dyn ServiceGenerator>,
    servers: Box<dyn ServiceGenerator>,
    /// For the server that agents call.
    agents: Box<dyn ServiceGenerator>,
}

impl ServiceGenerator for Services {
    fn generate(&mut self, mut service: Service, code: &mut String) {
        self.clients.generate(service.clone(), code);
        for method in &mut service.methods {
            if ["GetFleet", "WatchFleet"].contains(&method.proto_name.as_str()) {
                method.output_type.insert_str(0, "Encoded");
            }
        }
        let servers =
            if service.name == "AgentService" { &mut self.agents } else { &mut self.servers };
        servers.generate(service, code);
    }

    fn finalize(&mut self, code: &mut String) {
        self.clients.finalize(code);
        self.servers.finalize(code);
        self.agents.finalize(code);
    }
}
