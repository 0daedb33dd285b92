//! Runs, their logs' cursors and their points.

pub mod chunks;
pub mod columns;
pub mod points;
pub mod rows;
