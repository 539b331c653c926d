//! The values that a statement takes, and the rows that it gives.

use std::fmt::Display;

use recap_core::compaction::recall::Handle;
use recap_core::formats::fingerprint::Digest;
use recap_core::{Error, ErrorKind, Result};
pub use rusqlite::types::Value as Cell;
use rusqlite::types::{FromSql, ValueRef};

/// A parameter. Even a null has a type, since PostgreSQL cannot always infer one.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
    Integers(&'a [i64]),
    Digests(&'a [Digest]),
}

pub trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

/// Lists the parameters of a statement.
macro_rules! values {
    ($($value:expr),* $(,)?) => {
        &[$($crate::storage::database::ToValue::to_value(&$value)),*]
    };
}
pub(crate) use values;

macro_rules! to_value {
    ($($type:ty => $make:expr;)*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value<'_> {
                let make: fn(&Self) -> Value = $make;
                make(self)
            }
        }
    )*};
}

to_value! {
    i64 => |it| Value::Integer(Some(*it));
    Option<i64> => |it| Value::Integer(*it);
    usize => |it| Value::Integer(Some(i64::try_from(*it).unwrap_or(i64::MAX)));
    str => |it| Value::Text(Some(it));
    String => |it| Value::Text(Some(it));
    Option<String> => |it| Value::Text(it.as_deref());
    [u8; 16] => |it| Value::Blob(Some(it));
    Digest => |it| Value::Blob(Some(it));
    Option<Digest> => |it| Value::Blob(it.as_ref().map(|digest| &digest[..]));
    Handle => |it| Value::Blob(Some(&it.0));
    Option<Handle> => |it| Value::Blob(it.as_ref().map(|handle| &handle.0[..]));
    Vec<i64> => |it| Value::Integers(it);
    Vec<Digest> => |it| Value::Digests(it);
}

impl ToValue for Option<&str> {
    fn to_value(&self) -> Value<'_> {
        Value::Text(*self)
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

pub struct Row(pub(super) Vec<Cell>);

impl Row {
    pub fn get<T: FromSql>(&self, column: usize) -> Result<T> {
        T::column_result(ValueRef::from(&self.0[column])).map_err(damaged)
    }

    /// Returns a column as the parameter of another statement, as `text` and `blob` do too.
    pub fn integer(&self, column: usize) -> Result<Value<'_>> {
        self.get(column).map(Value::Integer)
    }

    pub fn text(&self, column: usize) -> Result<Value<'_>> {
        ValueRef::from(&self.0[column]).as_str_or_null().map(Value::Text).map_err(damaged)
    }

    pub fn blob(&self, column: usize) -> Result<Value<'_>> {
        ValueRef::from(&self.0[column]).as_blob_or_null().map(Value::Blob).map_err(damaged)
    }
}

pub trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self>;
}

macro_rules! tuples {
    ($(($($type:ident $column:tt),+))*) => {$(
        impl<$($type: FromSql),+> FromRow for ($($type,)+) {
            fn from_row(row: &Row) -> Result<Self> {
                Ok(($(row.get($column)?,)+))
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

pub fn damaged(cause: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("the archive is damaged: {cause}. Restore it from a backup, or start a new one"))
}
