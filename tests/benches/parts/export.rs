//! What a host adds to `/metrics` and to a database behind remote write. Each is an SSH login to one
//! test host that has 8 GPUs whose figures keep changing, and a job on them that logs a line a second.

use std::{
    fs,
    time::{Duration, Instant},
};

use gpuwatch_tests::{BUSY_GPUS, Database, Gpus, Host, Lab, Page, Server, eventually, run, within};

const SIZES: [usize; 2] = [8, 128];
const SECONDS: u64 = 45;
/// Short series overstate what a sample takes on disk.
const SAMPLES_PER_SERIES: f64 = 240.0;

pub fn measure() {
    let fleet = Fleet::default();
    let [small, large] = SIZES.map(|hosts| {
        eprintln!("Watching {hosts} hosts for {SECONDS} s…");
        fleet.measure(hosts)
    });
    for ((name, few), (_, many)) in small.into_iter().zip(large) {
        let each = (many - few) / (SIZES[1] - SIZES[0]) as f64;
        println!("{name:34}{each:10.2} a host, plus {:.2}", few - each * SIZES[0] as f64);
    }
    eprintln!("Filling VictoriaMetrics…");
    println!("{:34}{:10.2}", "VictoriaMetrics's bytes a sample", fleet.bytes_per_sample());
}

struct Fleet {
    lab: Lab,
    host: Host,
}

impl Default for Fleet {
    fn default() -> Self {
        let lab = Lab::default();
        let host = lab.add_host("gpu1", Gpus::Both);
        host.configure_sshd("MaxStartups 1000");
        lab.alias("node*", host.port, &format!("IdentityFile {}", lab.path("key").display()));
        let job = host.start("job", "python3 -u train.py --steps 1000000 --pace 1 >train.log");
        (0..BUSY_GPUS).for_each(|index| host.hold_gpu(index, job));
        host.vary_gpus();
        Self { lab, host }
    }
}

impl Fleet {
    /// With the default intervals: a reading a second, and remote write every 15 s.
    fn measure(&self, hosts: usize) -> [(&'static str, f64); 6] {
        let database = Database::victoria(&[]);
        let server = self.serve(hosts, &database, ["1s", "15s"]);
        let (start, before) = (Instant::now(), database.own_metrics());
        self.vary_until(|| start.elapsed().as_secs() >= SECONDS);
        let after = database.own_metrics();

        let page = server.metrics();
        let zipped = server.request("/metrics").args(["-H", "accept-encoding: gzip"]).output();
        let grown = |name| after.sum(name) - before.sum(name);
        let on_the_wire =
            grown("vm_tcplistener_read_bytes_total") / grown("vm_rows_inserted_total");
        let series = page.series().count() as f64;
        let dcgm = Page(run(&mut server.request("/metrics/dcgm")).ok());
        [
            ("series", series),
            ("series in /metrics/dcgm", dcgm.series().count() as f64),
            ("kB of /metrics", page.0.len() as f64 / 1e3),
            ("kB of /metrics, with gzip", zipped.unwrap().stdout.len() as f64 / 1e3),
            ("kB of a round of remote write", on_the_wire * series / 1e3),
            ("aggregator's open files", page.sum("process_open_fds")),
        ]
    }

    /// On disk, once merged, without the index.
    fn bytes_per_sample(&self) -> f64 {
        let mut database = Database::victoria(&[]);
        let server = self.serve(2, &database, ["0.5s", "0.5s"]);
        let wanted = SAMPLES_PER_SERIES * server.metrics().series().count() as f64;
        self.vary_until(|| database.own_metrics().sum("vm_rows_inserted_total") >= wanted);
        drop(server);
        database.stop();
        database.start();
        run(&mut database.request("/internal/force_merge")).ok();
        let is_merged = |page: &Page| page.sum(r#"vm_parts{type="storage"#) == 1.0;
        let page = eventually(|| database.own_metrics(), is_merged);
        page.sum(r#"vm_data_size_bytes{type="storage"#) / page.sum(r#"vm_rows{type="storage"#)
    }

    fn serve(&self, hosts: usize, database: &Database, [reading, round]: [&str; 2]) -> Server {
        let settings =
            format!("[remote_write]\nurl = '{}'\ninterval = '{round}'", database.write_url());
        fs::write(self.lab.path(Lab::SETTINGS), settings).unwrap();
        let flags = [&format!("node[01-{hosts:02}]"), "--interval", reading];
        let server = self.lab.serve_from(&format!("state-{hosts}"), &flags);
        server.metrics_when(|page| page.values("gpuwatch_run_step").len() == hosts);
        server
    }

    fn vary_until(&self, is_done: impl Fn() -> bool) {
        within(Duration::from_secs(600), || self.host.vary_gpus(), |()| is_done());
    }
}
