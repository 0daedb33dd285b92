//! The logic that the agent and the SSH recipes share. It touches no file, socket or clock.

pub mod ingest;
