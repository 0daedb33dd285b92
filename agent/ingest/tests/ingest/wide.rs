//! Lines with thousands of metrics.

use crate::support::Reading;

/// Two steps of this many metrics, in each shape.
fn logs(metrics: usize) -> [String; 5] {
    let each = |cell: &dyn Fn(usize) -> String| String::from_iter((0..metrics).map(cell));
    let twice = |line: &dyn Fn(u32) -> String| line(1) + &line(2);
    [
        twice(&|step| format!("step={step}{}\n", each(&|at| format!(" layer{at}/norm={step}.5")))),
        twice(&|step| each(&|at| format!("layer{at}/x={step}.5 ")) + "\n"),
        twice(&|step| {
            format!(
                "{{\"step\": {step}{}}}\n",
                each(&|at| format!(", \"layer{at}/norm\": {step}.5"))
            )
        }),
        format!("step{}\n", each(&|at| format!(",layer{at}/norm")))
            + &twice(&|step| format!("{step}{}\n", each(&|_| format!(",{step}.5")))),
        twice(&|step| {
            format!(
                "-----\n| step | {step} |\n{}-----\n",
                each(&|at| format!("| layer{at}/norm | {step}.5 |\n"))
            )
        }),
    ]
}

#[test]
fn thousands_of_metrics_are_read_whole_and_leave_the_state_small() {
    for log in logs(4000) {
        let reading = Reading::of(&log);
        let read = (reading.points.len(), reading.summary().skipped_lines);
        assert_eq!(read, (8000, 0), "{}", &log[..60]);
        let header = if log.starts_with("step,") { log.find('\n').unwrap() } else { 0 };
        assert!(reading.ingest.checkpoint().state.len() < header + 16_000);
    }
}

#[test]
fn a_line_that_is_cut_is_counted() {
    for log in logs(5000) {
        assert_eq!(Reading::of(&log).summary().skipped_lines, 2, "{}", &log[..60]);
    }
}
