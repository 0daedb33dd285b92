//! Shorthand for statements, each of which is prepared once.

use rusqlite::{Connection, Params, Result, Row, types::FromSql};
use serde::{Serialize, de::DeserializeOwned};

use super::blob::damaged;

pub trait Sql {
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize>;

    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>>;

    fn first<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters, read)?.into_iter().next())
    }

    /// The first column of the first row, unless there is none or it is NULL.
    fn value<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, parameters, |row| row.get(0))?.flatten())
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.prepare_cached(sql)?.execute(parameters)
    }

    fn all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_map(parameters, read)?.collect()
    }
}

/// Reads a column that holds a protobuf message, or NULL.
pub fn message<M: prost::Message + Default>(row: &Row<'_>, column: usize) -> Result<Option<M>> {
    let decoded =
        row.get::<_, Option<Vec<u8>>>(column)?.map(|bytes| M::decode(&bytes[..])).transpose();
    decoded.map_err(damaged)
}

/// A list, for a column or for `json_each`.
pub fn to_json(list: &impl Serialize) -> String {
    serde_json::to_string(list).unwrap_or_default()
}

pub fn from_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(damaged)
}
