//! What becomes of real jobs: each fate's state, cause, exit code of `wait`, and exact messages.

use std::time::Duration;

use gpuwatch_tests::{Host, Lab, Mode, Receiver, Server, eventually, within};
use serde_json::{Value, json};

use crate::checks::{list, losses, says, steps, text};

in_both_modes!(
    a_clean_finish_raises_nothing,
    an_exception_is_told_with_its_place,
    an_exception_that_is_survived_is_only_an_event,
    running_out_of_memory_is_told_as_that,
    a_loss_of_nan_is_one_incident_though_the_job_then_dies,
    a_kill_is_no_failure_and_is_told,
    a_job_that_dies_with_its_gpu_has_failed,
    a_hang_with_idle_gpus_stalls_and_clears,
    a_hang_at_full_load_and_low_power_looks_like_a_collective,
    a_long_evaluation_is_no_stall,
    buffered_output_is_no_stall,
    the_rank_that_failed_first_is_the_cause,
    a_cut_link_is_unknown_and_no_failure,
    a_restart_continues_the_curve_and_clears_the_failure,
);

const SETTINGS: &str = "stall_after = '2s'\n[alerts]\nhost_gone_after = '1s'\nclear_after = '1s'\n";
const AT_WORK: &str = "gpu util=97 power=600000";
const FAILURE_IS_TOLD_WITHIN: Duration = Duration::from_secs(5);

/// A job of `scenario.py` on GPU 0, which has trained halfway and waits to meet its fate.
struct Scene {
    mode: Mode,
    lab: Lab,
    host: Host,
    receiver: Receiver,
    pid: u32,
    id: String,
    _server: Server,
}

impl Scene {
    fn halfway(mode: Mode, fate: &str) -> Self {
        let (lab, host) = Lab::with_host();
        lab.append(Lab::SETTINGS, SETTINGS);
        let receiver = Receiver::webhook(&lab, "hook", "");
        host.set_gpus(&format!("{AT_WORK}\ngpu"));
        let server = lab.watch(&host, mode, &[]);
        let (pid, id) = train(&lab, &host, "job", fate, 0);
        Self { mode, lab, host, receiver, pid, id, _server: server }
    }

    fn go(mode: Mode, fate: &str) -> Self {
        let scene = Self::halfway(mode, fate);
        scene.host.sh("touch job/go");
        scene
    }

    #[track_caller]
    fn run_when(&self, is_right: impl Fn(&Value) -> bool) -> Value {
        let is_it = |run: &Value| run["id"] == self.id && is_right(run);
        self.lab.runs_when(|runs| runs.iter().any(is_it)).into_iter().find(is_it).unwrap()
    }

    /// Waits for `wait`, and returns what `why` says.
    #[track_caller]
    fn comes_to(&self, state: &str, outcome: &str, exit_code: i32) -> Value {
        let waited = self.lab.run(&["wait", &self.id, "--timeout", "60s"]);
        assert_eq!(waited.code, Some(exit_code), "{waited:?}");
        let why = self.lab.json(&["why", &self.id]);
        assert_eq!([&why["state"], &why["outcome"]], [state, outcome], "{why}");
        why
    }

    /// Returns the cause, which `why` and the only message agree on.
    #[track_caller]
    fn fails(&self, outcome: &str) -> Value {
        if self.mode == Mode::Agent {
            within(FAILURE_IS_TOLD_WITHIN, || self.receiver.messages(), |told| !told.is_empty());
        }
        let mut why = self.comes_to("failed", outcome, 3);
        assert_eq!(why["step"], 40, "{why}");
        let told = self.told(&["raised run_failed"]);
        assert_eq!(told[0]["alerts"][0]["cause"], why["cause"]);
        why["cause"].take()
    }

    #[track_caller]
    fn finishes(&self) -> Value {
        self.run_when(|run| run["state"] == "finished");
        let why = self.comes_to("finished", "ok", 0);
        assert_eq!(steps(&self.lab, &why), Vec::from_iter(1..=80));
        why
    }

