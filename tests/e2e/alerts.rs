//! How alerts reach people. The scenarios cover which alerts a run raises.

use std::fs;

use gpuwatch_tests::{Gpus, Host, Lab, Mode, Receiver, Running, eventually, repository, run, tool};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    access::token,
    checks::{list, losses, says, text},
};

const HOSTILE: &str = "<!channel> <at user_id=\"all\"></at> @everyone [a](http://a)";

fn destination(lab: &Lab, kind: &str, lines: &str) {
    lab.append(Lab::SETTINGS, &format!("[alerts.destinations.{kind}]\ntype = '{kind}'\n{lines}\n"));
}

fn service(lab: &Lab, kind: &str, path: &str, more: &str) -> Receiver {
    let receiver = Receiver::start();
    destination(lab, kind, &format!("url = '{}'\n{more}", receiver.url(path)));
    receiver
}

fn mail_server(lab: &mut Lab, password: &str) -> Running {
    let [key, certificate] = lab.loopback_certificate();
    let script = repository().join("tests/host/smtp_server.py");
    let server = Running::start(tool("python").arg(script).args([&key, &certificate]));
    let lines = format!(
        "smtp = '127.0.0.1:{}'\nca_file = '{certificate}'\nusername = 'gpus'
         password_env = 'MAIL_PASSWORD'\nfrom = 'gpus@example.org'\nto = 'lab@example.org'",
        server.line(|_| true)
    );
    destination(lab, "email", &lines);
    lab.environment.push(("MAIL_PASSWORD", password.into()));
    server
}

/// Has a job train and then die of this error, and returns its run's id.
fn crash(lab: &Lab, host: &Host, directory: &str, error: &str) -> String {
    let pid = host.start(directory, "python3 -u train.py --last 5 >>train.log");
    let its = |runs: &[Value]| runs.iter().find(|run| run["pid"] == pid).cloned();
    lab.runs_when(|runs| its(runs).is_some_and(|run| losses(&run) == 5));
    let traceback = format!("Traceback (most recent call last):\nValueError: {error}");
    host.sh(&format!("cd {directory}; cat >>train.log <<'END'\n{traceback}\nEND\ntouch stop"));
    let runs = lab.runs_when(|runs| its(runs).is_some_and(|run| run["state"] == "failed"));
    text(&its(&runs).unwrap()["id"]).into()
}

#[track_caller]
fn alerts_when(lab: &Lab, is_right: impl Fn(&Value) -> bool) -> Value {
    eventually(|| lab.json(&["alerts"])["alerts"].take(), is_right)
}

#[test]
fn a_members_error_line_goes_to_their_own_destination_and_not_to_a_shared_one() {
    let (lab, host) = Lab::with_host();
    let shared = service(&lab, "slack", "/services/T0/B0/key", "");
    let own = service(&lab, "webhook", "/hook", "users = 'tester'");
    lab.run(&["token", "create", "tester", "--role", "member"]).ok();
    let _server = lab.watch(&host, Mode::Agent, &[]);
    crash(&lab, &host, "job", "private words");
    let [shared, own] = [shared, own].map(|it| it.wait_for(1)[0].to_string());
    assert!(shared.contains("has failed") && !shared.contains("private words"), "{shared}");
    assert!(own.contains("private words"), "{own}");
}

