//! Whether an agent and an aggregator can work together. A push agent outlives its server's upgrades.

use tonic::metadata::{MetadataMap, MetadataValue};

const PROTOCOL_HEADER: &str = "gpuwatch-protocol";
const RELEASE_HEADER: &str = "gpuwatch-release";

#[derive(Clone, Copy)]
pub struct Version {
    /// It rises with any change to `agent.proto` that the other side would misread.
    pub protocol: u32,
    pub release: &'static str,
}

impl Version {
    pub const OURS: Self = Self { protocol: 1, release: env!("CARGO_PKG_VERSION") };

    pub(crate) fn write(self, headers: &mut MetadataMap) {
        headers.insert(PROTOCOL_HEADER, self.protocol.into());
        headers.insert(RELEASE_HEADER, MetadataValue::from_static(self.release));
    }

    /// Says which side to upgrade, if the agent that sent these headers speaks another protocol.
    pub fn check(self, headers: &MetadataMap) -> Result<(), String> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let protocol: u32 = text(PROTOCOL_HEADER).and_then(|it| it.parse().ok()).unwrap_or(0);
        let theirs = text(RELEASE_HEADER).filter(|it| it.len() <= 64).unwrap_or("unknown");
        let versions = format!("the agent is version {theirs} and the server {}", self.release);
        match protocol {
            same if same == self.protocol => Ok(()),
            newer if newer > self.protocol => Err(format!("{versions}. Upgrade the server")),
            _ => Err(format!(
                "{versions}. Upgrade the agent, with `aggregator deploy-agent` or a new `join-token`"
            )),
        }
    }
}
