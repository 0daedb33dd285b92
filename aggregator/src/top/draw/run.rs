//! One run: how far it has come, its curves, its GPUs and its log.

use gpuwatch_model::phrases::overrun;
use gpuwatch_proto::Run;

use super::{
    charts,
    gpus::{self, dimmed_unless},
    lists,
    page::Page,
    scene::Scene,
    text::{BOLD, DATA, DIM, Line, PLAIN, WARNING, excerpt, spaced, span},
};
use crate::{render::runs, why};

const BAR_WIDTH: usize = 20;
const SHOWN_NOTES: usize = 3;
/// A run on more GPUs than suit the terminal's height leaves them to the host's view.
const ROWS_FOR_EACH_GPU: usize = 5;

pub fn page(scene: &Scene, run: &Run) -> Page {
    let (mut page, mut below) = (heading(scene, run), Page::default());
    own_gpus(scene, run, &mut below);
    let (curves, (names, others)) = (&scene.state.detail.curves, scene.state.curves_to_draw());
    let shown = names.iter().filter_map(|name| curves.iter().find(|curve| curve.name == *name));
    let shown = Vec::from_iter(shown);
    if others > 0 {
        let hint =
            format!("{} curves are drawn, and {others} are not. / finds any by name.", names.len());
        page.say(&hint, DIM, scene.width);
    }
    let used = page.len() + below.len() + usize::from(below.len() > 0) + 1;
    let room = scene.height.saturating_sub(used);
    let log_rows = if curves.is_empty() { room.saturating_sub(5) } else { room / 5 };
    let log = last_lines(scene, run, log_rows.max(1));

    let mut more = Page::default();
    page.space();
    match (&run.no_curve_reason, &scene.state.detail.curves_error) {
        _ if !shown.is_empty() => {
            let height = room.saturating_sub(log.len() + usize::from(log.len() > 0));
            let [first, rest] = charts::all(shown, &scene.state.options, scene.width, height);
            page.text(first);
            more.text(rest);
        }
        _ if names.is_empty() && !run.latest.is_empty() => {
            page.say("No curve matches the filter.", PLAIN, scene.width)
        }
        (Some(why), _) | (_, Some(why)) => {
            page.say(&format!("No curve: {why}"), PLAIN, scene.width)
        }
        _ => page.say("Loading…", DIM, scene.width),
    }
    page.append(below);
    page.append(log);
    page.append(more);
    page
}

pub fn log_page(scene: &Scene, run: &Run) -> Page {
    let (mut page, log) = (Page::default(), &scene.state.detail.log);
    page.heading(log_heading(run));
    for line in log.lines.iter().filter(|line| scene.filter.shows_text(line)) {
        page.say(line, PLAIN, scene.width);
    }
    match &log.note {
        Some(note) => page.say(note, WARNING, scene.width),
        None if page.len() == 1 => page.append(scene.nothing("There are no lines yet.")),
        None => {}
    }
    page
}

fn heading(scene: &Scene, run: &Run) -> Page {
    let gpus = runs::gpus(run).map(|gpus| format!(" GPU {gpus}")).unwrap_or_default();
    let when = match run.end_time {
        Some(time) => format!("ended {}", scene.ago(time)),
        None => format!("started {}", scene.ago(run.start_time)),
    };
    let mut page = Page::default();
    page.text([spaced([
        lists::state(run),
        runs::further_status(run).map(|status| span(status, PLAIN)).unwrap_or_default(),
        span(&run.name, BOLD),
        span(run.user(), PLAIN),
        span(format!("{}{gpus}", run.host), BOLD),
        span(when, DIM),
        scene.host(&run.host).and_then(|it| gpus::trouble(scene, it)).unwrap_or_default(),
    ])]);
    page.text(run.progress.iter().map(|progress| {
        let share = progress.total.map(|total| progress.current as f64 / total.max(1) as f64);
        let done = share.map(|share| ((share * BAR_WIDTH as f64) as usize).min(BAR_WIDTH));
        let bar = done.into_iter().flat_map(|done| {
            [span("━".repeat(done), DATA), span("─".repeat(BAR_WIDTH - done) + "  ", DIM)]
        });
        bar.chain([span(runs::progress(progress), PLAIN)]).collect()
    }));
    page.text(run.command.iter().flat_map(|it| excerpt(it, DIM, scene.width, scene.height / 12)));
    runs::origin(run).iter().for_each(|origin| page.say(origin, PLAIN, scene.width));
    overrun(run)
        .iter()
        .for_each(|why| page.say(&format!("Short of time: {why}"), WARNING, scene.width));
    runs::notes(run, SHOWN_NOTES).iter().for_each(|note| page.say(note, DIM, scene.width));
    let stall = run
        .stall
        .iter()
        .map(|stall| format!("Its last progress was {}. {}", scene.ago(stall.since), stall.detail));
    let trouble = stall.chain(why::first_error(run));
    page.text(trouble.flat_map(|it| excerpt(&it, WARNING, scene.width, scene.height / 8)));
    page
}

/// Once the run has ended, their load is another's.
fn own_gpus(scene: &Scene, run: &Run, page: &mut Page) {
    let Some(host) = scene.host(&run.host).filter(|_| run.end_time.is_none()) else { return };
    let own = host.gpus.iter().filter(|gpu| {
        gpu.reading.as_ref().and_then(|it| it.index).is_some_and(|it| run.gpus.contains(&it))
    });
    let (heading, lines) = gpus::table_of(own, scene.width);
    if (1..=scene.height / ROWS_FOR_EACH_GPU).contains(&lines.len()) {
        page.text([heading]);
        page.text(lines.into_iter().map(|line| dimmed_unless(host.online, line)));
    }
}

fn last_lines(scene: &Scene, run: &Run, rows: usize) -> Page {
    let (mut page, log) = (Page::default(), &scene.state.detail.log);
    if run.log.is_some() {
        page.text([log_heading(run)]);
        let lines = log.lines.iter().skip(log.lines.len().saturating_sub(rows));
        page.text(lines.map(|line| span(line, PLAIN).into()));
        log.note.iter().for_each(|note| page.say(note, DIM, scene.width));
    }
    page
}

fn log_heading(run: &Run) -> Line {
    span(format!("LOG  {}", run.log.as_deref().unwrap_or("-")), DIM).into()
}