    /// Asserts that these are all the messages. A GPU that breaks afterwards is told after
    /// anything else that was due, and so shows that nothing is.
    #[track_caller]
    fn told(&self, expected: &[&str]) -> Vec<Value> {
        self.receiver.expect(&self.lab, expected);
        self.host.set_gpus("gpu\ngpu lost=1");
        self.receiver.expect(&self.lab, &[expected, &["raised gpu_broken"]].concat())
    }

    fn stalls(&self, gpu: &str, kind: &str) {
        self.host.set_gpus(&format!("{gpu}\ngpu"));
        assert_eq!(self.comes_to("stalled", "ok", 4)["stall"]["kind"], kind);
        self.receiver.wait_for(1);
        self.host.sh("touch job/resume");
        self.finishes();
        self.told(&["raised run_stalled", "cleared run_stalled"]);
    }

    /// The pause outlasts the whole of another job's training and stall.
    fn pauses_with_no_alarm(&self) {
        let (_, control) = train(&self.lab, &self.host, "control", "hang", 1);
        assert_eq!(self.receiver.wait_for(1)[0]["alerts"][0]["run"], control);
        let paused = self.run_when(|_| true);
        assert_eq!(json!([paused["state"], losses(&paused)]), json!(["running", 40]));
        self.host.sh("touch job/resume");
        self.finishes();
        self.told(&["raised run_stalled"]);
    }
}

/// Returns its pid and its run's id, once it is halfway.
fn train(lab: &Lab, host: &Host, directory: &str, fate: &str, gpu: u32) -> (u32, String) {
    let pid = host.start(directory, &format!("python3 /mnt/scenario.py {fate} >>train.log 2>&1"));
    host.hold_gpu(gpu, pid);
    let its = |runs: &[Value]| runs.iter().find(|run| run["pid"] == pid).cloned();
    lab.runs_when(|runs| its(runs).is_some_and(|run| run["gpus"] == json!([gpu])));
    host.sh(&format!("touch {directory}/start"));
    let runs = lab.runs_when(|runs| its(runs).is_some_and(|run| losses(&run) >= 40));
    (pid, text(&its(&runs).unwrap()["id"]).into())
}

fn event_kinds(run: &Value) -> Vec<&str> {
    list(&run["events"]).iter().map(|event| text(&event["kind"])).collect()
}

#[track_caller]
fn assert_is_the_shape_error(cause: &Value) {
    let source = include_str!("../jobs/scenario.py");
    let line = source.lines().position(|line| line.contains("raise ValueError")).unwrap() + 1;
    assert!(says(&cause["text"], "ValueError: shapes (8, 512)"), "{cause}");
    assert_eq!(json!([cause["file"], cause["line"]]), json!(["/mnt/scenario.py", line]));
}

fn a_clean_finish_raises_nothing(mode: Mode) {
    let scene = Scene::go(mode, "finish");
    assert_eq!(scene.finishes()["events"], json!([]));
    scene.told(&[]);
}

fn an_exception_is_told_with_its_place(mode: Mode) {
    assert_is_the_shape_error(&Scene::go(mode, "forward").fails("traceback"));
}

fn an_exception_that_is_survived_is_only_an_event(mode: Mode) {
    let scene = Scene::go(mode, "stumble");
    assert_eq!(event_kinds(&scene.finishes()), ["error_survived"]);
    scene.told(&[]);
}

fn running_out_of_memory_is_told_as_that(mode: Mode) {
    let cause = Scene::go(mode, "out_of_memory").fails("oom");
    assert!(says(&cause["text"], "Tried to allocate 2.00 GiB"), "{cause}");
}

fn a_loss_of_nan_is_one_incident_though_the_job_then_dies(mode: Mode) {
    let scene = Scene::go(mode, "diverge");
    scene.receiver.wait_for(1);
    assert_eq!(scene.run_when(|run| run["outcome"] == "nan")["state"], "running");
    scene.host.sh("touch job/resume");
    let why = scene.comes_to("failed", "nan", 3);
    assert_eq!(event_kinds(&why), ["non_finite_loss"]);
    assert_eq!(why["events"][0]["step"], 41);
    scene.told(&["raised non_finite_loss"]);
}

