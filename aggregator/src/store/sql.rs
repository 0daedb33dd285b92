//! Shorthand for statements, each of which is prepared once.

use rusqlite::{Connection, Error, Params, Result, Row, types::Type};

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
    decoded.map_err(|error| Error::FromSqlConversionFailure(column, Type::Blob, error.into()))
}
