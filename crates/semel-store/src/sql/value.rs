//! The three types that go in and out of a statement: integer, text and bytes.

use std::borrow::Cow;
use std::time::Duration;

use semel_core::inbox::EventTime;
use semel_core::{Id, Timestamp, Word};

use super::Result;
use crate::Fault;

/// A parameter. A null keeps its type, which PostgreSQL needs.
#[derive(Clone, Debug)]
pub enum Param<'a> {
    /// A `BIGINT`.
    Int(Option<i64>),
    /// A `TEXT`.
    Text(Option<Cow<'a, str>>),
    /// A `BYTEA`.
    Bytes(Option<Cow<'a, [u8]>>),
}

/// The parameters of one statement, as [`params!`](crate::params) makes them.
pub type Params<'a> = Vec<Param<'a>>;

/// Something that can be a parameter.
pub trait IntoParam<'a> {
    /// The null of its type.
    const NULL: Param<'a>;

    /// Converts it.
    fn into_param(self) -> Param<'a>;
}

macro_rules! into_param {
    ($($type:ty => $variant:ident, $convert:expr;)+) => {$(
        impl<'a> IntoParam<'a> for $type {
            const NULL: Param<'a> = Param::$variant(None);

            fn into_param(self) -> Param<'a> {
                Param::$variant(Some(($convert)(self)))
            }
        }
    )+};
}

into_param! {
    i64 => Int, i64::from;
    u32 => Int, i64::from;
    u16 => Int, i64::from;
    bool => Int, i64::from;
    usize => Int, |count| i64::try_from(count).unwrap_or(i64::MAX);
    Timestamp => Int, Timestamp::micros;
    Duration => Int, |duration| (Timestamp::default() + duration).micros();
    EventTime => Int, |time: EventTime| time.0;
    &'a str => Text, storable;
    &'a String => Text, |text: &'a String| storable(text);
    &'a [u8] => Bytes, Cow::Borrowed;
    Vec<u8> => Bytes, Cow::Owned;
    Id => Bytes, |id: Id| Cow::Owned(id.as_bytes().to_vec());
}

/// PostgreSQL's text cannot hold a NUL. Text is only ever shown: identity rests on digests.
fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

impl<'a, const N: usize> IntoParam<'a> for &'a [u8; N] {
    const NULL: Param<'a> = Param::Bytes(None);

    fn into_param(self) -> Param<'a> {
        self.as_slice().into_param()
    }
}

impl<'a, T: IntoParam<'a>> IntoParam<'a> for Option<T> {
    const NULL: Param<'a> = T::NULL;

    fn into_param(self) -> Param<'a> {
        self.map_or(T::NULL, T::into_param)
    }
}

/// A column's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// No value.
    Null,
    /// An integer or a truth value.
    Int(i64),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
}

/// Something that a column can be read as.
pub trait FromValue: Sized {
    /// Converts the value, if it is of the right kind.
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty => $variant:ident, $convert:expr;)+) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    Value::$variant(inner) => ($convert)(inner),
                    _ => None,
                }
            }
        }
    )+};
}

from_value! {
    i64 => Int, Some;
    u32 => Int, |int| u32::try_from(int).ok();
    u16 => Int, |int| u16::try_from(int).ok();
    usize => Int, |int| usize::try_from(int).ok();
    bool => Int, |int| Some(int != 0);
    Timestamp => Int, |micros| Some(Timestamp::from_micros(micros));
    Duration => Int, |micros| u64::try_from(micros).ok().map(Duration::from_micros);
    EventTime => Int, |nanos| Some(EventTime(nanos));
    String => Text, Some;
    Vec<u8> => Bytes, Some;
    [u8; 16] => Bytes, |bytes: Vec<u8>| bytes.try_into().ok();
    Id => Bytes, |bytes: Vec<u8>| bytes.try_into().ok().map(Id::from_bytes);
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// A row, read from left to right.
#[derive(Debug)]
pub struct Row(std::vec::IntoIter<Value>);

impl Row {
    pub(crate) fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    /// The next column.
    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        self.0.next().and_then(T::from_value).ok_or(Fault::Damaged(std::any::type_name::<T>()))
    }

    /// The next column, which holds an enum's word.
    pub fn take_word<T: Word>(&mut self) -> Result<T> {
        self.take_optional_word()?.ok_or(Fault::Damaged(std::any::type_name::<T>()))
    }

    /// The next column, which holds an enum's word or null.
    pub fn take_optional_word<T: Word>(&mut self) -> Result<Option<T>> {
        let word = self.take::<Option<String>>()?.map(|word| T::from_word(&word));
        word.transpose().map_err(|_| Fault::Damaged(std::any::type_name::<T>()))
    }
}