fn a_kill_is_no_failure_and_is_told(mode: Mode) {
    let scene = Scene::halfway(mode, "finish");
    scene.host.sh(&format!("kill -9 {}", scene.pid));
    let why = scene.comes_to("ended", if mode == Mode::Agent { "killed" } else { "ok" }, 5);
    assert_eq!(json!([why["step"], why["cause"], why["evidence"]]), json!([40, null, []]));
    let told = scene.told(&["raised run_killed"]);
    assert_eq!(told[0]["alerts"][0]["signal"], why["signal"]);
    assert_eq!(says(&told[0]["body"], "SIGKILL"), mode == Mode::Agent, "{told:?}");
}

fn a_job_that_dies_with_its_gpu_has_failed(mode: Mode) {
    let scene = Scene::halfway(mode, "finish");
    scene.host.set_gpus("gpu lost=1\ngpu");
    scene.receiver.wait_for(1);
    scene.host.sh(&format!("kill -9 {}", scene.pid));
    scene.comes_to("failed", "gpu", 3);
    scene.receiver.expect(&scene.lab, &["raised gpu_broken", "raised run_failed"]);
}

fn a_hang_with_idle_gpus_stalls_and_clears(mode: Mode) {
    Scene::go(mode, "hang").stalls("gpu util=0", "gpus_idle");
}

fn a_hang_at_full_load_and_low_power_looks_like_a_collective(mode: Mode) {
    Scene::go(mode, "hang").stalls("gpu util=100 power=120000", "collective");
}

fn a_long_evaluation_is_no_stall(mode: Mode) {
    Scene::go(mode, "evaluate").pauses_with_no_alarm();
}

fn buffered_output_is_no_stall(mode: Mode) {
    Scene::go(mode, "buffer").pauses_with_no_alarm();
}

fn the_rank_that_failed_first_is_the_cause(mode: Mode) {
    let cause = Scene::go(mode, "lose_a_rank").fails("traceback");
    assert_is_the_shape_error(&cause);
    assert_eq!(cause["rank"], 1);
}

fn a_cut_link_is_unknown_and_no_failure(mode: Mode) {
    let scene = Scene::halfway(mode, "finish");
    scene.host.stop_sshd();
    scene.receiver.wait_for(1);
    scene.host.sh("touch job/go");
    eventually(|| scene.host.proc().join(scene.pid.to_string()).exists(), |is_alive| !is_alive);
    assert_eq!(scene.run_when(|_| true)["state"], "unknown");
    scene.host.start_sshd();
    scene.finishes();
    scene.told(&["raised host_gone", "cleared host_gone"]);
}

fn a_restart_continues_the_curve_and_clears_the_failure(mode: Mode) {
    let scene = Scene::go(mode, "forward");
    scene.comes_to("failed", "traceback", 3);
    scene.receiver.wait_for(1);
    scene.host.sh("rm job/go");
    let resumed = "python3 -u train.py --first 41 --steps 80 --then exit --pause-after 60";
    scene.host.start("job", &format!("{resumed} >>train.log"));
    scene.run_when(|run| run["state"] == "running" && losses(run) == 60);
    scene.host.sh("touch job/go");
    let why = scene.finishes();
    assert_eq!(event_kinds(&why), ["run_restarted"]);
    assert_is_the_shape_error(&why["events"][0]["cause"]);
    let text = scene.lab.run(&["why", &scene.id]).ok();
    assert!(text.contains("Error before a restart") && text.contains("ended (traceback"), "{text}");
    let curves = scene.lab.json(&["curves", &scene.id]);
    let loss = list(&curves["series"]).iter().find(|curve| curve["name"] == "loss").unwrap();
    assert_eq!(loss["restarts"], json!([40]));
    scene.told(&["raised run_failed", "cleared run_failed"]);
}
