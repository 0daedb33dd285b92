//! Draws the state. Each view is a [`page`] of rows, between the bars of the [`surround`].

mod charts;
mod fleet;
mod gpus;
mod host;
mod lists;
mod page;
mod run;
mod scene;
mod sharing;
mod surround;
mod table;
mod text;
mod usage;

use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::Color,
};

use self::{
    page::{MARGINS, Page},
    scene::Scene,
    text::{DIM, PLAIN},
};
use super::state::{Cursor, Filter, Focus, Move, State, View};

/// Of the state it changes only the size and the cursor, which follow what is drawn.
pub fn frame(frame: &mut Frame, state: &mut State, now: f64) {
    state.height = frame.area().height.into();
    let width = usize::from(frame.area().width);
    let (top, bottom) = (surround::top(state, width, now), surround::bottom(state, width));
    let heights =
        [Constraint::Length(top.len() as u16), Constraint::Fill(1), Constraint::Length(1)];
    let [above, body, below] = Layout::vertical(heights).areas(frame.area());
    top.into_iter().zip(above.rows()).for_each(|(line, row)| frame.render_widget(line, row));
    frame.render_widget(bottom, below);

    let (filter, width) = (Filter::new(&state.place.filter), width.saturating_sub(MARGINS));
    let page = page(&Scene { state, filter, width, height: body.height.into(), now });
    let (is_help, mut help) = (state.focus == Focus::Help, Cursor::default());
    let cursor = if is_help { &mut help } else { &mut state.place.cursor };
    let follows = !is_help && matches!(state.place.view, View::Log(_)) && cursor.is_at_end();
    page.settle(cursor, body);
    if follows {
        cursor.go(Move::End);
    }
    page.draw(frame, body, cursor);

    let (all, buffer) = (frame.area(), frame.buffer_mut());
    if state.fleet.staleness(now).is_some() && !is_help {
        buffer.set_style(body, DIM.not_bold().fg(Color::Reset));
    }
    if !state.options.has_colour {
        buffer.set_style(all, PLAIN.fg(Color::Reset));
    }
}

fn page(scene: &Scene) -> Page {
    let fleet = &scene.state.fleet;
    let gone = |what: String| scene.message(&format!("{what}. Esc goes back."));
    match &scene.state.place.view {
        _ if scene.state.focus == Focus::Help => surround::help(),
        _ if !fleet.is_loaded() => scene.message("Loading…"),
        View::Fleet => fleet::page(scene),
        View::Runs => lists::runs_page(scene),
        View::Problems => lists::problems_page(scene),
        View::Sharing => sharing::page(scene),
        View::Usage => usage::page(scene),
        View::Host(name) => match fleet.hosts.get(name) {
            Some(host) => host::page(scene, host),
            None => gone(format!("{name} is no longer watched")),
        },
        view @ (View::Run(id) | View::Log(id)) => match (fleet.runs.get(id), view) {
            (Some(run), View::Run(_)) => run::page(scene, run),
            (Some(run), _) => run::log_page(scene, run),
            (None, _) => gone(format!("Run {id} is no longer listed")),
        },
    }
}
