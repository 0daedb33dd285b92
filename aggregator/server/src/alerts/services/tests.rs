use std::fs;

use gpuwatch_proto::{Alert, AlertKind, AlertStatus, Cause, Outcome, Severity};
use hyper::Response;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

const URL: &str = "https://example.org/base/hunter2?key=swordfish";
const TEXT: &str = r"(<!channel>|<@U1>|<at user_id=all>|@all|\[a\]\(b\)|\r\nBcc: a@b.c|=\?utf-8\?q\?=0A\?=|&lt;|\PC|[\x00-\x1f]){0,200}";

fn destination(kind: &str, more: &str) -> AlertDestination {
    let place = match kind {
        "email" => "smtp = 'a'\ntls = 'none'\nfrom = 'a@example.org'\nto = 'b@example.org'".into(),
        _ => format!("url = '{}'", URL.replace("https", "http")),
    };
    toml_edit::de::from_str(&format!("type = '{kind}'\n{place}\n{more}")).unwrap()
}

fn failure(name: &str, error: &str) -> AlertMessage {
    let cause = Cause {
        text: error.into(),
        log: Some("train.log".into()),
        rank: Some(2),
        file: Some("train.py".into()),
        line: Some(88),
        ..Cause::default()
    };
    let alert = Alert {
        kind: AlertKind::RunFailed.into(),
        severity: Severity::Fault.into(),
        outcome: Outcome::Oom.into(),
        title: format!("{name} has failed"),
        detail: Some("at step 7".into()),
        run: Some("3fa9".into()),
        cause: Some(Box::new(cause)),
        ..Alert::default()
    };
    let status = AlertStatus::Raised.into();
    AlertMessage { id: "1".into(), status, alerts: vec![alert], ..AlertMessage::default() }
}

fn post(message: AlertMessage, to: &AlertDestination) -> (web::Post, Value) {
    let dashboard_url = "https://head:7610/?token=a".parse().ok();
    let settings = AlertSettings { dashboard_url, ..AlertSettings::default() };
    let Prepared::Web(post) = prepare(message, to, &settings, 100.0).unwrap() else { panic!() };
    let body = serde_json::from_slice(&post.body).unwrap();
    (*post, body)
}

#[test]
fn a_failure_is_told_with_its_cause_unless_logs_are_not_to_be_quoted() {
    let (_, body) = post(failure("llama", "no room"), &destination("webhook", ""));
    let lines = Vec::from_iter(body["body"].as_str().unwrap().lines());
    assert_eq!(lines[..2], ["At step 7", "Cause: rank 2, train.py:88: no room"]);
    assert_eq!(lines[3], "More: aggregator why 3fa9");
    assert_eq!(
        [&body["status"], &body["kind"], &body["link"], &body["alerts"][0]["outcome"]],
        ["raised", "run_failed", "https://head:7610/runs/3fa9", "oom"]
    );
    for kind in ["webhook", "slack", "ntfy", "feishu"] {
        for quotes in [true, false] {
            let to = destination(kind, &format!("quote_logs = {quotes}"));
            let mut message = failure("llama", "no room");
            withhold_logs(&mut message, &to, &[]);
            let body = post(message, &to).1.to_string();
            assert_eq!([body.contains("no room"), body.contains("train.py")], [quotes; 2]);
        }
    }
}

#[test]
fn by_default_a_colleagues_log_is_quoted_only_to_them() {
    for (settings, expected) in [
        ("", [false, true, true]),
        ("users = 'ana'", [true, true, true]),
        ("users = ['ana', 'bo']", [false, true, true]),
        ("quote_logs = true", [true, true, true]),
        ("users = 'ana'\nquote_logs = false", [false, false, false]),
    ] {
        let to = destination("slack", settings);
        let quoted = [Some("ana"), Some("owner"), None].map(|it| to.may_quote(it, &["ana".into()]));
        assert_eq!(quoted, expected, "{settings}");
    }
}

