//! Values as the bytes of a column: in postcard's encoding, and compressed with zstd.

use std::{cell::RefCell, io};

use rusqlite::{Error, Result, types::Type};
use serde::{Serialize, de::DeserializeOwned};
use zstd::bulk::Compressor;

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

pub fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    COMPRESSOR
        .with_borrow_mut(|it| it.compress(bytes))
        .map_err(|error| Error::ToSqlConversionFailure(error.into()))
}

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    compress(&encode(value))
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    decode(&zstd::decode_all(bytes).map_err(damaged)?)
}

pub fn damaged(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::FromSqlConversionFailure(0, Type::Blob, error.into())
}
