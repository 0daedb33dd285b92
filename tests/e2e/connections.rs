//! Connections that show no token.

use std::{io::Write, net::TcpStream};

use gpuwatch_tests::{Lab, Mode, Process, Running, run};

const OPEN_FILES: u64 = 512;

#[test]
fn idle_strangers_give_way_to_the_owner_to_hosts_and_to_anyone_with_a_token() {
    let (mut lab, host) = Lab::with_host();
    lab.enrol(&host, Mode::Agent, &[]);
    lab.open_files = Some(OPEN_FILES);
    let server = lab.serve();
    let remotely = |name| {
        let mut command = lab.command(&[name, "--server", &server.address]);
        command.env("GPUWATCH_TOKEN", &server.token);
        command
    };
    let watch = Running::start(&mut remotely("watch"));
    watch.line(|line| line.contains(r#""online":true"#));

    // Silent, and stopped in the middle of HTTP/1.1, of HTTP/2 and of TLS.
    let openings: [&[u8]; 4] =
        [b"", b"GET / HTTP/1.1\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x16\x03\x01"];
    let connect = |opening: &&[u8]| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        stream.write_all(opening).unwrap();
        stream
    };
    let _strangers =
        Vec::from_iter(openings.iter().cycle().take(OPEN_FILES as usize + 100).map(connect));
    run(&mut remotely("status")).ok();
    let descriptors = Process::of(server.process.pid()).unwrap().count("fd");
    assert!(descriptors < OPEN_FILES * 3 / 4, "{descriptors}");

    host.stop_sshd();
    watch.line(|line| line.contains(r#""online":false"#));
    host.start_sshd();
    watch.line(|line| line.contains(r#""online":true"#));
    assert_eq!(lab.json(&["free"])["host"], "gpu1");
}
