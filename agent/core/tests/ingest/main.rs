//! The log ingest, through its public interface.

mod bad_input;
mod cases;
mod chores;
mod endings;
mod events;
mod live;
mod progress;
mod properties;
mod rules;
mod support;
