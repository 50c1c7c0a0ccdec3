//! The HTTP headers that Semel reads, writes and stores.

use std::time::{Duration, SystemTime};

use bytes::{Buf, BufMut};
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::{Id, Prefix, Timestamp};

/// The caller's name for one operation.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// `true` on an answer that came from the record.
pub const IDEMPOTENCY_REPLAY: HeaderName = HeaderName::from_static("idempotency-replay");
/// Names one request in errors, listings and the upstream's logs.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// The id that a webhook's retries share.
pub const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");

/// The longest `Retry-After` that a receiver can ask for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The first value of a header, if it is UTF-8 and not blank.
pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    let value = std::str::from_utf8(headers.get(name)?.as_bytes()).ok()?.trim();
    (!value.is_empty()).then_some(value)
}

/// The items of a comma-separated header, over all of its lines.
pub fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

/// Removes the headers that describe one connection and must not cross a proxy (RFC 9110, 7.6.1).
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    static HOP_BY_HOP: [HeaderName; 8] = [
        header::CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        header::PROXY_AUTHENTICATE,
        header::PROXY_AUTHORIZATION,
        header::TE,
        header::TRANSFER_ENCODING,
        header::UPGRADE,
    ];
    // Most messages have none or one, and looking through a few names costs less than hashing eight.
    let mut unwanted: Vec<_> = headers.keys().filter(|name| HOP_BY_HOP.contains(name)).cloned().collect();
    if unwanted.contains(&header::CONNECTION) {
        unwanted
            .extend(items(headers, header::CONNECTION).filter_map(|name| name.parse::<HeaderName>().ok()));
    }
    for name in unwanted {
        headers.remove(name);
    }
}

/// How long a `Retry-After` header, in seconds or as a date, asks to wait: an hour at most.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let value = text(headers, header::RETRY_AFTER)?;
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = httpdate::parse_http_date(value).ok()?;
            (Timestamp::default() + date.duration_since(SystemTime::UNIX_EPOCH).ok()?).since(now)
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

/// Appends the stored form of `headers`: length-prefixed names and values, closed by an empty name.
pub fn encode<'a>(headers: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>, out: &mut Vec<u8>) {
    for (name, value) in headers {
        for field in [name.as_str().as_bytes(), value.as_bytes()] {
            out.put_u32(field.len() as u32);
            out.put_slice(field);
        }
    }
    out.put_u32(0);
}

/// Reads what [`encode`] wrote, and advances `input` past it.
pub fn decode(input: &mut &[u8]) -> Option<HeaderMap> {
    fn field<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = input.try_get_u32().ok()?;
        input.split_off(..length as usize)
    }
    let mut headers = HeaderMap::new();
    loop {
        let name = field(input)?;
        if name.is_empty() {
            return Some(headers);
        }
        let value = HeaderValue::from_bytes(field(input)?).ok()?;
        headers.try_append(HeaderName::from_bytes(name).ok()?, value).ok()?;
    }
}

/// The token of an `Authorization: Bearer` header.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The request's own `X-Request-Id` if it is short and plain enough for a log, and otherwise a new one.
pub fn request_id(headers: &HeaderMap) -> String {
    let usable = |id: &&str| id.len() <= 128 && id.bytes().all(|byte| byte.is_ascii_graphic());
    text(headers, REQUEST_ID)
        .filter(usable)
        .map_or_else(|| Prefix::REQUEST.format(Id::generate()), str::to_owned)
}
