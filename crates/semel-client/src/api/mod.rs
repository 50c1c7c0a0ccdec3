//! The bodies of the `/v1` routes. The calls are methods of [`Client`](crate::Client).
//!
//! Fields have the API's names. Statuses are text, so that a newer server's can be read.

#![allow(missing_docs, reason = "the fields are the API's, and its manual describes them")]

/// Declares what the server answers with.
macro_rules! answers {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Deserialize)]
        #[non_exhaustive]
        pub struct $name { $($(#[$attribute])* pub $field: $type),+ }
    )+};
}

/// Declares a request's body. An `optional` field that is `None` is not sent.
macro_rules! bodies {
    ($(
        $(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? }
        optional { $($(#[$attribute:meta])* $optional:ident: $inner:ty),+ $(,)? }
    )+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, serde::Serialize)]
        pub struct $name {
            $(pub $field: $type,)*
            $($(#[$attribute])* #[serde(skip_serializing_if = "Option::is_none")] pub $optional: Option<$inner>,)+
        }
    )+};
}

mod accounts;
mod email;
mod operations;
mod webhooks;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use semel_core::Timestamp;

pub use self::accounts::*;
pub use self::email::*;
pub use self::operations::*;
pub use self::webhooks::*;

/// One page of a list. For the next, pass `next_cursor` as the query parameter `starting_after`.
#[derive(Clone, Debug, serde::Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

answers! {
    /// Something that was accepted.
    Accepted { id: String }
}

/// A secret that is shown once. `Debug` hides it.
#[derive(Clone, serde::Deserialize)]
pub struct Secret(String);

impl Secret {
    /// Its text.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(hidden)")
    }
}

/// A path under `/v1`. Each part stays one segment, whatever an id holds.
fn path(parts: &[&str]) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    parts.iter().fold("/v1".into(), |path, part| format!("{path}/{}", utf8_percent_encode(part, ESCAPED)))
}
