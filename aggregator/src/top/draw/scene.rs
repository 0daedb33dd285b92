//! What a page is made from: the state, the filter, the room and the time.

use gpuwatch_model::units;
use gpuwatch_proto::Host;

use super::{page::Page, text::PLAIN};
use crate::top::state::{Filter, State};

pub struct Scene<'a> {
    pub state: &'a State,
    pub filter: Filter,
    pub width: usize,
    pub height: usize,
    pub now: f64,
}

impl Scene<'_> {
    pub fn message(&self, text: &str) -> Page {
        let mut page = Page::default();
        page.say(text, PLAIN, self.width);
        page
    }

    /// What stands in for a list that is empty.
    pub fn nothing(&self, otherwise: &str) -> Page {
        let by_filter = "Nothing matches the filter. Esc clears it, and ? explains it.";
        self.message(if self.filter.is_empty() { otherwise } else { by_filter })
    }

    pub fn ago(&self, time: f64) -> String {
        format!("{} ago", units::duration(self.state.fleet.age(time, self.now)))
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.state.fleet.hosts.get(name)
    }
}
