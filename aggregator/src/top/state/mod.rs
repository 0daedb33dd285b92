//! All that is on the screen: what the server has said, and where the user has gone.

mod cursor;
mod detail;
mod filter;
mod fleet;
mod keys;
mod view;

use gpuwatch_proto::{
    Curve, FleetEvent, FollowLogResponse, GetHistoryResponse, GetUsageResponse, Grouping,
    WatchFleetResponse,
};

pub use self::{
    cursor::{Cursor, Move, Stop},
    detail::{CURVE_POINTS, Detail, Log},
    filter::Filter,
    fleet::Fleet,
    keys::Action,
    view::View,
};
use crate::render::curves::MAX_DRAWN;

/// The ranges of a host's history, in seconds.
const RANGES: [u32; 5] = [600, 3600, 6 * 3600, 86_400, 7 * 86_400];
/// Those of usage, in days.
const USAGE_DAYS: [u32; 5] = [30, 90, 365, 1, 7];
const GROUPINGS: [Grouping; 4] = [Grouping::User, Grouping::Host, Grouping::Model, Grouping::Label];

/// What a view needs besides the fleet. When this changes, its calls start again.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Fleet,
    Host {
        name: String,
        seconds: u32,
    },
    Usage {
        days: u32,
        by: Grouping,
    },
    /// A log's stream ends with its run, which may yet be restarted.
    Run {
        id: String,
        is_live: bool,
    },
}

/// An error is the server's reason.
pub enum Update {
    Fleet(Box<WatchFleetResponse>),
    Lost(String),
    History(Result<GetHistoryResponse, String>),
    Events(Vec<FleetEvent>),
    Usage(Result<GetUsageResponse, String>),
    Curve(Result<Curve, String>),
    Log { piece: Result<FollowLogResponse, String>, is_first: bool },
}

/// A view, as the user has it.
#[derive(Default)]
pub struct Place {
    pub view: View,
    pub filter: String,
    pub cursor: Cursor,
}

/// What the keys go to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Focus {
    #[default]
    View,
    Filter,
    Help,
}

/// What a row of the fleet stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Density {
    Gpu,
    Host,
    Hosts,
}

#[derive(Default)]
pub struct Options {
    pub has_colour: bool,
    pub is_logarithmic: bool,
    pub is_by_time: bool,
    pub is_smooth: bool,
    /// Until the user chooses, it suits the fleet and the terminal.
    density: Option<Density>,
    range: usize,
    usage_range: usize,
    grouping: usize,
}

#[derive(Default)]
pub struct State {
    pub fleet: Fleet,
    pub detail: Detail,
    pub place: Place,
    /// The places that Esc goes back to, the nearest last.
    pub trail: Vec<Place>,
    pub focus: Focus,
    pub options: Options,
    /// The terminal's, in rows.
    pub height: usize,
    /// No server is running, so this process reads the hosts.
    pub is_standalone: bool,
}

impl State {
    pub fn new(filter: String, is_standalone: bool) -> Self {
        Self { place: Place { filter, ..Place::default() }, is_standalone, ..Self::default() }
    }

    pub fn apply(&mut self, update: Update, now: f64) {
        let detail = &mut self.detail;
        match update {
            Update::Fleet(response) => self.fleet.apply(*response, now),
            Update::Lost(why) => self.fleet.lost = Some(why),
            // What is known outlasts a failure to learn more.
            Update::History(Err(_)) if matches!(detail.history, Some(Ok(_))) => {}
            Update::History(history) => detail.history = Some(history),
            Update::Usage(Err(_)) if matches!(detail.usage, Some(Ok(_))) => {}
            Update::Usage(usage) => detail.usage = Some(usage),
            Update::Events(events) => detail.events = events,
            Update::Curve(Err(why)) => detail.curves_error = Some(why),
            Update::Curve(Ok(curve)) => {
                detail.curves_error = None;
                detail.extend(curve);
                if detail.curves.len() > MAX_DRAWN {
                    let (names, _) = self.curves_to_draw();
                    self.detail.curves.retain(|curve| names.contains(&curve.name));
                }
            }
            Update::Log { piece: Err(why), .. } => detail.log.note = Some(why),
            Update::Log { piece: Ok(piece), is_first } => {
                if is_first {
                    detail.log = Log::default();
                }
                detail.log.extend(piece);
            }
        }
    }

    pub fn subject(&self) -> Subject {
        match &self.place.view {
            View::Fleet | View::Runs | View::Problems | View::Sharing => Subject::Fleet,
            View::Usage => Subject::Usage {
                days: self.usage_days(),
                by: GROUPINGS[self.options.grouping % GROUPINGS.len()],
            },
            View::Host(name) => Subject::Host { name: name.clone(), seconds: self.range() },
            View::Run(id) | View::Log(id) => {
                let is_live = self.fleet.runs.get(id).is_some_and(|run| run.end_time.is_none());
                Subject::Run { id: id.clone(), is_live }
            }
        }
    }

    /// The open run's first curves that match the filter, and how many others match it.
    pub fn curves_to_draw(&self) -> (Vec<String>, usize) {
        let View::Run(id) = &self.place.view else { return Default::default() };
        let filter = Filter::new(&self.place.filter);
        let ranked = self.fleet.runs.get(id).into_iter().flat_map(|run| run.ranked());
        let mut matching = ranked.map(|curve| &curve.name).filter(|name| filter.shows_text(name));
        (matching.by_ref().take(MAX_DRAWN).cloned().collect(), matching.count())
    }

    /// How many seconds of a host's history are shown.
    pub fn range(&self) -> u32 {
        RANGES[self.options.range % RANGES.len()]
    }

    pub fn usage_days(&self) -> u32 {
        USAGE_DAYS[self.options.usage_range % USAGE_DAYS.len()]
    }

    pub fn density(&self) -> Density {
        let rows: usize = self.fleet.hosts.values().map(|host| host.gpus.len() + 1).sum();
        let fitting = if rows <= 2 * self.height { Density::Gpu } else { Density::Host };
        self.options.density.unwrap_or(fitting)
    }
}
