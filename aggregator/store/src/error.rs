//! Why the store could not do as it was asked.

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {}. {}", .0, advice(.0))]
    Database(#[from] rusqlite::Error),
    #[error("the disk is full")]
    NoRoom,
    #[error("the database has been closed")]
    Closed,
}

fn advice(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
            "If it is damaged, restore a backup or move it aside"
        }
        Some(_) => "Check the free space in the state directory",
    }
}
