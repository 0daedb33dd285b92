//! A push agent that says whatever a test wants it to, on the real agent's client.

use std::time::SystemTime;

use futures_util::{StreamExt, stream};
use gpuwatch_core::packing::Packing;
use gpuwatch_proto::{Credentials, Directive, Hello, Packed, Reading, directive, report::Kind};
use gpuwatch_tests::{Lab, Server};
use gpuwatch_uplink::{Client, JoinToken, Version, tls};
use tokio::{
    net::TcpStream,
    runtime::{Builder, Runtime},
};
use tonic::{Code, Status, Streaming};

use crate::checks::text;

pub struct Caller {
    runtime: Runtime,
    pub version: Version,
}

/// It lasts until this is dropped.
pub struct Call {
    directives: Streaming<Directive>,
    _client: Client,
}

pub enum Message {
    Reports(Vec<Kind>),
    AsItIs(Packed),
}

pub fn invited(lab: &Lab, server: &Server, name: &str) -> Credentials {
    let token: JoinToken =
        text(&lab.json(&["join-token", name])["hosts"][0]["token"]).parse().unwrap();
    token.credentials(server.address.clone()).unwrap()
}

impl Caller {
    pub fn new() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, version: Version::OURS }
    }

    pub fn join(&self, mut credentials: Credentials) -> Result<Credentials, Code> {
        let join = async { dial(&credentials).await?.join(&mut credentials).await };
        self.runtime.block_on(join).map(|()| credentials).map_err(|status| status.code())
    }

    /// Sends one reading.
    pub fn attach(&self, credentials: &Credentials, dropped_readings: u64) -> Result<Call, Code> {
        let reading = Message::Reports(vec![Kind::Reading(Reading::default())]);
        self.call(credentials, dropped_readings, [reading]).map_err(|status| status.code())
    }

    /// Returns once it has been told to start. The messages go as fast as the server takes them.
    pub fn send(
        &self,
        credentials: &Credentials,
        messages: impl IntoIterator<Item = Message, IntoIter: Send + 'static>,
    ) -> Result<Call, Status> {
        self.call(credentials, 0, messages)
    }

    /// `None` once the call has ended.
    pub fn next(&self, call: &mut Call) -> Option<directive::Kind> {
        self.runtime.block_on(call.directives.message()).ok()??.kind
    }

    pub fn renewed(&self, credentials: &Credentials) -> Credentials {
        match self.next(&mut self.attach(credentials, 0).unwrap()) {
            Some(directive::Kind::Certificate(new)) => {
                Credentials { certificate: new.der, ..credentials.clone() }
            }
            other => panic!("{other:?}"),
        }
    }

    fn call(
        &self,
        credentials: &Credentials,
        dropped_readings: u64,
        messages: impl IntoIterator<Item = Message, IntoIter: Send + 'static>,
    ) -> Result<Call, Status> {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let hello = Kind::Hello(Hello { boot_id: "b".into(), time, dropped_readings });
        let mut packing = Packing::default();
        let all = [Message::Reports(vec![hello])].into_iter().chain(messages);
        let packed = all.map(move |message| match message {
            Message::Reports(reports) => packing.pack(reports),
            Message::AsItIs(packed) => packed,
        });
        self.runtime.block_on(async {
            let mut client = dial(credentials).await?;
            let packed = stream::iter(packed).chain(stream::pending()).boxed();
            let mut directives = client.attach(self.version, packed).await?;
            directives.message().await?.ok_or(Status::cancelled("no Start"))?;
            Ok(Call { directives, _client: client })
        })
    }
}

async fn dial(credentials: &Credentials) -> Result<Client, Status> {
    let tcp = TcpStream::connect(&credentials.address).await?;
    let wire = tls::secure(Box::new(tcp), credentials).await?;
    Client::over(wire).await.map_err(|error| Status::unknown(error.to_string()))
}
