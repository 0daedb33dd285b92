//! The state and its drawing together: keys and news in, a screen out.

use std::ops::Range;

use gpuwatch_proto::{
    Availability, Cause, Curve, FollowLogResponse, Gpu, GpuProcess, GpuReading, GpuState, Host,
    ModelCount, Point, Problem, ProblemKind, Run, RunState, Severity, Snapshot, Split, Stall,
    Summary, User, WatchFleetResponse, watch_fleet_response::Change,
};
use proptest::{prelude::*, test_runner::RngSeed};
use ratatui::{
    Terminal,
    backend::TestBackend,
    buffer::Buffer,
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    style::{Color, Modifier},
};

use super::{
    draw,
    state::{Action, State, Subject, Update, View},
};

/// The server's clock is this far ahead of ours.
const AHEAD: f64 = 5000.0;

/// A GPU for each user, which is free if there is none.
pub fn host(name: &str, users: &[Option<&str>]) -> Host {
    let gpu = |(index, user): (u32, &Option<&str>)| {
        let (load, user) = (if user.is_some() { 100 } else { 0 }, user.map(String::from));
        let command = Some("python train.py".into());
        let process = GpuProcess { user: user.clone(), command, ..GpuProcess::default() };
        let reading = GpuReading {
            index: Some(index),
            name: Some("NVIDIA H100".into()),
            utilization_percent: Some(load.into()),
            processes: user.iter().map(|_| process.clone()).collect(),
            ..GpuReading::default()
        };
        Gpu {
            state: if user.is_some() { GpuState::Busy } else { GpuState::Free }.into(),
            reading: Some(reading),
            users: user
                .map(|name| User { name: Some(name), processes: 1, ..User::default() })
                .into_iter()
                .collect(),
            sparkline: vec![load; 90],
            ..Gpu::default()
        }
    };
    let (gpus, labels) = ((0..).zip(users).map(gpu).collect(), vec!["lab".into()]);
    Host {
        name: name.into(),
        online: true,
        read_time: Some(AHEAD),
        gpus,
        labels,
        ..Host::default()
    }
}

pub fn run(id: &str, host: &str) -> Run {
    Run {
        id: id.into(),
        host: host.into(),
        user: Some("ann".into()),
        command: Some("python train.py".into()),
        log: Some("/home/ann/train.log".into()),
        gpus: vec![0],
        state: RunState::Running.into(),
        ..Run::default()
    }
}

/// It falls from 1, with ten steps and a second between its points.
pub fn curve(name: &str, indexes: Range<u64>) -> Curve {
    let point = |index: u64| {
        let (value, time) = (1.0 / (index + 1) as f64, Some(index as f64));
        Point { value, step: Some(index * 10), time, index, ..Point::default() }
    };
    let (count, points) = (indexes.end, indexes.map(point).collect());
    Curve { name: name.into(), points, count, chart: "loss".into(), ..Curve::default() }
}

fn with_curves(names: impl IntoIterator<Item = String>) -> Run {
    let latest = |name| gpuwatch_proto::LatestValue { name, count: 9, ..Default::default() };
    let mut run = Run { latest: names.into_iter().map(latest).collect(), ..run("3fa9", "gpu1") };
    gpuwatch_model::charts::rank(&mut run);
    run
}

struct Harness {
    state: State,
    size: (u16, u16),
    now: f64,
}

impl Harness {
    /// The summary is not that of the hosts, which shows whose verdicts are drawn.
    fn new(hosts: Vec<Host>, runs: Vec<Run>) -> Self {
        let mut top = Self { state: State::default(), size: (80, 24), now: 0.0 };
        top.state.options.has_colour = true;
        top.hear(Change::Snapshot(Snapshot { hosts, runs, summary: Some(summary()) }));
        top
    }

    fn in_run(run: Run) -> Self {
        let mut top = Self::new(vec![], vec![run]);
        top.press("\n");
        top
    }

    fn small() -> Self {
        let hosts = vec![host("gpu1", &[Some("ann"), None]), host("gpu2", &[Some("bo")])];
        Self::new(hosts, vec![run("3fa9", "gpu1")])
    }

