//! The job behaves as if it had been started directly, whatever becomes of the wrapper.

use gpuwatch_tests::{Account, Host, Lab, Window, eventually, repository, run};

use super::{RECORDS, host_with_aggregator};

#[track_caller]
fn shows(host: &Host, file: &str, text: &str) {
    eventually(|| host.sh(&format!("cat {file} || true")), |all| all.contains(text));
}

#[test]
fn on_a_terminal_it_gets_keys_its_size_and_ctrl_z() {
    let lab = Lab::default();
    let job = repository().join("tests/jobs/witness.py");
    let window = Window::start(&lab.command(&["run", "--", "python3", job.to_str().unwrap()]));
    window.shows(&["terminals True True True 80x24"]);
    window.press(&["C-c"]);
    window.shows(&["got SIGINT 1"]);
    window.resize(100, 30);
    window.shows(&["got SIGWINCH 100x30"]);
    window.press(&["C-z"]);
    window.shows(&["Stopped", "exit 148."]);
    window.type_line("fg; echo exit $?.");
    window.type_line("hello");
    window.shows(&["read hello after 1"]);
    window.type_line("7");
    window.is_restored_with(7);
}

#[test]
fn curses_gets_single_keys_and_leaves_the_terminal_as_it_was() {
    let job = "import curses, sys
def main(screen): screen.addstr('press a key'); return screen.getch()
sys.exit(curses.wrapper(main))";
    let window = Window::start(&Lab::default().command(&["run", "python3", "-c", job]));
    window.shows(&["press a key"]);
    window.press(&["A"]);
    window.is_restored_with(65);
}

#[test]
fn each_signal_reaches_it_once_whether_sent_to_the_wrapper_or_to_the_group() {
    let (_lab, host) = host_with_aggregator();
    host.sh("mkdir job; mkfifo job/input");
    let pid = host.start("job", "nohup aggregator run -- python3 /mnt/witness.py <>input >out");
    shows(&host, "job/out", "terminals False False False");
    for (signal, target, expected) in
        [("TERM", "", "SIGTERM 1"), ("TERM", "-", "SIGTERM 2"), ("USR1", "-", "SIGUSR1 1")]
    {
        host.sh(&format!("kill -HUP -- {target}{pid}; kill -{signal} -- {target}{pid}"));
        shows(&host, "job/out", expected);
    }
    // The wrapper passes signals on in order, so any copy of those has come before this one.
    host.sh(&format!("kill -INT {pid}"));
    shows(&host, "job/out", "SIGINT 1");
    host.sh("echo all >job/input");
    shows(&host, "job/out", "read all after 4");
}

#[test]
fn its_streams_and_its_status_are_its_own() {
    let (_lab, host) = host_with_aggregator();
    host.sh("echo 'echo no first line' >plain; chmod +x plain; touch data");
    for (script, expected) in [
        ("echo in | aggregator run sh -c 'cat; echo err >&2' 2>e; cat e", "in\nerr\n"),
        ("aggregator run sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1", "1\n2\n3\n"),
        ("aggregator run -- head -c 20000000 /dev/zero | wc -c", "20000000\n"),
        ("aggregator run -- yes | head -1; echo ${PIPESTATUS[0]}", "y\n141\n"),
        ("aggregator run -- sh -c 'exit 7' || echo $?", "7\n"),
        ("aggregator run -- printf '%s\\n' --help --name", "--help\n--name\n"),
        (
            "aggregator run echo lost 2>e >/dev/full || echo $?; grep -o 'No space' e",
            "125\nNo space\n",
        ),
        ("aggregator run ./plain", "no first line\n"),
        (
            "aggregator run ./data 2>e || echo $?; aggregator run nothing 2>e || echo $?",
            "126\n127\n",
        ),
        (
            "python3 -c \"import subprocess as s; print(s.run(['aggregator', 'run', 'sh', '-c', 'kill -SEGV \\$\\$']).returncode)\"",
            "-11\n",
        ),
        // What outlives the job neither keeps the wrapper nor loses its output.
        (
            "{ aggregator run sh -c '{ until [ -e back ]; do sleep 0.1; done; echo late; } &'; touch back; } | cat",
            "late\n",
        ),
    ] {
        assert_eq!(host.sh(script), expected, "{script}");
    }
}

#[test]
fn it_goes_on_when_the_wrapper_is_killed() {
    let (_lab, host) = host_with_aggregator();
    host.start(
        "job",
        "aggregator run -- python3 train.py --steps 9000 --pause-after 5 --then exit >out",
    );
    shows(&host, &format!("{RECORDS}/*.log"), "step 5/9000");
    host.sh("pkill -9 aggregator; pkill -9 -f gpuwatc[h] || true; touch job/go");
    shows(&host, "job/out", "step 9000/9000");
    shows(&host, &format!("{RECORDS}/*.log"), "step 9000/9000");
    eventually(
        || host.sh("pgrep -u tester -c 'cat|tee|^sh|python' || true"),
        |count| count == "0\n",
    );
}

#[test]
fn it_goes_on_when_the_disk_is_full_or_there_is_no_home() {
    let (_lab, host) = host_with_aggregator();
    host.as_root(
        "mkdir /home/tester/.local; mount -t tmpfs -o size=64k,uid=4001 tmpfs /home/tester/.local",
    );
    for (prefix, complaint) in
        [("", "No space left"), ("", "No space left"), ("env -u HOME", "HOME is not set")]
    {
        let script = format!("{prefix} aggregator run sh -c 'seq 100000; exit 3'");
        let done = run(&mut host.command(Account::Tester, &script));
        assert_eq!((done.code, done.stdout.lines().count()), (Some(3), 100_000));
        assert!(done.stderr.contains(complaint), "{}", done.stderr);
    }
}
