//! gpuwatch's server: the links to the hosts, the task that owns the model, the API, access,
//! the delivery of alerts, and metrics. It knows nothing of terminals.

pub mod access;
mod agent_call;
pub mod agents;
pub mod alert_kinds;
pub mod alerts;
pub mod api;
pub mod clock;
pub mod connections;
pub mod directories;
pub mod engine;
pub mod fault_file;
pub mod fleet;
pub mod history;
mod http;
pub mod link;
mod live_settings;
mod masking;
pub mod metrics;
pub mod names;
pub mod port;
pub mod prompts;
pub mod push;
pub mod recording;
pub mod settings;
pub mod sharing;
pub mod state_dir;
pub mod state_file;
pub mod store;
pub mod tls;
pub mod units;
pub mod why;
pub mod words;
