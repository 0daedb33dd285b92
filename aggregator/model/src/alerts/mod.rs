//! What deserves an alert. The [`detector`] follows the model's notices, and keeps the [`incidents`].

pub mod detector;
pub mod incidents;
pub mod kinds;
