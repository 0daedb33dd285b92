//! A simulation that cannot start says why, and leaves nothing behind.

use std::process::Command;

#[test]
fn bad_input_is_named() {
    for (aggregator, flags, code, complaint) in [
        ("/no/such/aggregator", &[][..], 1, "there is no aggregator at /no/such/aggregator"),
        ("/usr/bin/false", &[], 1, "the hosts were not enrolled"),
        ("/usr/bin/true", &[], 1, "Check GPUWATCH_AGGREGATOR"),
        ("/usr/bin/true", &["--hosts", "0"], 2, "1..=9999"),
        ("/usr/bin/true", &["--listen", "7610"], 2, "--listen"),
    ] {
        let temporary = tempfile::tempdir().unwrap();
        let mut simulator = Command::new(env!("CARGO_BIN_EXE_simulator"));
        simulator.env("GPUWATCH_AGGREGATOR", aggregator).env("TMPDIR", temporary.path());
        let output = simulator.args(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{output:?}");
        assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    }
}
