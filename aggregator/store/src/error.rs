//! Why the store could not do as it was asked.

use rusqlite::{Error, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {}. {}", .0, advice(.0))]
    Database(#[from] Error),
    #[error("the disk is full")]
    NoRoom,
    #[error("the database has been closed")]
    Closed,
}

/// To the file, or to a value in it.
pub fn is_damage(error: &Error) -> bool {
    let code = error.sqlite_error_code();
    matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        || matches!(error, Error::FromSqlConversionFailure(..) | Error::InvalidColumnType(..))
}

/// A quota shows as a failure to write.
pub fn is_lack_of_room(error: &Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

fn advice(error: &Error) -> &'static str {
    if is_damage(error) || error.sqlite_error_code().is_none() {
        "If it is damaged, restore a backup or move it aside"
    } else {
        "Check the free space in the state directory"
    }
}
