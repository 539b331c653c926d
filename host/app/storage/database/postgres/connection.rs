//! Statements in PostgreSQL.

use std::borrow::Cow;
use std::cell::Cell as Flag;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::time::Duration;

use deadpool_postgres::Object;
use recap_core::Result;
use recap_core::search::words::Token;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{ToSql, Type};

use super::{Postgres, PostgresError, wait};
use crate::storage::database::value::Cell;
use crate::storage::database::{Connection, Row, Value};

/// PostgreSQL's text cannot hold a NUL, which tool output may have. It is stored as this character and a `0`.
const ESCAPE: char = '\u{1}';

pub(super) type Parameter<'a> = Box<dyn ToSql + Sync + 'a>;

/// Unless it is released, dropping it closes the connection, which ends a statement or a transaction that was left open.
pub struct PostgresConnection<'a> {
    server: &'a Postgres,
    client: Option<Object>,
    timeout: Duration,
    has_failed: Flag<bool>,
    is_released: Flag<bool>,
}

impl<'a> PostgresConnection<'a> {
    pub(super) fn new(server: &'a Postgres, client: Object, timeout: Duration) -> Self {
        Self { server, client: Some(client), timeout, has_failed: false.into(), is_released: false.into() }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// Lets the connection go back to the pool.
    pub(super) fn release(&self) {
        self.is_released.set(!self.has_failed());
    }

    pub(super) fn run<T>(&self, work: impl AsyncFnOnce(&Object) -> Result<T, PostgresError>) -> Result<T> {
        let done = wait(self.timeout, work(self.client.as_ref().expect("only a drop takes the client")));
        done.inspect_err(|_| self.has_failed.set(true)).map_err(|error| self.server.explained(error))
    }

    pub(super) fn batch(&self, sql: &str) -> Result<()> {
        self.run(async |client| Ok(client.batch_execute(sql).await?))
    }

    pub(super) fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<tokio_postgres::Row>> {
        let (types, parameters): (Vec<_>, Vec<_>) = values.iter().map(parameter).unzip();
        self.run(async |client| {
            let statement = client.prepare_typed_cached(sql, &types).await?;
            Ok(client.query(&statement, &Vec::from_iter(parameters.iter().map(|it| &**it))).await?)
        })
    }

    pub(super) fn copy_in<'p>(
        &self,
        (target, types): (&str, &[Type]),
        rows: impl Iterator<Item = Vec<Parameter<'p>>>,
    ) -> Result<()> {
        self.run(async |client| {
            let sink = client.copy_in(&format!("COPY {target} FROM STDIN BINARY")).await?;
            let mut writer = pin!(BinaryCopyInWriter::new(sink, types));
            for row in rows {
                writer.as_mut().write_raw(row.iter().map(|it| &**it)).await?;
            }
            Ok(writer.finish().await.map(drop)?)
        })
    }
}

impl Drop for PostgresConnection<'_> {
    fn drop(&mut self) {
        self.client.take_if(|_| !self.is_released.get()).map(Object::take);
    }
}

impl Connection for PostgresConnection<'_> {
    fn rows(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        let read =
            |row: &tokio_postgres::Row| (0..row.len()).map(|at| cell(row, at)).collect::<Result<_, _>>().map(Row);
        let rows = self.query(sql, values)?.iter().map(read).collect::<Result<_, _>>();
        rows.map_err(|cause| self.server.explained(cause.into()))
    }

    fn execute(&self, sql: &str, values: &[Value]) -> Result<usize> {
        let (types, parameters): (Vec<_>, Vec<_>) = values.iter().map(parameter).unzip();
        self.run(async |client| {
            let statement = client.prepare_typed_cached(sql, &types).await?;
            Ok(client.execute_raw(&statement, parameters.iter().map(|it| &**it)).await? as usize)
        })
    }

    fn insert(&self, target: &str, rows: &[Vec<Value>]) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let types = Vec::from_iter(first.iter().map(|value| parameter(value).0));
        self.copy_in((target, &types), rows.iter().map(|row| row.iter().map(|value| parameter(value).1).collect()))
    }

    fn index(&self, first: i64, entries: &mut dyn Iterator<Item = Vec<Token>>) -> Result<()> {
        let postings = (first..).zip(entries).flat_map(|(id, tokens)| tokens.into_iter().map(move |token| (token, id)));
        self.add_words(postings.collect())
    }

    fn having(&self, lookups: &[(Token, RangeInclusive<i64>)], limit: usize) -> Result<Vec<Vec<i64>>> {
        self.find_words(lookups, limit)
    }

    fn unindex(&self, entries: &RangeInclusive<i64>) -> Result<()> {
        self.delete_words(entries)
    }

    fn used_bytes(&self) -> Result<u64> {
        Ok(<dyn Connection>::one::<(i64,)>(self, "SELECT bytes FROM usage", &[])?.0.max(0) as u64)
    }

    /// Autovacuum makes the room of deleted rows usable again.
    fn shrink_to(&self, _: u64) -> Result<()> {
        Ok(())
    }
}

fn parameter<'a>(value: &Value<'a>) -> (Type, Parameter<'a>) {
    match *value {
        Value::Integer(integer) => (Type::INT8, Box::new(integer)),
        Value::Text(text) => (Type::TEXT, Box::new(text.map(escaped))),
        Value::Blob(blob) => (Type::BYTEA, Box::new(blob)),
        Value::Integers(integers) => (Type::INT8_ARRAY, Box::new(integers)),
        Value::Digests(digests) => (Type::BYTEA_ARRAY, Box::new(Vec::from_iter(digests.iter().map(|it| &it[..])))),
    }
}

fn cell(row: &tokio_postgres::Row, column: usize) -> Result<Cell, tokio_postgres::Error> {
    Ok(match *row.columns()[column].type_() {
        Type::TEXT => row.try_get::<_, Option<&str>>(column)?.map(unescaped).into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(column)?.into(),
        Type::INT4 => row.try_get::<_, Option<i32>>(column)?.into(),
        _ => row.try_get::<_, Option<i64>>(column)?.into(),
    })
}

fn escaped(text: &str) -> Cow<'_, str> {
    match memchr::memchr2(0, ESCAPE as u8, text.as_bytes()) {
        None => text.into(),
        Some(_) => text.replace(ESCAPE, "\u{1}1").replace('\0', "\u{1}0").into(),
    }
}

fn unescaped(text: &str) -> String {
    match text.contains(ESCAPE) {
        false => text.into(),
        true => text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_stored_without_a_nul_and_comes_back_the_same() {
        for text in ["", "plain é", "\0", "a\0\0b", "\u{1}", "\u{1}0", "\u{1}1", "\u{1}\0", "\u{0}1", "\u{1}\u{1}01\0"]
        {
            assert!(!escaped(text).contains('\0'));
            assert_eq!(unescaped(&escaped(text)), text);
        }
    }
}
