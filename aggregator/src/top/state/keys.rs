//! What each key does.

use std::mem;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Cursor, Density, Detail, Focus, Move, Place, State, View};

const FILTER_BYTES: usize = 200;

/// What only the program around the state can do.
#[derive(Debug, PartialEq)]
pub enum Action {
    Quit,
    Interrupt,
    Suspend,
    Repaint,
}

impl State {
    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        let (subject, is_control) = (self.subject(), key.modifiers.contains(KeyModifiers::CONTROL));
        match (self.focus, key.code) {
            (_, KeyCode::Char('c')) if is_control => return Some(Action::Interrupt),
            (_, KeyCode::Char('z')) if is_control => return Some(Action::Suspend),
            (_, KeyCode::Char('l')) if is_control => return Some(Action::Repaint),
            (Focus::Filter, KeyCode::Backspace) if key.modifiers.contains(KeyModifiers::ALT) => {
                self.edit_filter(KeyCode::Char('w'), true);
            }
            // Esc and a quick key after it arrive as one, with Alt.
            _ if key.modifiers.contains(KeyModifiers::ALT) => {
                self.press(KeyCode::Esc.into());
                return self.press(key.code.into());
            }
            (Focus::Filter, code) => self.edit_filter(code, is_control),
            _ if is_control => {}
            (_, KeyCode::Char('q')) => return Some(Action::Quit),
            (Focus::Help, _) => self.focus = Focus::View,
            (Focus::View, code) => self.command(code),
        }
        if self.subject() != subject {
            self.detail = Detail::default();
        }
        None
    }

    fn edit_filter(&mut self, code: KeyCode, is_control: bool) {
        let filter = &mut self.place.filter;
        match (code, is_control) {
            (KeyCode::Char('u'), true) => filter.clear(),
            (KeyCode::Char('w'), true) => {
                filter.truncate(filter.trim_end().rfind(' ').map_or(0, |space| space + 1));
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(filter.pop()),
            (KeyCode::Char(char), false) if filter.len() < FILTER_BYTES => filter.push(char),
            (KeyCode::Esc, _) => (*filter, self.focus) = (String::new(), Focus::View),
            (KeyCode::Enter | KeyCode::Up | KeyCode::Down | KeyCode::Tab, _) => {
                return self.focus = Focus::View;
            }
            _ => return,
        }
        self.place.cursor = Cursor::default();
    }

    fn command(&mut self, code: KeyCode) {
        use KeyCode::*;
        let (density, options, cursor) =
            (self.density(), &mut self.options, &mut self.place.cursor);
        match (code, &self.place.view) {
            (Up | Char('k'), _) => cursor.go(Move::Rows(-1)),
            (Down | Char('j'), _) => cursor.go(Move::Rows(1)),
            (PageUp | Char('b'), _) => cursor.go(Move::Pages(-1)),
            (PageDown | Char(' '), _) => cursor.go(Move::Pages(1)),
            (Home | Char('g'), _) => cursor.go(Move::Start),
            (End | Char('G'), _) => cursor.go(Move::End),
            (Left | Char('h'), _) if cursor.has_columns() => cursor.go(Move::Columns(-1)),
            (Right | Char('l'), _) if cursor.has_columns() => cursor.go(Move::Columns(1)),
            (Enter | Right | Char('l'), _) => self.open(),
            (Esc, _) if !self.place.filter.is_empty() => self.place.filter.clear(),
            (Esc | Backspace | Left | Char('h'), _) => {
                self.place = self.trail.pop().unwrap_or_else(|| mem::take(&mut self.place));
            }
            (Tab, _) => self.turn(1),
            (BackTab, _) => self.turn(View::TABS.len() - 1),
            (Char('/'), _) => self.focus = Focus::Filter,
            (Char('?'), _) => self.focus = Focus::Help,
            (Char('d'), View::Fleet) => {
                options.density = Some(match density {
                    Density::Gpu => Density::Host,
                    Density::Host => Density::Hosts,
                    Density::Hosts => Density::Gpu,
                });
            }
            (Char('r'), View::Host(_)) => options.range += 1,
            (Char('r'), View::Usage) => options.usage_range += 1,
            (Char('u'), View::Usage) => options.grouping += 1,
            (Char('x'), View::Run(_)) => options.is_by_time ^= true,
            (Char('y'), View::Run(_)) => options.is_logarithmic ^= true,
            (Char('s'), View::Run(_)) => options.is_smooth ^= true,
            _ => {}
        }
    }

    fn open(&mut self) {
        let view = match &self.place.view {
            View::Run(id) => Some(View::Log(id.clone())),
            _ => self.place.cursor.stop().and_then(|stop| stop.opens.clone()),
        };
        match view {
            Some(view) if View::TABS.contains(&view) => self.switch_to(view),
            Some(view) => {
                self.trail.push(mem::replace(&mut self.place, Place { view, ..Place::default() }));
            }
            None => {}
        }
    }

    fn turn(&mut self, by: usize) {
        let root = self.trail.first().unwrap_or(&self.place);
        let at = View::TABS.iter().position(|tab| *tab == root.view).unwrap_or(0);
        self.switch_to(View::TABS[(at + by) % View::TABS.len()].clone());
    }

    /// The tabs share one filter.
    fn switch_to(&mut self, view: View) {
        let filter = self.trail.first().unwrap_or(&self.place).filter.clone();
        (self.place, self.trail) = (Place { view, filter, ..Place::default() }, Vec::new());
    }
}
