//! The dashboard in a terminal.
//!
//! The [`feed`] and the keyboard change the [`state`], and [`draw`] shows it. Those two are pure;
//! only the feed knows the API, and only [`screen`] the terminal.

mod draw;
mod feed;
mod screen;
mod state;
#[cfg(test)]
mod tests;

use std::{env, pin::pin, time::Duration};

use anyhow::Result;
use gpuwatch_server::clock::wall;
use ratatui::crossterm::event::Event;
use rustix::process::Signal;
use tokio::time::{Instant, sleep_until};

use self::{
    screen::Screen,
    state::{Action, State},
};
use crate::{signals::any_of, terminal};

pub use self::{feed::Feed, screen::require_terminal};

/// News waits this long at most to be drawn, so that 200 hosts are one frame and not 200.
const BUSY_FRAME: Duration = Duration::from_millis(250);
/// With no news, ages still grow.
const IDLE_FRAME: Duration = Duration::from_secs(1);
/// A login's question waits for this pause in the typing, or keys would land in a password.
const TYPING_PAUSE: Duration = Duration::from_secs(2);

pub enum Ending {
    Quit,
    Interrupted,
}

/// Runs until the user or a signal ends it, and leaves the terminal as it was.
pub async fn show(mut feed: Feed, filter: String, is_standalone: bool) -> Result<Ending> {
    let ended = any_of([Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT])?;
    let mut state = State::new(filter, is_standalone);
    state.options.has_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut screen = Screen::new()?;
    let interacting = async {
        loop {
            let _turn = terminal::occupy().await;
            screen.enter().await?;
            let action = interact(&mut screen, &mut feed, &mut state).await?;
            match action {
                Some(Action::Quit) => return Ok(Ending::Quit),
                Some(Action::Interrupt) => return Ok(Ending::Interrupted),
                Some(Action::Suspend) => screen.suspend().await?,
                Some(Action::Repaint) => {}
                None => screen.leave().await,
            }
        }
    };
    tokio::select! {
        // After a hang-up, the signal says more than the error that comes with it.
        biased;
        () = ended => Ok(Ending::Interrupted),
        ending = interacting => ending,
    }
}

/// One stretch on the screen. It ends with `None` when a login has a question to ask there.
async fn interact(
    screen: &mut Screen,
    feed: &mut Feed,
    state: &mut State,
) -> Result<Option<Action>> {
    let mut continued = pin!(any_of([Signal::CONT])?);
    let mut typing_until = Instant::now();
    loop {
        feed.follow(state.subject(), state.curves_to_draw().0);
        screen.draw(|frame| draw::frame(frame, state, wall()))?;
        let (drawn, pause) = (Instant::now(), typing_until);
        let listen = async {
            let mut due = drawn + IDLE_FRAME;
            loop {
                tokio::select! {
                    biased;
                    () = sleep_until(due) => return anyhow::Ok(()),
                    update = feed.next() => state.apply(update?, wall()),
                }
                due = drawn + BUSY_FRAME;
            }
        };
        tokio::select! {
            biased;
            // While it was stopped, the shell had the terminal.
            () = &mut continued => return Ok(Some(Action::Repaint)),
            event = screen.event() => if let Event::Key(key) = event? {
                typing_until = Instant::now() + TYPING_PAUSE;
                if let Some(action) = state.press(key) {
                    return Ok(Some(action));
                }
            },
            () = async { sleep_until(pause).await; terminal::wanted().await } => return Ok(None),
            result = listen => result?,
        }
    }
}