    fn hear(&mut self, change: Change) {
        let response = WatchFleetResponse { change: Some(change), time: self.now + AHEAD };
        self.apply(Update::Fleet(Box::new(response)));
    }

    fn apply(&mut self, update: Update) {
        self.state.apply(update, self.now);
    }

    fn log(&mut self, text: &str) {
        let piece = Ok(FollowLogResponse { text: text.into(), ..FollowLogResponse::default() });
        self.apply(Update::Log { piece, is_first: false });
    }

    /// A frame is drawn before each key, as in the program.
    fn press(&mut self, keys: &str) -> Option<Action> {
        keys.chars().fold(None, |_, key| {
            self.buffer();
            self.state.press(match key {
                '\n' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                '\x01'..='\x1a' => {
                    KeyEvent::new(KeyCode::Char((key as u8 + 96).into()), KeyModifiers::CONTROL)
                }
                key => KeyCode::Char(key).into(),
            })
        })
    }

    fn buffer(&mut self) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| draw::frame(frame, &mut self.state, self.now)).unwrap().buffer.clone()
    }

    /// With runs of spaces as one.
    fn screen(&mut self) -> String {
        let buffer = self.buffer();
        let rows = buffer.content.chunks(usize::from(self.size.0).max(1)).map(|row| {
            let text: String = row.iter().map(|cell| cell.symbol()).collect();
            Vec::from_iter(text.split_whitespace()).join(" ") + "\n"
        });
        rows.collect()
    }

    #[track_caller]
    fn shows(&mut self, present: &[&str], absent: &[&str]) {
        let screen = self.screen();
        present.iter().for_each(|text| assert!(screen.contains(text), "no {text:?} in\n{screen}"));
        absent.iter().for_each(|text| assert!(!screen.contains(text), "{text:?} in\n{screen}"));
    }

    fn has_colour(&mut self, colour: Color) -> bool {
        self.buffer().content.iter().any(|cell| cell.fg == colour)
    }
}

fn summary() -> Summary {
    Summary {
        availability: Availability::SomeFree.into(),
        free_gpus: 3,
        total_gpus: 8,
        models: vec![ModelCount { name: Some("NVIDIA H100".into()), free_gpus: 3, total_gpus: 8 }],
        users: vec![User { name: Some("ann".into()), gpus: 5, ..User::default() }],
        ..Summary::default()
    }
}

#[test]
fn the_fleet_shows_the_servers_verdicts_and_a_dash_for_what_is_unknown() {
    let mut top = Harness::small();
    let lines =
        ["Free 3/8", "ann 5\n", "3/8 H100", "3fa9 gpu1", "▇▇ - - - ann×1\n", "▁▁ - - - free\n"];
    top.shows(&lines, &[]);
}

#[test]
fn a_run_shows_its_name_its_stall_and_its_first_error() {
    let stall = Stall { since: AHEAD - 90.0, detail: "GPUs idle.".into(), ..Stall::default() };
    let (text, log) = ("KeyError: 'x'".into(), Some("a.log".into()));
    let cause = Cause { text, log, rank: Some(2), ..Cause::default() };
    let (name, stall, cause) = ("sft".into(), Some(stall), Some(cause));
    let mut top = Harness::new(
        vec![],
        vec![Run { name, stall, cause: cause.map(Box::new), ..run("3fa9", "gpu1") }],
    );
    top.press("\n");
    top.shows(&["sft ann gpu1", "1m30s ago. GPUs idle.", "from rank 2", "> KeyError: 'x'"], &[]);
}

#[test]
fn red_is_only_for_faults_and_no_color_loses_no_words() {
    let mut top = Harness::small();
    assert!(top.has_colour(Color::Green) && !top.has_colour(Color::Red));
    let mut problem = Problem { host: Some("gpu2".into()), gpu: Some(0), ..Problem::default() };
    (problem.kind, problem.severity) = (ProblemKind::GpuBroken.into(), Severity::Fault.into());
    problem.detail = "GPU is lost".into();
    top.hear(Change::Summary(Summary { problems: vec![problem], ..summary() }));
    assert!(top.has_colour(Color::Red));

    top.state.options.has_colour = false;
    assert!(top.buffer().content.iter().all(|cell| cell.fg == Color::Reset));
    top.shows(&["× gpu2 GPU 0 is broken: GPU is lost"], &[]);
    top.press("\n");
    assert_eq!(top.state.place.view, View::Host("gpu2".into()));
}