#[test]
fn ntfy_gets_the_topic_in_the_body_and_a_list_that_fits() {
    let gone = |number| Alert {
        kind: AlertKind::HostGone.into(),
        severity: Severity::Fault.into(),
        title: format!("gpu{number} is out of contact"),
        ..Alert::default()
    };
    let message = AlertMessage { alerts: (0..999).map(gone).collect(), ..failure("", "") };
    let (post, body) = post(message, &destination("ntfy", ""));
    assert_eq!(post.url, "http://example.org/base/?key=swordfish");
    assert_eq!([&body["topic"], &body["title"]], ["hunter2", "999 hosts out of contact"]);
    let text = body["message"].as_str().unwrap();
    let more = 999 - text.matches("out of contact").count();
    assert!(text.len() < 4096 && text.contains(&format!("and {more} more")), "{text}");
    assert_eq!(body["priority"], 4);
    assert!(ntfy::take_topic(&mut "https://ntfy.sh/".parse().unwrap()).is_err());
}

#[test]
fn feishu_is_given_the_signature_that_its_documented_steps_give() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "hunter2\r\n").unwrap();
    let to = destination("feishu", &format!("secret_file = {:?}", file.path()));
    let (_, body) = post(failure("llama", ""), &to);
    // printf '' | openssl dgst -sha256 -hmac $'100\nhunter2' -binary | base64
    assert_eq!(
        [&body["timestamp"], &body["sign"]],
        ["100", "EJtpuS6ls8OJkwEYTrZIRz6a/hOtHuvMZREEgXX5aMg="]
    );
}

#[test]
fn an_answer_is_read_as_its_service_means_it_and_repeats_no_secret() {
    for (kind, status, body, expected) in [
        ("webhook", 204, "", "taken"),
        ("webhook", 408, "", "again: 408 Request Timeout"),
        ("webhook", 500, URL, "again: 500 Internal Server Error"),
        ("webhook", 302, "", "never: 302 Found. Redirects are not followed"),
        ("slack", 200, "ok", "taken"),
        ("slack", 410, "channel_is_archived", "never: 410 Gone: channel_is_archived"),
        ("slack", 404, URL, "never: 404 Not Found. Check the URL"),
        ("ntfy", 429, &json!({ "error": URL }).to_string(), "again: 429 Too Many Requests: https"),
        ("feishu", 200, r#"{"code":0,"msg":"success"}"#, "taken"),
        ("feishu", 200, r#"{"StatusCode":0}"#, "taken"),
        ("feishu", 200, r#"{"code":19021,"msg":"no"}"#, "never: code 19021: no. Check the secret"),
        ("feishu", 200, r#"{"code":11232,"msg":"hunter2"}"#, "again: code 11232: ***"),
        ("feishu", 200, "<html>", "never: the answer is not Feishu's"),
        ("feishu", 502, "<html>", "again: 502 Bad Gateway"),
    ] {
        let response = Response::builder().status(status).body(body.to_owned()).unwrap();
        let said = match post(failure("", ""), &destination(kind, "")).0.judge(&response, 0.0) {
            DeliveryResult::Taken => "taken".into(),
            DeliveryResult::Failed { why, .. } => format!("again: {why}"),
            DeliveryResult::Rejected(why) => format!("never: {why}"),
        };
        assert!(said.starts_with(expected), "{said}");
        assert!(!said.contains("hunter2") && !said.contains("swordfish"), "{said}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn text_from_a_host_stays_text(name in TEXT, error in TEXT) {
        let message = failure(&name, &error);
        for kind in ["slack", "feishu"] {
            let body = post(message.clone(), &destination(kind, "")).1.to_string();
            prop_assert!(!body.contains(['<', '>']) && !body.contains("@all"), "{}", body);
            prop_assert!(body.contains(r#""mrkdwn":false"#) || !body.contains("]("), "{}", body);
        }
        let (_, ntfy) = post(message.clone(), &destination("ntfy", ""));
        prop_assert_eq!(ntfy["message"].as_str().unwrap().lines().count(), 4);
        prop_assert!(ntfy["markdown"].is_null() && !ntfy["title"].as_str().unwrap().contains("=?"));

        let mail = prepare(message, &destination("email", ""), &AlertSettings::default(), 0.0);
        let Prepared::Mail(email) = mail.unwrap() else { panic!() };
        let subject = email.message.headers().get_raw("Subject").unwrap();
        prop_assert!(!subject.contains("=?") && !subject.contains(char::is_control));
        let mail = String::from_utf8(email.message.formatted()).unwrap();
        let head = mail.lines().take_while(|line| !line.is_empty());
        prop_assert_eq!(head.filter(|line| !line.starts_with([' ', '\t'])).count(), 9, "{}", mail);
    }
}
