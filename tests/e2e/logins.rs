//! How a browser logs in and out.

use std::{fs, os::unix::fs::PermissionsExt};

use gpuwatch_tests::{Lab, Running, Server, Terminal, curl, eventually};
use serde_json::json;

use crate::{
    access::token,
    checks::{list, text},
    web::{call, code, get, header, reply},
};

const SERVE: [&str; 3] = ["serve", "--listen", "127.0.0.1:0"];

/// The view that a login leads to, and the ticket that it gives.
fn landing(reply: &str) -> (&str, Option<&str>) {
    assert_eq!((code(reply), header(reply, "set-cookie")), ("303", None));
    let location = header(reply, "location").unwrap();
    location.split_once("#ticket=").map_or((location, None), |(view, it)| (view, Some(it)))
}

/// The header of the session that a ticket is traded for.
fn redeem(server: &Server, ticket: &str) -> Option<String> {
    let said = get(server, "/session", &["--data", &format!("ticket={ticket}")]);
    (code(&said) == "200").then(|| format!("gpuwatch-session: {}", said.lines().last().unwrap()))
}

fn log_in(server: &Server, token: &str) -> String {
    redeem(server, landing(&get(server, &format!("/?token={token}"), &[])).1.unwrap()).unwrap()
}

fn is_let_in(lab: &Lab, server: &Server, arguments: &[&str]) -> bool {
    let said = call(lab, server, "FleetService/GetCaller", arguments);
    assert!(said.contains("grpc-status:0") || header(&said, "grpc-status") == Some("16"), "{said}");
    said.contains("grpc-status:0")
}

/// A stream of the fleet that has begun.
fn stream(lab: &Lab, server: &Server, session: &str) -> Running {
    fs::write(lab.path("request"), [0; 5]).unwrap();
    let mut request =
        curl(&format!("http://{}/gpuwatch.v1.FleetService/WatchFleet", server.address));
    request.args(["--header", "content-type: application/grpc-web+proto", "--header", session]);
    request.args(["--max-time", "600", "--dump-header", "-", "--output", "/dev/null"]);
    let body = format!("@{}", lab.path("request").display());
    let stream = Running::start(request.args(["--data-binary", &body]));
    stream.line(|line| line.trim().is_empty());
    stream
}

#[test]
fn a_link_gives_a_session_that_is_not_the_token_and_no_cookie_counts() {
    let lab = Lab::default();
    let (server, token) = (lab.serve(), token(&lab, "ana", "viewer"));
    let entered = get(&server, &format!("/runs?id=3fa9&token={token}"), &[]);
    let (view, Some(ticket)) = landing(&entered) else { panic!("{entered}") };
    assert_eq!((view, header(&entered, "cache-control")), ("/runs?id=3fa9", Some("no-store")));
    let session = redeem(&server, ticket).unwrap();
    assert_eq!(redeem(&server, ticket), None);
    assert!(!entered.contains(&token) && !session.contains(&token));
    assert_eq!(landing(&get(&server, &format!("/no/such/view?token={token}"), &[])).0, "/");

    let as_ana = ["--header", &session];
    assert!(call(&lab, &server, "FleetService/GetCaller", &as_ana).contains("ana"));
    assert!(is_let_in(&lab, &server, &["--http2-prior-knowledge", "--header", &session]));
    let reload = call(&lab, &server, "ControlService/Reload", &as_ana);
    assert_eq!(header(&reload, "grpc-status"), Some("12"));

    let (secret, port) = (session.rsplit(' ').next().unwrap(), server.address.rsplit(':').next());
    let old_name = format!("gpuwatch-{}", port.unwrap());
    for cookie in [format!("{old_name}={token}"), format!("gpuwatch-session={secret}")] {
        assert!(!is_let_in(&lab, &server, &["--cookie", &cookie]), "{cookie}");
        assert_eq!(code(&get(&server, "/metrics", &["--cookie", &cookie])), "401");
    }
    let old = ["--cookie", &format!("{old_name}={token}")];
    let refused = call(&lab, &server, "FleetService/GetCaller", &old);
    assert!(header(&refused, "set-cookie").unwrap().ends_with("max-age=0"), "{refused}");
    assert!(!is_let_in(&lab, &server, &["--oauth2-bearer", secret]));

    lab.run(&["token", "revoke", "ana"]).ok();
    assert!(!is_let_in(&lab, &server, &as_ana));
}

