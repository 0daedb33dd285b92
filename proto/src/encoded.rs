//! Lets the server encode a change once, however many clients it goes to.

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut, Bytes},
    encoding::{DecodeContext, WireType, skip_field},
};

use crate::{WatchFleetResponse, watch_fleet_response::Change};

/// On the wire it is a [`WatchFleetResponse`], and is decoded as that.
#[derive(Clone, Debug, Default)]
pub struct EncodedFleetResponse {
    change: Bytes,
    time: f64,
}

impl EncodedFleetResponse {
    pub fn of(change: &Change) -> Self {
        let mut bytes = Vec::with_capacity(change.encoded_len());
        change.encode(&mut bytes);
        Self { change: bytes.into(), time: 0.0 }
    }

    pub fn at(self, time: f64) -> Self {
        Self { time, ..self }
    }

    fn rest(&self) -> WatchFleetResponse {
        WatchFleetResponse { change: None, time: self.time }
    }
}

impl Message for EncodedFleetResponse {
    fn encode_raw(&self, to: &mut impl BufMut) {
        to.put_slice(&self.change);
        self.rest().encode_raw(to);
    }

    fn encoded_len(&self) -> usize {
        self.change.len() + self.rest().encoded_len()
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
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_same_bytes_as_the_plain_response() {
        let change = Change::HostRemoved("gpu1".into());
        let encoded = EncodedFleetResponse::of(&change).at(5.0).encode_to_vec();
        assert_eq!(encoded, WatchFleetResponse { change: Some(change), time: 5.0 }.encode_to_vec());
    }
}
