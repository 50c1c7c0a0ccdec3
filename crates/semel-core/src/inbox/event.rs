//! A received webhook, and the values that can be read from it.

use std::borrow::Cow;
use std::sync::OnceLock;

use http::HeaderMap;

use super::{EventTime, json};
use crate::headers;

/// A webhook as it arrived. A value that cannot be read is absent, never an error: an authentic
/// event is accepted whatever its body holds.
#[derive(Debug)]
pub struct Event<'a> {
    /// Its headers.
    pub headers: &'a HeaderMap,
    /// Its raw body.
    pub body: &'a [u8],
    json: OnceLock<Option<Cow<'a, str>>>,
}

impl<'a> Event<'a> {
    /// Wraps a request's headers and body.
    pub fn new(headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        Self { headers, body, json: OnceLock::new() }
    }

    /// The text that should be JSON: the body or, in a form, its `payload` field, which is where
    /// GitHub and Slack put it.
    ///
    /// The bytes decide, because `Content-Type` is not signed. Otherwise a captured JSON event could
    /// be sent again as a form, and a `&payload=` inside one of its strings would give it a new id.
    pub fn json(&self) -> Option<&str> {
        let read = || {
            let text = std::str::from_utf8(self.body).ok()?.trim_start_matches('\u{feff}');
            if text.trim_start().starts_with(['{', '[']) {
                return Some(text.into());
            }
            form_urlencoded::parse(self.body).find_map(|(name, value)| (name == "payload").then_some(value))
        };
        self.json.get_or_init(read).as_deref()
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        headers::text(self.headers, name)
    }

    /// The string or number at a JSON pointer.
    pub fn field(&self, pointer: &str) -> Option<String> {
        json::scalar(json::find(self.json()?, pointer)?)
    }

    /// The value at the first of `pointers` that has one.
    pub fn first_field(&self, pointers: &[&str]) -> Option<String> {
        pointers.iter().find_map(|pointer| self.field(pointer))
    }

    /// The values found at `pointers`, joined with `:`.
    pub fn joined_fields<'p>(&self, pointers: impl IntoIterator<Item = &'p str>) -> Option<String> {
        let values: Vec<_> = pointers.into_iter().filter_map(|pointer| self.field(pointer)).collect();
        (!values.is_empty()).then(|| values.join(":"))
    }

    /// The time at the first of `pointers` that has one.
    pub fn time(&self, pointers: &[&str]) -> Option<EventTime> {
        pointers.iter().find_map(|pointer| EventTime::parse(&self.field(pointer)?))
    }
}
