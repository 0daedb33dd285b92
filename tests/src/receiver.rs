//! An HTTP server on loopback, for alerts to be sent to.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use serde_json::Value;

use crate::{Lab, eventually};

pub struct Receiver {
    address: SocketAddr,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The request's line and its headers.
    pub head: String,
    pub body: Value,
    /// Whether it was answered with 200.
    pub was_taken: bool,
    pub time: Instant,
}

#[derive(Default)]
struct Shared {
    requests: Vec<Request>,
    /// The status and the body. With none, connections are held open and never answered.
    answer: Option<(String, String)>,
    unanswered: Vec<TcpStream>,
}

impl Receiver {
    /// It takes every request, until it is told otherwise.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        receiver.answer("200 OK", "ok");
        let shared = Arc::downgrade(&receiver.shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(shared) = shared.upgrade() else { return };
                // A sender may be killed in the middle of a request.
                thread::spawn(move || serve(stream, &shared).ok());
            }
        });
        receiver
    }

    /// One that is a generic webhook in the lab's settings. `more` are further lines of its table.
    pub fn webhook(lab: &Lab, name: &str, more: &str) -> Self {
        let receiver = Self::start();
        let url = receiver.url("/hook");
        let table =
            format!("[alerts.destinations.{name}]\ntype = 'webhook'\nurl = '{url}'\n{more}\n");
        lab.append(Lab::SETTINGS, &table);
        receiver
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// How it answers from now on. Headers may follow the status, each after `\r\n`.
    pub fn answer(&self, status: &str, body: &str) {
        self.shared.lock().unwrap().answer = Some((status.into(), body.into()));
    }

    pub fn fall_silent(&self) {
        self.shared.lock().unwrap().answer = None;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().unwrap().requests.clone()
    }

    /// The bodies of the requests that it has taken.
    pub fn messages(&self) -> Vec<Value> {
        self.requests().into_iter().filter(|it| it.was_taken).map(|it| it.body).collect()
    }

    /// Waits until it has taken at least this many.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Value> {
        eventually(|| self.messages(), |messages| messages.len() >= count)
    }

    /// Asserts that a generic webhook gets just these, such as "raised run_failed", and that
    /// the lab's server has nothing more in its queue. Returns the messages.
    #[track_caller]
    pub fn expect(&self, lab: &Lab, expected: &[&str]) -> Vec<Value> {
        self.wait_for(expected.len());
        let is_queued = |alert: &Value| {
            alert["deliveries"].as_array().unwrap().iter().any(|it| it["state"] == "queued")
        };
        eventually(
            || lab.json(&["alerts"]),
            |listing| !listing["alerts"].as_array().unwrap().iter().any(is_queued),
        );
        let messages = self.messages();
        let gist = |it: &Value| {
            format!("{} {}", it["status"].as_str().unwrap(), it["kind"].as_str().unwrap_or("-"))
        };
        assert_eq!(Vec::from_iter(messages.iter().map(gist)), expected, "{messages:#?}");
        messages
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        // With the state gone, one more connection ends the thread.
        drop(std::mem::take(&mut self.shared));
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: TcpStream, shared: &Mutex<Shared>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    // A request for a tunnel has no body.
    let body =
        if head.starts_with("CONNECT") { Value::Null } else { serde_json::from_slice(&body)? };

    let mut shared = shared.lock().unwrap();
    let was_taken = shared.answer.as_ref().is_some_and(|(status, _)| status.starts_with("200"));
    shared.requests.push(Request { head, body, was_taken, time: Instant::now() });
    let Some((status, text)) = &shared.answer else {
        shared.unanswered.push(stream);
        return Ok(());
    };
    let length = text.len();
    write!(
        stream,
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{text}"
    )
}
