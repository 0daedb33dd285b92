//! Draws the state. Each view is a [`page`] of rows, between the bars of the [`surround`].

mod charts;
mod fleet;
mod gpus;
mod host;
mod lists;
mod page;
mod run;
mod sharing;
mod surround;
mod table;
mod text;
mod usage;

use gpuwatch_model::units;
use gpuwatch_proto::Host;
use ratatui::{
    Frame,
    layout::{Constraint, Layout},
    style::Color,
};

use self::{
    page::{MARGINS, Page},
    text::{DIM, PLAIN},
};
use super::state::{Cursor, Filter, Focus, Move, State, View};

/// What a page is made from.
struct Scene<'a> {
    state: &'a State,
    filter: Filter,
    width: usize,
    height: usize,
    now: f64,
}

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
    let page = Scene { state, filter, width, height: body.height.into(), now }.page();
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

impl Scene<'_> {
    fn page(&self) -> Page {
        let fleet = &self.state.fleet;
        let gone = |what: String| self.message(&format!("{what}. Esc goes back."));
        match &self.state.place.view {
            _ if self.state.focus == Focus::Help => surround::help(),
            _ if !fleet.is_loaded() => self.message("Loading…"),
            View::Fleet => fleet::page(self),
            View::Runs => lists::runs_page(self),
            View::Problems => lists::problems_page(self),
            View::Sharing => sharing::page(self),
            View::Usage => usage::page(self),
            View::Host(name) => match fleet.hosts.get(name) {
                Some(host) => host::page(self, host),
                None => gone(format!("{name} is no longer watched")),
            },
            view @ (View::Run(id) | View::Log(id)) => match (fleet.runs.get(id), view) {
                (Some(run), View::Run(_)) => run::page(self, run),
                (Some(run), _) => run::log_page(self, run),
                (None, _) => gone(format!("Run {id} is no longer listed")),
            },
        }
    }

    fn message(&self, text: &str) -> Page {
        let mut page = Page::default();
        page.say(text, PLAIN, self.width);
        page
    }

    /// What stands in for a list that is empty.
    fn nothing(&self, otherwise: &str) -> Page {
        let by_filter = "Nothing matches the filter. Esc clears it, and ? explains it.";
        self.message(if self.filter.is_empty() { otherwise } else { by_filter })
    }

    fn ago(&self, time: f64) -> String {
        format!("{} ago", units::duration(self.state.fleet.age(time, self.now)))
    }

    fn host(&self, name: &str) -> Option<&Host> {
        self.state.fleet.hosts.get(name)
    }
}
