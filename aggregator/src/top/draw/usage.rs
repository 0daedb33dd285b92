//! Who has used the GPUs, and when.

use gpuwatch_proto::{GetUsageResponse, Usage};

use super::{
    page::Page,
    scene::Scene,
    table::{Cell, table},
    text::{BAR, BOLD, DIM, PLAIN, bar, known, span},
};
use crate::render::{layout::column, usage};

pub fn page(scene: &Scene) -> Page {
    match &scene.state.detail.usage {
        Some(Ok(account)) => of_account(scene, account),
        Some(Err(why)) => scene.message(why),
        None => scene.message("Loading…"),
    }
}

fn of_account(scene: &Scene, account: &GetUsageResponse) -> Page {
    let title = usage::title(account);
    let range = match scene.state.usage_days() {
        1 => "The last day".into(),
        days => format!("The last {days} days"),
    };
    let [held, active, kwh, coverage] = usage::HEADINGS.map(column);
    let columns = [
        column(&title).between(8, 32),
        held,
        active,
        kwh,
        coverage.spare(1),
        column("HELD OVER TIME").spare(2),
    ];
    let steps = account.rows.iter().flat_map(|row| &row.steps);
    let top = steps.map(Usage::held_hours).fold(0.0, f64::max);
    let is_shown = |name: &str| scene.filter.shows_row(account.by(), name, scene.host(name));
    let rows = usage::rows(account).filter(|(name, _)| is_shown(name)).map(|(name, row)| {
        let is_total = account.total.as_ref().is_some_and(|total| std::ptr::eq(total, row));
        let [held, active, kwh, coverage] = usage::figures(row).map(|text| known(text).into());
        let top = if is_total {
            row.steps.iter().map(Usage::held_hours).fold(0.0, f64::max)
        } else {
            top
        };
        let name = span(name, if is_total { BOLD } else { PLAIN });
        [name.into(), held, active, kwh, coverage, Cell::from(span(bars(row, top), BAR))]
    });
    let rows = Vec::from_iter(rows);
    if rows.is_empty() {
        return scene.nothing(&format!("{range}: no readings."));
    }
    let (mut page, (heading, lines)) = (Page::default(), table(columns, rows, scene.width));
    page.heading(span(range, BOLD).into());
    page.text([heading]);
    page.text(lines);
    page.space();
    usage::remarks(account).iter().for_each(|remark| page.say(remark, DIM, scene.width));
    page
}

/// A step with no readings is blank.
fn bars(row: &Usage, top: f64) -> String {
    let of_step = |step: &Usage| {
        step.held_hours.map_or(' ', |hours| bar(100.0 * hours / top.max(f64::MIN_POSITIVE)))
    };
    row.steps.iter().map(of_step).collect()
}
