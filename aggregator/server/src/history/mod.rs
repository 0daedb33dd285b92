//! The past: readings in tiers, events, and who held which GPU and how much. There is no I/O here.
//!
//! The [`recorder`] watches the fleet as any client does, and fills a [`journal`],
//! which the server hands to the store every few seconds.

mod account;
mod bucket;
mod columns;
mod covered;
mod figures;
mod journal;
mod query;
mod recorder;
mod spell;
mod story;
#[cfg(test)]
mod tests;
mod usage;

pub use self::{
    account::{Asset, UsageQuery},
    bucket::{Bucket, Cell, Millis, TIERS, millis, seconds},
    columns::Columns,
    covered::Covered,
    figures::{Unit, figure_names, label_and_unit},
    journal::{Held, Journal, News},
    query::{Listing, Query, Refusal},
    recorder::Recorder,
    spell::{Spell, is_occupied},
    usage::{Holder, Tally},
};