#[test]
fn what_is_stale_is_dimmed_and_has_its_age() {
    let mut top = Harness::small();
    top.now = 75.0;
    top.hear(Change::Host(Host { online: false, ..host("gpu2", &[]) }));
    top.shows(&["Free 3/8", "gpu2 offline, read 1m15s ago"], &["Reconnecting"]);

    top.now = 85.0;
    top.shows(&["Free -/8", "as of 10s ago", "not answering", "ann×1"], &[]);
    let body = &top.buffer().content[80 * 2..80 * 23];
    assert!(
        body.iter().all(|cell| cell.modifier.contains(Modifier::DIM) && cell.fg == Color::Reset)
    );

    top.hear(Change::Summary(summary()));
    top.shows(&["Free 3/8"], &["Reconnecting"]);
    top.apply(Update::Lost("it has stopped".into()));
    top.shows(&["Free -/8", "Reconnecting: it has stopped"], &[]);
}

#[test]
fn an_empty_fleet_gives_the_command_to_add_a_host() {
    for hosts in [vec![], vec![host("laptop", &[])]] {
        Harness::new(hosts, vec![]).shows(&["aggregator deploy-agent HOST"], &[]);
    }
}

#[test]
fn every_one_of_200_hosts_can_be_reached_at_every_density() {
    let hosts = (0..200).map(|number| host(&format!("n{number:03}"), &[None; 8]));
    let mut top = Harness::new(hosts.collect(), vec![]);
    let mut seen = String::new();
    for _ in 0..11 {
        seen += &top.screen();
        top.press(" ");
    }
    assert!((0..200).all(|number| seen.contains(&format!("n{number:03} 8/8 ○○○○○○○○"))));
    top.shows(&["HOST FREE", "›n199"], &[]);

    top.size = (140, 30);
    top.press("d");
    top.shows(&["n000", "›n199"], &[]);
    top.press("dG\n");
    assert_eq!(top.state.place.view, View::Host("n199".into()));
}

#[test]
fn enter_goes_deeper_and_esc_comes_back_to_the_same_place() {
    let mut top = Harness::small();
    top.press("/ann\nj\n");
    assert_eq!(top.state.subject(), Subject::Host { name: "gpu1".into(), seconds: 600 });
    top.shows(&["Fleet › gpu1", "ann - python train.py", "free"], &[]);
    top.press("r");
    assert_eq!(top.state.subject(), Subject::Host { name: "gpu1".into(), seconds: 3600 });

    top.press("\n");
    top.log("step 1\n");
    top.press("\n");
    top.shows(&["Fleet › gpu1 › Run 3fa9 › Log", "step 1"], &[]);
    top.press("\x1b\x1b\x1b");
    assert!(top.state.detail.log.lines.is_empty());
    top.shows(&["›gpu1", "/ann"], &["gpu2"]);
    top.press("\t");
    top.shows(&["›3fa9", "/ann"], &["MODEL"]);
}

#[test]
fn the_filter_acts_as_it_is_typed_and_takes_every_letter() {
    let mut top = Harness::small();
    top.press("/state:fr");
    top.shows(&["free\n"], &["ann×1", "gpu2", "3fa9"]);
    assert_eq!(top.press(" q"), None);
    top.shows(&["Nothing matches"], &["gpu1"]);
    top.press("\x17\n");
    top.shows(&["/state:fr", "gpu1"], &["gpu2"]);
    top.press("\x1b");
    top.shows(&["gpu2"], &[]);
    assert_eq!(top.press("q"), Some(Action::Quit));
    assert_eq!(top.press("/\x03"), Some(Action::Interrupt));
}

