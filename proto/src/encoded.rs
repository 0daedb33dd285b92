//! Lets the server encode a host or a run once, however many clients it goes to.

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut, Bytes},
    encoding::{DecodeContext, WireType, encode_key, key_len, skip_field},
};

use crate::{GetFleetResponse, watch_fleet_response::Change};

/// On the wire it is a `WatchFleetResponse`.
pub type EncodedWatchFleetResponse = Encoded<Time>;
/// On the wire it is a [`GetFleetResponse`].
pub type EncodedGetFleetResponse = Encoded<GetFleetResponse>;

/// The numbers of `WatchFleetResponse.host` and of `GetFleetResponse.hosts`.
const HOST: u32 = 2;
const HOSTS: u32 = 1;

/// Some of a message's fields as bytes, and then the rest. It is only ever sent.
#[derive(Clone, Debug, Default)]
pub struct Encoded<Rest> {
    fields: Bytes,
    rest: Rest,
}

/// What a `WatchFleetResponse` has besides its change.
#[derive(Clone, Message)]
pub struct Time {
    #[prost(double, tag = "7")]
    time: f64,
}

impl EncodedWatchFleetResponse {
    pub fn of(change: &Change) -> Self {
        let mut bytes = Vec::with_capacity(change.encoded_len());
        change.encode(&mut bytes);
        Self { fields: bytes.into(), rest: Time::default() }
    }

    pub fn at(self, time: f64) -> Self {
        Self { rest: Time { time }, ..self }
    }
}

impl EncodedGetFleetResponse {
    /// Each of the `hosts` is the change that announced it.
    pub fn with_hosts(hosts: &[EncodedWatchFleetResponse], rest: GetFleetResponse) -> Self {
        let mut bytes = Vec::with_capacity(hosts.iter().map(|host| host.fields.len()).sum());
        for host in hosts.iter().filter_map(|host| host.fields.get(key_len(HOST)..)) {
            encode_key(HOSTS, WireType::LengthDelimited, &mut bytes);
            bytes.extend_from_slice(host);
        }
        Self { fields: bytes.into(), rest }
    }
}

impl<Rest: Message> Message for Encoded<Rest> {
    fn encode_raw(&self, to: &mut impl BufMut) {
        to.put_slice(&self.fields);
        self.rest.encode_raw(to);
    }

    fn encoded_len(&self) -> usize {
        self.fields.len() + self.rest.encoded_len()
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        from: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, tag, from, context)
    }

    fn clear(&mut self) {
        self.fields.clear();
        self.rest.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Host, WatchFleetResponse};

    #[test]
    fn they_are_the_same_bytes_as_the_plain_responses() {
        let hosts = ["a", "b"].map(|name| Host { name: name.into(), ..Host::default() });
        let changes = hosts.clone().map(Change::Host);
        let encoded = changes.each_ref().map(EncodedWatchFleetResponse::of);
        let plain = WatchFleetResponse { change: Some(changes[0].clone()), time: 5.0 };
        assert_eq!(encoded[0].clone().at(5.0).encode_to_vec(), plain.encode_to_vec());

        let rest = GetFleetResponse { time: 5.0, ..GetFleetResponse::default() };
        let whole = EncodedGetFleetResponse::with_hosts(&encoded, rest.clone());
        assert_eq!(
            whole.encode_to_vec(),
            GetFleetResponse { hosts: hosts.into(), ..rest }.encode_to_vec()
        );
    }
}
