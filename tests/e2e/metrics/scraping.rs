//! `/metrics`, `/metrics/dcgm` and `/healthz`.

use std::fs::{self, File};

use gpuwatch_tests::{Database, Lab, Mode, curl, eventually, run, tool};

use super::{LOSS_AT_PAUSE, server_log, set_load, start_training};

#[test]
fn promtool_accepts_the_page_whatever_a_host_calls_things() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &["--label", "a100"]);
    start_training(&host, 97);
    host.set_gpus(
        "gpu util=97 fan=40 throttle=4 name=a\"b\\c}\ngpu util=n/a\nmig slot=0 used=300\ngpu lost=1",
    );
    server.metrics_when(|page| page.values("gpuwatch_run_step") == [3.0]);
    host.sh(r#"for n in 4 5; do echo '{"step": '$n', "loss": NaN}'; done >>job/train.log"#);
    let page = server.metrics_when(|page| {
        page.sum(r#"gpuwatch_run_value{curve="loss""#).is_nan() && page.0.contains("broken")
    });
    assert!(page.0.contains(r#"model="a\"b\\c}""#), "{page:?}");
    assert!(!page.0.contains("private-words") && !page.0.contains("train."), "{page:?}");
    assert_eq!(page.values("gpuwatch_gpu_utilization_ratio"), [0.97]);
    assert!(page.sum("process_resident_memory_bytes") > 1e6, "{page:?}");

    fs::write(lab.path("page"), &page.0).unwrap();
    let mut promtool = tool("promtool");
    promtool.args(["check", "metrics"]).stdin(File::open(lab.path("page")).unwrap());
    run(&mut promtool).ok();
}

#[test]
fn prometheus_scrapes_both_pages_as_the_manual_says_and_sees_a_lost_host_go() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &["--label", "a100"]);
    start_training(&host, 97);
    let manual = include_str!("../../../docs/reference/prometheus.md");
    let jobs = manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    let token = lab.path("viewer-token");
    fs::write(&token, lab.run(&["token", "create", "prometheus"]).ok()).unwrap();
    let jobs = jobs
        .replace("127.0.0.1:7610", &server.address)
        .replace("/etc/prometheus/gpuwatch-token", token.to_str().unwrap());
    let prometheus = Database::prometheus(&format!("global:\n  scrape_interval: 1s\n{jobs}"));

    for (query, values) in [
        ("up", &[1.0, 1.0][..]),
        (r#"gpuwatch_run_value{host="gpu1",user="tester",curve="loss"}"#, &[LOSS_AT_PAUSE]),
        ("gpuwatch_run_progress / gpuwatch_run_progress_target", &[0.15]),
        ("gpuwatch_gpu_utilization_ratio", &[0.0, 0.97]),
        (r#"gpuwatch_gpu_state{gpu="1",state="free"}"#, &[1.0]),
        (r#"gpuwatch_gpu_owner_memory_bytes{gpu="0",user="tester"} / 2^20"#, &[1000.0]),
        ("gpuwatch_gpu_fan_speed_ratio", &[]),
        // As NVIDIA's dashboard asks for them.
        (r#"DCGM_FI_DEV_GPU_TEMP{instance=~"gpu1",gpu=~"0|1"}"#, &[30.0, 71.0]),
        (r#"sum(DCGM_FI_DEV_POWER_USAGE{instance=~"gpu1"})"#, &[702.0]),
        (r#"DCGM_FI_DEV_SM_CLOCK{Hostname="gpu1",device="nvidia0"} * 1000000"#, &[345e6]),
        (r#"DCGM_FI_DEV_GPU_TEMP{device="nvidia1",gpu="0"}"#, &[71.0]),
        (r#"DCGM_FI_DEV_GPU_UTIL{hostname="gpu1",UUID=~"GPU-.+"}"#, &[0.0, 97.0]),
        (r#"DCGM_FI_DEV_FB_USED{modelName="Stand-in GPU",gpu="0"}"#, &[30000.0]),
        ("DCGM_FI_DEV_XID_ERRORS", &[0.0, 0.0]),
    ] {
        prometheus.expect(query, values);
    }
    let examples = manual.split("## Queries").nth(1).unwrap().split("\n## ").next().unwrap();
    let found = examples.split('`').skip(1).step_by(2).map(|query| prometheus.query(query).len());
    assert_eq!(found.collect::<Vec<_>>(), [1, 1, 0, 0]);

    host.stop_sshd();
    prometheus.expect("gpuwatch_host_up", &[0.0]);
    let figures = "DCGM.+|.+_(ratio|watts|celsius|value|progress|used_bytes|total_bytes)|.+owner.+";
    prometheus.expect(&format!(r#"{{__name__=~"{figures}"}}"#), &[]);
    prometheus.expect(r#"count(gpuwatch_gpu_state{state="unknown"})"#, &[2.0]);
}

#[test]
fn only_the_health_check_is_open_to_strangers() {
    let (_lab, _host, server) = Lab::watching(Mode::Agent, &[]);
    let ask = |path: &str, token: Option<&str>| {
        let mut request = curl(&format!("http://{}{path}", server.address));
        request.arg("--include").args(token.iter().flat_map(|token| ["--oauth2-bearer", token]));
        run(&mut request).ok()
    };
    for path in ["/metrics", "/metrics/dcgm"] {
        for token in [None, Some("wrong")] {
            let answer = ask(path, token);
            assert!(answer.starts_with("HTTP/1.1 401") && !answer.contains("gpu1"), "{answer}");
            assert!(answer.contains("www-authenticate: Bearer"), "{answer}");
        }
        assert!(ask(path, Some(&server.token)).contains("gpu1"));
    }
    assert!(ask("/healthz", None).starts_with("HTTP/1.1 200"));
    assert!(ask("/metricz", None).starts_with("HTTP/1.1 404"));
}

#[test]
fn a_scrape_wakes_hosts_that_nobody_was_watching() {
    let (lab, host) = Lab::with_host();
    lab.append(Lab::SETTINGS, "idle_stop = '1s'\n");
    let server = lab.watch(&host, Mode::Agent, &[]);
    eventually(|| server_log(&lab), |log| log.contains("nobody is watching"));
    eventually(|| host.agents(), Vec::is_empty);
    set_load(&host, 77);
    let page = server.metrics_when(|page| {
        assert_ne!(page.values("gpuwatch_host_up"), [0.0]);
        !page.values("gpuwatch_gpu_utilization_ratio").is_empty()
    });
    assert_eq!(page.values("gpuwatch_gpu_utilization_ratio"), [0.77, 0.0]);
}
