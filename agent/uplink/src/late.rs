//! How readings are packed, to wait out an outage and then to travel. They repeat one another, so
//! deflating makes them small with no figure lost.

use gpuwatch_proto::{LateReadings, Reading};
use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
use prost::Message;

pub(crate) const MAX_READINGS: usize = 60;
const MAX_UNPACKED_BYTES: usize = 2 << 20;
const COMPRESSION: u8 = 3;
/// As much as history keeps. With more, a reading could be too long to be seen to repeat the last.
const COMMAND_BYTES: usize = 256;

pub fn pack(readings: impl IntoIterator<Item = Reading>) -> LateReadings {
    let mut bytes = Vec::new();
    for mut reading in readings {
        let gpus = reading.gpus.iter_mut().flat_map(|sample| &mut sample.gpus);
        for command in gpus.flat_map(|gpu| &mut gpu.processes).flat_map(|it| &mut it.command) {
            command.truncate(command.floor_char_boundary(COMMAND_BYTES));
        }
        bytes.append(&mut reading.encode_length_delimited_to_vec());
    }
    let mut packed = compress_to_vec(&bytes, COMPRESSION);
    packed.shrink_to_fit();
    LateReadings { packed }
}

/// Each reading is what `decode` makes of its bytes. `None` if they are damaged, too many or too large.
pub fn unpack(
    late: &LateReadings,
    mut decode: impl FnMut(&[u8]) -> Option<Reading>,
) -> Option<Vec<Reading>> {
    let bytes = decompress_to_vec_with_limit(&late.packed, MAX_UNPACKED_BYTES).ok()?;
    let (mut rest, mut readings) = (&bytes[..], Vec::new());
    while !rest.is_empty() && readings.len() < MAX_READINGS {
        let length = prost::decode_length_delimiter(&mut rest).ok()?;
        readings.push(decode(rest.split_off(..length)?)?);
    }
    rest.is_empty().then_some(readings)
}
