//! Values that come from flags, files and standard input.

use std::io::Read;
use std::path::Path;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::value::RawValue;

use super::failure::{Failure, Outcome};

pub fn file(path: &Path) -> Outcome<Vec<u8>> {
    std::fs::read(path).map_err(|error| Failure::usage(format!("{} cannot be read: {error}", path.display())))
}

/// The value itself, a file for `@FILE`, or standard input for `@-`.
pub fn data(value: &str) -> Outcome<Vec<u8>> {
    match value.strip_prefix('@') {
        None => Ok(value.into()),
        Some("-") => {
            let mut bytes = Vec::new();
            let read = std::io::stdin().read_to_end(&mut bytes);
            read.map(|_| bytes)
                .map_err(|error| Failure::usage(format!("standard input cannot be read: {error}")))
        }
        Some(path) => file(Path::new(path)),
    }
}

/// Like [`data`], for JSON. Its text is kept as it is.
pub fn json(flag: &str, value: &str) -> Outcome<Box<RawValue>> {
    serde_json::from_slice(&data(value)?)
        .map_err(|error| Failure::usage(format!("{flag} is not JSON: {error}")))
}

/// Reads `Name: value` lines. A bad one is not shown, since it may hold a secret.
pub fn headers(lines: &[String]) -> Outcome<HeaderMap> {
    let read = |line: &String| {
        let (name, value) = line.split_once(':')?;
        Option::zip(HeaderName::try_from(name.trim()).ok(), HeaderValue::try_from(value.trim()).ok())
    };
    let headers: Option<_> = lines.iter().map(read).collect();
    headers.ok_or_else(|| Failure::usage("--header must have the form 'Name: value'"))
}

/// A repeatable flag that was not given is left out of the request.
pub fn given<T>(values: Vec<T>) -> Option<Vec<T>> {
    (!values.is_empty()).then_some(values)
}
