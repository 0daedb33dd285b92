//! What the server does for browsers: files, gRPC-web, and refusing other sites.

use std::{fs, process::Command};

use gpuwatch_tests::{Lab, Server, curl, run};

/// The status line and the headers, in lower case, and then the body.
pub fn reply(request: &mut Command) -> String {
    run(request.arg("--include")).ok().to_lowercase()
}

pub fn get(server: &Server, path: &str, arguments: &[&str]) -> String {
    reply(curl(&format!("http://{}{path}", server.address)).args(arguments))
}

pub fn header<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    reply.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

pub fn code(reply: &str) -> &str {
    reply.split(' ').nth(1).unwrap()
}

/// Makes a gRPC-web call with an empty request.
pub fn call(lab: &Lab, server: &Server, method: &str, arguments: &[&str]) -> String {
    fs::write(lab.path("request"), [0; 5]).unwrap();
    let body = format!("@{}", lab.path("request").display());
    let own = ["--header", "content-type: application/grpc-web+proto", "--data-binary", &body];
    get(server, &format!("/gpuwatch.v1.{method}"), &[&own, arguments].concat())
}

#[test]
fn other_origins_are_refused_even_with_a_good_token() {
    let lab = Lab::default();
    let server = lab.serve();
    let own = format!("origin: http://{}", server.address);
    for (from, expected) in [
        (&*own, "200"),
        ("sec-fetch-site: same-origin", "200"),
        ("origin: http://127.0.0.1:1", "403"),
        ("sec-fetch-site: same-site", "403"),
    ] {
        let arguments = ["--oauth2-bearer", &server.token, "--header", from];
        let said = call(&lab, &server, "FleetService/GetCaller", &arguments);
        assert_eq!((code(&said), said.contains("access-control")), (expected, false), "{said}");
        assert_eq!(code(&get(&server, "/metrics", &arguments)), expected);
    }
    let link = ["--header", "sec-fetch-site: cross-site", "--header", "sec-fetch-dest: document"];
    assert_eq!(code(&get(&server, &format!("/?token={}", server.token), &link)), "303");
}

#[test]
fn every_view_is_one_page_whose_assets_are_cached_for_good() {
    let lab = Lab::default();
    let server = lab.serve();
    let fetch = |path: &str, arguments: &[&str]| {
        run(curl(&format!("http://{}{path}", server.address)).arg("--fail").args(arguments)).ok()
    };
    let page = fetch("/", &[]);
    for view in ["/hosts/me%40gpu1", "/runs", "/runs/3fa9", "/runs?id=3fa9", "/status"] {
        assert_eq!(fetch(view, &["--compressed"]), page, "{view}");
    }
    let head = get(&server, "/", &["--head"]);
    assert_eq!(header(&head, "cache-control"), Some("no-cache"));
    let policy = header(&head, "content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");

    let script = page.split('"').find(|it| it.starts_with("/assets/") && it.ends_with(".js"));
    let head = get(&server, script.unwrap(), &["--head", "--compressed"]);
    assert_eq!(header(&head, "content-type"), Some("text/javascript; charset=utf-8"));
    assert_eq!(header(&head, "content-encoding"), Some("gzip"));
    assert!(header(&head, "cache-control").unwrap().ends_with("immutable"), "{head}");
    for missing in ["/assets/old.js", "/assets/../index.html", "/runs/a/b"] {
        let said = get(&server, missing, &["--path-as-is"]);
        assert_eq!((code(&said), header(&said, "cache-control")), ("404", Some("no-store")));
    }
}