#[test]
fn each_service_gets_its_own_format_with_no_mention_or_markup() {
    let (mut lab, host) = Lab::with_host();
    lab.append(Lab::SETTINGS, "[alerts]\ndashboard_url = 'https://gpus.example.org'\n");
    lab.environment.push(("SECRET", "hunter2".into()));
    lab.append("secret", "hunter2\n");
    let webhook = service(&lab, "webhook", "/hook", "quote_logs = false");
    let slack = service(&lab, "slack", "/services/T0/B0/key", "");
    let ntfy = service(&lab, "ntfy", "/lab-topic", "token_env = 'SECRET'");
    let feishu = service(&lab, "feishu", "/open-apis/bot/v2/hook/key", "secret_file = '~/secret'");
    feishu.answer("200 OK", r#"{"code":0,"msg":"success"}"#);
    let mail = mail_server(&mut lab, "hunter2");
    let _server = lab.watch(&host, Mode::Agent, &[]);
    let id = crash(&lab, &host, "job", HOSTILE);
    let (title, link) =
        ("train.py on gpu1 has failed", format!("https://gpus.example.org/runs/{id}"));

    let hook = &webhook.wait_for(1)[0];
    assert_eq!([&hook["title"], &hook["link"], &hook["alerts"][0]["run"]], [title, &link, &id]);
    assert!(!hook.to_string().contains("ValueError"), "{hook}");

    let posted = &slack.wait_for(1)[0];
    assert!(says(&posted["text"], "ValueError: &lt;!channel&gt;") && posted["mrkdwn"] == false);
    assert!(!text(&posted["text"]).contains(['<', '>']) && !says(&posted["text"], "@everyone"));

    let published = &ntfy.wait_for(1)[0];
    assert_eq!([&published["topic"], &published["click"]], ["lab-topic", &link]);
    assert!(says(&published["message"], HOSTILE) && published["markdown"].is_null());
    let head = ntfy.requests().remove(0).head;
    assert!(head.starts_with("POST / ") && head.contains("authorization: Bearer hunter2"));

    let signed = &feishu.wait_for(1)[0];
    let post = &signed["content"]["post"]["zh_cn"];
    assert!(post["title"] == title && signed["sign"].is_string(), "{signed}");
    assert!(post.to_string().contains("ValueError") && !post.to_string().contains('<'), "{post}");

    let letter: Value = serde_json::from_str(&mail.line(|_| true)).unwrap();
    assert!(text(&letter["hello"]).contains('.'), "{letter}");
    assert_eq!(letter["recipients"], json!(["lab@example.org"]));
    assert_eq!(letter["headers"]["subject"], format!("[gpuwatch] {title}"));
    assert!(says(&letter["headers"]["content-type"], "text/plain"));
    assert!(says(&letter["body"], HOSTILE), "{letter}");

    let all_sent = |it: &Value| list(&it["deliveries"]).iter().all(|it| it["state"] == "sent");
    alerts_when(&lab, |alerts| list(&alerts[0]["deliveries"]).len() == 5 && all_sent(&alerts[0]));
    let said = lab.run(&["alerts"]).ok() + &fs::read_to_string(lab.path("server.log")).unwrap();
    assert!(said.contains(title) && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_test_tries_each_destination_and_says_what_is_wrong_with_no_server_running() {
    let mut lab = Lab::default();
    lab.run(&["alerts", "test"]).fails_saying(&["destination"]);
    let webhook = service(&lab, "webhook", "/hook", "");
    let slack = service(&lab, "slack", "/services/hunter2", "");
    slack.answer("404 Not Found", "channel_not_found");
    let feishu = service(&lab, "feishu", "/hook", "");
    feishu.answer("200 OK", r#"{"code":19021,"msg":"sign match fail"}"#);
    let _mail = mail_server(&mut lab, "hunter3");

    let tried = lab.run(&["alerts", "test"]);
    assert_eq!(tried.code, Some(1), "{tried:?}");
    for part in ["channel_not_found", "Check the secret", "Check username and the password"] {
        assert!(tried.stdout.contains(part), "no {part:?} in {tried:?}");
    }
    assert!(!format!("{tried:?}").contains("hunter"), "{tried:?}");
    assert_eq!(lab.json(&["alerts", "test", "webhook"])["tests"][0]["error"], Value::Null);
    assert_eq!(Vec::from_iter(webhook.messages().iter().map(|it| &it["status"])), ["test"; 2]);
    lab.run(&["alerts", "test", "pager"]).fails_saying(&["pager", "webhook"]);
}

#[test]
fn a_proxy_is_used_unless_the_destination_is_excepted() {
    let (mut lab, proxy) = (Lab::default(), Receiver::start());
    let near = service(&lab, "webhook", "/hook", "");
    destination(&lab, "ntfy", "url = 'http://ntfy.invalid/topic'");
    destination(&lab, "slack", "url = 'https://slack.invalid/hunter2'");
    lab.environment.extend(["HTTP_PROXY", "https_proxy"].map(|name| (name, proxy.url(""))));
    lab.environment.push(("NO_PROXY", "example.org,127.0.0.0/8".into()));
    lab.run(&["alerts", "test", "webhook", "ntfy"]).ok();
    proxy.answer("403 Forbidden", "");
    assert_eq!(lab.run(&["alerts", "test", "slack"]).code, Some(1));

    let asked = proxy.requests().into_iter().map(|it| it.head.lines().next().unwrap().to_owned());
    let expected = ["POST http://ntfy.invalid/ HTTP/1.1", "CONNECT slack.invalid:443 HTTP/1.1"];
    assert_eq!(
        (Vec::from_iter(asked), near.messages().len()),
        (expected.map(Into::into).into(), 1)
    );
}

#[test]
fn slack_is_sent_no_more_than_a_message_a_second() {
    let (lab, host) = Lab::with_host();
    let slack = service(&lab, "slack", "/hook", "");
    slack.answer("503 Service Unavailable", "");
    let _server = lab.watch(&host, Mode::Agent, &[]);
    host.set_gpus("gpu\ngpu lost=1");
    crash(&lab, &host, "job", "no room");
    let is_queued = |alert: &&Value| alert["deliveries"][0]["state"] == "queued";
    alerts_when(&lab, |alerts| list(alerts).iter().filter(is_queued).count() == 2);
    slack.answer("200 OK", "ok");
    slack.wait_for(2);
    let taken = Vec::from_iter(slack.requests().into_iter().filter(|it| it.was_taken));
    assert!((taken[1].time - taken[0].time).as_secs() >= 1, "{taken:?}");
}

#[test]
fn an_incident_is_told_once_and_cleared_once_through_refusals_and_restarts() {
    let (lab, host) = Lab::with_host();
    lab.append(Lab::SETTINGS, "[alerts]\nclear_after = '1s'\n");
    let (receiver, silent) =
        (Receiver::webhook(&lab, "hook", ""), service(&lab, "slack", "/hook", ""));
    receiver.answer("503 Service Unavailable", "");
    silent.fall_silent();
    let mut server = lab.watch(&host, Mode::Agent, &[]);
    host.set_gpus("gpu\ngpu lost=1");
    eventually(|| receiver.requests().len(), |attempts| *attempts >= 2);
    assert!(lab.run(&["alerts"]).ok().contains("503"));

    server.process.signal(Signal::KILL);
    server.process.exit_code();
    receiver.answer("200 OK", "");
    silent.answer("200 OK", "ok");
    let mut server = lab.serve();
    receiver.expect(&lab, &["raised gpu_broken"]);
    let requests = receiver.requests();
    assert!(requests.iter().all(|it| it.body["id"] == requests[0].body["id"]), "{requests:?}");

    server.process.signal(Signal::TERM);
    server.process.exit_code();
    assert_eq!(lab.json(&["alerts", "--active"])["alerts"][0]["title"], "GPU 1 of gpu1 is broken");
    let _server = lab.serve();
    lab.host_when(|host| host["gpus"][1]["state"] == "broken");
    host.set_gpus("gpu\ngpu");
    receiver.expect(&lab, &["raised gpu_broken", "cleared gpu_broken"]);
    assert_eq!(silent.messages().len(), 2);
}

#[test]
fn hosts_that_are_lost_together_are_one_message_for_those_who_want_them() {
    let lab = Lab::default();
    lab.append(Lab::SETTINGS, "[alerts]\nhost_gone_after = '5s'\n");
    let everything = Receiver::webhook(&lab, "all", "");
    let labelled = Receiver::webhook(&lab, "labelled", "labels = 'east'");
    let of_runs = Receiver::webhook(&lab, "runs", "users = 'tester'");
    let hosts = ["gpu1", "gpu2", "gpu3"].map(|name| lab.add_host(name, Gpus::None));
    for (host, label) in hosts.iter().zip(["east", "west", "west"]) {
        lab.enrol(host, Mode::Agent, &["--label", label]);
    }
    let _server = lab.serve();
    let all_online = |status: &Value| list(&status["hosts"]).iter().all(|it| it["online"] == true);
    eventually(|| lab.json(&["status"]), all_online);

    hosts.iter().for_each(Host::stop_sshd);
    assert_eq!(everything.wait_for(1)[0]["title"], "3 hosts out of contact");
    hosts.iter().for_each(Host::start_sshd);
    let both = ["raised host_gone", "cleared host_gone"];
    assert_eq!(list(&everything.expect(&lab, &both)[1]["alerts"]).len(), 3);
    assert_eq!(labelled.expect(&lab, &both)[1]["title"], "gpu1 is back");
    of_runs.expect(&lab, &[]);
}

#[test]
fn a_silence_holds_messages_back_and_a_viewer_can_neither_set_one_nor_read_the_log() {
    let (lab, host) = Lab::with_host();
    let receiver = Receiver::webhook(&lab, "hook", "");
    let server = lab.watch(&host, Mode::Agent, &[]);
    lab.run(&["alerts", "silence", "--host", "gpu9"]).fails_saying(&["gpu9"]);
    let silence = lab.json(&["alerts", "silence", "--host", "gpu1", "--for", "2h"]);
    let length = silence["end_time"].as_f64().unwrap() - silence["start_time"].as_f64().unwrap();
    assert_eq!(length.round(), 7200.0);

    crash(&lab, &host, "job", "private words");
    host.set_gpus("gpu\ngpu lost=1");
    let silenced = |alerts: &Value| list(alerts).iter().filter(|it| it["silenced"] == true).count();
    assert!(alerts_when(&lab, |alerts| silenced(alerts) == 2).to_string().contains("private"));
    receiver.expect(&lab, &[]);

    let viewer = token(&lab, "guest", "viewer");
    let as_viewer = |arguments: &[&str]| {
        let mut command = lab.command(arguments);
        run(command.args(["--server", &server.address]).env("GPUWATCH_TOKEN", &viewer))
    };
    let listed = as_viewer(&["alerts", "--json"]).ok();
    assert!(listed.contains("has failed") && !listed.contains("private"), "{listed}");
    as_viewer(&["alerts", "silence", "--kind", "all"]).fails_saying(&["viewer"]);
    as_viewer(&["alerts", "test"]).fails_saying(&["viewer"]);

    // What still holds is told once the silence is over. What merely happened in it is not.
    lab.run(&["alerts", "unsilence", text(&silence["id"])]).ok();
    receiver.expect(&lab, &["raised gpu_broken"]);
}
