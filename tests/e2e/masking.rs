//! Secrets in commands and logs. The rule itself has its table of cases in the agent's core.

use std::fs;

use gpuwatch_proto::Job;
use gpuwatch_tests::{Lab, Mode, eventually, repository, run};
use prost::Message;
use rusqlite::Connection;

use crate::{
    access::token,
    checks::{list, losses, stored, text},
    storage::restored,
};

const SECRET: &str = "5ec2e7c0ffee";

in_both_modes!(no_secret_of_a_job_is_shown_or_stored);

fn no_secret_of_a_job_is_shown_or_stored(mode: Mode) {
    let (lab, host, server) = Lab::watching(mode, &[]);
    let flags = format!("--wandb.key {SECRET} --data 'https://x.example/d?sig={SECRET}'");
    let job = format!("python3 train.py --steps 0 {flags} --max_tokens 512 >>train.log");
    host.hold_gpu(0, host.start("job", &job));
    host.sh(&format!(
        r#"printf '%b\n' '\e[1mhf_token\e[0m: \e[32m{SECRET}\e[0m' 'api_key ...... {SECRET}' \
            'step=1 loss=0.5 db_password=20481024' 'ValueError: bad {{"auth": {{"key": "{SECRET}"}}}}' \
            >>job/train.log"#
    ));
    let found = lab.run_when(|run| losses(run) == 1 && !list(&run["gpus"]).is_empty());
    assert_eq!(Vec::from_iter(stored(&lab, &found).into_iter().map(|it| it.0)), ["loss"]);

    let viewer = token(&lab, "guest", "viewer");
    let as_viewer = |name| {
        let mut command = lab.command(&[name, "--json", "--server", &server.address]);
        run(command.env("GPUWATCH_TOKEN", &viewer)).ok()
    };
    let log = lab.run(&["logs", text(&found["id"])]).ok();
    for (shown, kept) in
        [(as_viewer("status"), "tokens 512"), (as_viewer("runs"), "tokens 512"), (log, "loss=0.5")]
    {
        assert!(shown.contains(kept) && !shown.contains(SECRET), "{shown}");
        assert!(!shown.contains("20481024"), "{shown}");
    }
    let stored = eventually(|| lab.stored_text(), |text| text.contains("loss=0.5"));
    assert!(!stored.contains(SECRET));
    for file in fs::read_dir(lab.path(".local/state/gpuwatch")).unwrap().flatten() {
        let bytes = fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{file:?}");
    }
}

#[test]
fn what_an_earlier_release_stored_is_masked_when_it_is_shown() {
    let lab = restored(&fs::read(repository().join("tests/databases/format-1.db")).unwrap());
    let db = Connection::open(lab.path(Lab::DATABASE)).unwrap();
    let command = format!("python train.py --wandb.key {SECRET}");
    let job: Vec<u8> = db.query_row("SELECT job FROM runs", [], |row| row.get(0)).unwrap();
    let mut job = Job::decode(&job[..]).unwrap();
    job.search.as_mut().unwrap().subject.clone_from(&command);
    for table in ["runs", "attempts"] {
        db.execute(&format!("UPDATE {table} SET job = ?"), [job.encode_to_vec()]).unwrap();
    }
    db.execute("UPDATE holdings SET command = ?", [&command]).unwrap();
    db.execute("UPDATE last_lines SET text = ?", [format!("{command}\n")]).unwrap();
    db.execute("UPDATE curves SET name = 'db_pass' WHERE name = 'lr'", []).unwrap();
    assert_eq!(db.changes(), 1);
    let id: String = db.query_row("SELECT id FROM runs", [], |row| row.get(0)).unwrap();
    drop(db);

    let _server = lab.serve();
    for arguments in [
        &["history", "gpu1", "--since", "@0", "--json"][..],
        &["curves", &id, "--json"],
        &["logs", &id],
    ] {
        let shown = lab.run(arguments).ok();
        assert!(shown.contains("--wandb.key ***") && !shown.contains(SECRET), "{shown}");
        assert!(!shown.contains("db_pass"), "{shown}");
    }
}