#[test]
fn sessions_outlast_a_restart_are_listed_and_end_with_their_streams() {
    let lab = Lab::default();
    let (server, token) = (lab.serve(), token(&lab, "ana", "member"));
    let [leaving, revoked, expiring, kept] = [(); 4].map(|()| log_in(&server, &token));
    drop(server);
    let server = lab.serve();
    let sessions = lab.json(&["session", "list"])["sessions"].take();
    let (first, time) = (&sessions[0], |key| sessions[0][key].as_f64().unwrap());
    let days = ((time("expire_time") - time("create_time")) / 86_400.0).round();
    assert_eq!(
        json!([list(&sessions).len(), first["user"], first["role"], days]),
        json!([4, "ana", "member", 30.0])
    );
    assert!(lab.run(&["session", "list"]).ok().contains(text(&first["id"])));
    let path = lab.path(".local/state/gpuwatch/sessions.json");
    let file = || fs::read_to_string(&path).unwrap();
    assert!(!file().contains(kept.rsplit(' ').next().unwrap()));
    lab.run(&["session", "revoke", "bo"]).fails_saying(&["none was ended"]);

    let ends_with = |session: &str, end: &dyn Fn()| {
        let mut stream = stream(&lab, &server, session);
        end();
        assert_eq!(stream.exit_code(), Some(0));
        assert!(!is_let_in(&lab, &server, &["--header", session]));
    };
    ends_with(&leaving, &|| drop(get(&server, "/logout", &["-XPOST", "--header", &leaving])));
    ends_with(&revoked, &|| drop(lab.run(&["session", "revoke", text(&sessions[1]["id"])]).ok()));
    ends_with(&expiring, &|| {
        let mut saved: serde_json::Value = serde_json::from_str(&file()).unwrap();
        saved["sessions"][0]["expire_time"] = json!(1.0);
        fs::write(lab.path("expired"), saved.to_string()).unwrap();
        fs::rename(lab.path("expired"), &path).unwrap();
    });
    assert!(is_let_in(&lab, &server, &["--header", &kept]));
    assert!(is_let_in(&lab, &server, &["--oauth2-bearer", &token]));
}

#[test]
fn the_form_leads_back_to_its_view_and_a_bad_token_gives_no_ticket() {
    let lab = Lab::default();
    let server = lab.serve();
    let from = format!("http://{}/hosts/gpu1?login=failed", server.address);
    let form = |token: &str| {
        get(&server, "/login", &["--data", &format!("token={token}"), "--referer", &from])
    };
    assert!(matches!(landing(&form(&server.token)), ("/hosts/gpu1", Some(_))));
    for refused in
        [form("wrong"), form(&"a".repeat(5000)), get(&server, "/hosts/gpu1?token=%0d%0a%ff", &[])]
    {
        assert_eq!(landing(&refused), ("/hosts/gpu1?login=failed", None));
    }
    assert_eq!(redeem(&server, &server.token), None);
}

#[test]
fn the_printed_link_logs_in_but_leaves_no_token_in_a_log() {
    let lab = Lab::default();
    let link =
        |output: &str| output.split_whitespace().find(|it| it.contains("/?")).map(String::from);
    let logs_in = |link: &String| {
        let entered =
            reply(curl(link).arg("--cacert").arg(lab.path(".local/state/gpuwatch/ca.pem")));
        landing(&entered).1.is_some()
    };
    let piped = Running::start(lab.command(&SERVE).arg("--tls"));
    let ticket = link(&piped.line(|line| line.starts_with("Dashboard"))).unwrap();
    let token = fs::read_to_string(lab.path(".local/state/gpuwatch/token")).unwrap();
    assert!(!ticket.contains(token.trim()));
    assert_eq!([logs_in(&ticket), logs_in(&ticket)], [true, false]);
    drop(piped);

    let log = fs::File::create(lab.path("nohup.out")).unwrap();
    log.set_permissions(fs::Permissions::from_mode(0o644)).unwrap();
    let logged = Running::writing_to(log, &mut lab.command(&SERVE));
    let read = || fs::read_to_string(lab.path("nohup.out")).unwrap();
    assert_eq!(link(&eventually(read, |text| text.contains("Dashboard"))), None);
    drop(logged);

    let mut terminal = Terminal::start(&lab.command(&SERVE));
    terminal.wait_for(&format!("/?token={}", token.trim()));
    terminal.press("\x03");
    terminal.ends_with(0);
}