#[test]
fn training_and_validation_share_a_chart_and_differ_without_colour() {
    let mut top = Harness::in_run(with_curves(["lr", "val_loss", "loss"].map(String::from)));
    let held_out = Curve { split: Split::Validation.into(), ..curve("val_loss", 0..4) };
    let mut training = curve("loss", 0..100);
    training.points[50].value = f64::NAN;
    for curve in [held_out, training, Curve { chart: "lr".into(), ..curve("lr", 0..1) }] {
        top.apply(Update::Curve(Ok(curve)));
    }
    top.shows(&["⠤ loss 0.01 o val_loss 0.25", "1┤o", "─×─", "step 0 990\nlr 1\n"], &[]);
    top.press("xys");
    top.shows(&["log scale, smoothed", "time 0 1m39s"], &[]);
}

#[test]
fn a_run_says_which_curves_and_points_are_left_out() {
    let names = (1..2000).map(|number| format!("m{number}")).chain(["loss".into()]);
    let notes = vec!["a.log: 7 MB were not read".into()];
    let mut top = Harness::in_run(Run { notes, ..with_curves(names) });
    assert_eq!(top.state.curves_to_draw().0[..2], ["loss", "m1"]);
    top.apply(Update::Curve(Ok(curve("loss", 0..5000))));
    top.shows(&["40 curves are drawn, and 1960 are not", "thinned", "7 MB were not read"], &[]);

    (1..=40).for_each(|at| top.apply(Update::Curve(Ok(curve(&format!("m{at}"), 0..2)))));
    assert_eq!(top.state.detail.curves.len(), 40);
    top.press("/m1999");
    assert_eq!(top.state.curves_to_draw(), (vec!["m1999".into()], 0));
}

#[test]
fn a_run_says_why_it_has_no_curve_or_log() {
    let no_curve_reason = Some("it logs no numbers".into());
    let mut top = Harness::new(vec![], vec![Run { no_curve_reason, ..run("3fa9", "gpu1") }]);
    top.press("\n");
    top.apply(Update::Log { piece: Err("only an admin may".into()), is_first: true });
    top.shows(&["No curve: it logs no numbers", "only an admin may"], &[]);
    top.hear(Change::RunRemoved("3fa9".into()));
    top.shows(&["3fa9 is no longer listed"], &[]);
}

#[test]
fn the_log_follows_its_end_unless_it_is_scrolled_back() {
    let mut top = Harness::small();
    top.press("\n\n");
    (0..100).for_each(|number| top.log(&format!("line {number}.\n")));
    top.shows(&["train.log", "line 99."], &[]);
    top.press("k");
    top.log("newer\n");
    top.shows(&["line 98."], &["line 99.", "newer"]);
    top.press("G");
    top.log("newest\n");
    top.shows(&["newest"], &[]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_keys_size_or_text_from_a_host_can_do_harm(
        keys in "[\n\n\n\t\t\t\x1bjjkhlgG /?druxysb模]{0,16}",
        size in (0..130_u16, 0..40_u16),
        text in "(\x1b\\[2J|\x07|\u{9b}|\u{202e}|\r|模|e\u{301}| |\\PC){0,40}",
        values in prop::collection::vec(prop::num::f64::ANY, 0..40),
    ) {
        let some = Some(text.clone());
        let host = Host { error: some.clone(), labels: vec![text.clone()], ..host(&text, &[Some(&text)]) };
        let run = Run { user: some.clone(), command: some.clone(), log: some, ..run(&text, &text) };
        let mut top = Harness { size, ..Harness::new(vec![host], vec![run]) };
        let mut curve = curve(&text, 0..values.len() as u64);
        curve.points.iter_mut().zip(&values).for_each(|(point, value)| point.value = *value);
        for key in keys.chars() {
            top.press(&key.to_string());
            top.apply(Update::Curve(Ok(curve.clone())));
            top.log(&text);
            let screen = top.screen().replace('\n', "");
            prop_assert!(!screen.contains(|it: char| it.is_control() || it == '\u{202e}'), "{screen:?}");
        }
    }
}
