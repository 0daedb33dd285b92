//! Shorthand for statements, each of which is prepared once.

use rusqlite::{Connection, Error, Params, Result, Row, types::Type};

use crate::history::Listing;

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

    /// One page, and where the next starts. `read` also gives each row's id. The parameters are the
    /// hosts as JSON, the range's ends, the id of the row before the page, and a limit.
    fn page<T>(
        &self,
        sql: &str,
        Listing { hosts, range, size, after }: &Listing,
        read: impl FnMut(&Row<'_>) -> Result<(i64, T)>,
    ) -> Result<(Vec<T>, Option<u64>)> {
        let (hosts, after) = (serde_json::json!(hosts).to_string(), after.map(u64::cast_signed));
        let mut rows = self.all(sql, (hosts, range.start, range.end, after, size + 1), read)?;
        let has_more = rows.len() > *size as usize;
        rows.truncate(*size as usize);
        let next = rows.last().filter(|_| has_more).map(|(id, _)| id.cast_unsigned());
        Ok((rows.into_iter().map(|(_, row)| row).collect(), next))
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
