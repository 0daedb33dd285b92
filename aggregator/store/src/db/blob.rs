//! Values as the bytes of a column: in postcard's encoding, and compressed with zstd.

use std::{cell::RefCell, io};

use rusqlite::{Error, Result, types::Type};
use serde::{Serialize, de::DeserializeOwned};
use zstd::bulk::Compressor;

/// Room that is never written takes no memory, whereas a `Vec` that grows holds two copies for a moment.
const LARGE_BYTES: usize = 4 << 20;

thread_local! {
    /// To set one up costs more than to compress a small value.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(compressor().unwrap_or_default());
}

/// SQLite's check does not look inside a value, so each has a checksum of its own.
fn compressor() -> io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(1)?;
    compressor.include_checksum(true)?;
    Ok(compressor)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Writing plain data to a `Vec` cannot fail.
    postcard::to_stdvec(value).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(damaged)
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let packed = COMPRESSOR.with_borrow_mut(|it| it.compress(&encode(value)));
    packed.map_err(|error| Error::ToSqlConversionFailure(error.into()))
}

/// The same for a value of many megabytes, which is never held encoded.
pub fn pack_large(value: &impl Serialize) -> Vec<u8> {
    let pack = || {
        let mut encoder = zstd::Encoder::new(Vec::with_capacity(LARGE_BYTES), 1)?;
        encoder.include_checksum(true)?;
        // Neighbouring rows are alike enough, and the default window takes a megabyte more.
        encoder.window_log(16)?;
        let written =
            postcard::to_io(value, io::BufWriter::new(encoder)).map_err(io::Error::other)?;
        written.into_inner()?.finish()
    };
    // Writing plain data to a `Vec` cannot fail.
    let mut packed = pack().unwrap_or_default();
    packed.shrink_to_fit();
    packed
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode(&zstd::decode_all(bytes).map_err(damaged)?)
}

pub fn damaged(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, error.into())
}
