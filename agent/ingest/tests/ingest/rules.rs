//! The user's patterns and name filters.

use gpuwatch_ingest::{Rules, RulesError};

use crate::support::Reading;

fn compile(patterns: &[&str], include: &[&str], exclude: &[&str]) -> Result<Rules, RulesError> {
    let owned = |list: &[&str]| list.iter().map(ToString::to_string).collect::<Vec<_>>();
    Rules::new(&owned(patterns), &owned(include), &owned(exclude))
}

#[test]
fn named_groups_become_curves() {
    let pattern =
        r"pass (?<epoch>\d+) lap (?<step>\d+) cost us (?<energy>\S+)(?: and (?<fuel>\S+))?";
    let mut reading = Reading::with_rules(compile(&[pattern], &[], &[]).unwrap());
    reading.feed("the long pass 2 lap 40 cost us 1.5kJ\npass 2 lap 50 cost us 1e3 and 7\n");
    assert_eq!(reading.points[0].epoch, Some(2.0));
    assert_eq!(reading.take(), ["energy=1.5@40", "energy=1000@50", "fuel=7@50"]);
}

#[test]
fn a_pattern_replaces_the_usual_reading_of_its_name() {
    let mut reading =
        Reading::with_rules(compile(&[r"loss \S+ \((?<loss>\S+)\)"], &[], &[]).unwrap());
    assert_eq!(reading.feed("step 1 loss 2.5 (3.5) lr 0.1\n").take(), ["lr=0.1@1", "loss=3.5@1"]);
}

#[test]
fn a_pattern_reads_what_looks_like_a_setting() {
    let mut reading = Reading::with_rules(compile(&[r"seed=(?<seed>\d+)"], &[], &[]).unwrap());
    assert_eq!(reading.feed("batch_size=8 seed=3\n").take(), ["seed=3"]);
}

#[test]
fn names_are_included_and_then_excluded() {
    let mut reading = Reading::with_rules(compile(&[], &["*loss", "lr"], &["val/*"]).unwrap());
    reading.feed("step=1 loss=2.5 aux_loss=0.5 lr=0.1 acc=0.25\n[val] step=1 loss=3.5\n");
    assert_eq!(reading.take(), ["loss=2.5@1", "aux_loss=0.5@1", "lr=0.1@1"]);
}

#[test]
fn a_bad_pattern_is_named_with_its_fix() {
    for (pattern, fix) in [("loss (", "backslash"), (r"loss (\S+)", "named group")] {
        let message = compile(&[pattern], &[], &[]).unwrap_err().to_string();
        assert!(message.contains(pattern) && message.contains(fix), "{message}");
    }
}
