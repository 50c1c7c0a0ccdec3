//! Any sender that puts an HMAC-SHA256 of the body in a header.

use base64::Engine;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{BASE64, Provider, Signed, single_hmac};
use crate::Timestamp;
use crate::inbox::{Event, Pointer, Refusal, SigningKey};

crate::worded_enum! {
    /// How a signature's bytes are written.
    #[derive(Default)]
    pub enum Encoding {
        /// Hexadecimal, in either letter case.
        #[default]
        Hex = "hex",
        /// Standard base64.
        Base64 = "base64",
    }
}

/// Where an event's id is.
#[derive(Clone, Debug)]
pub enum IdSource {
    /// In a header.
    Header(HeaderName),
    /// In the JSON body.
    Body(Pointer),
}

/// A scheme described by settings.
#[derive(Clone, Debug)]
pub struct Hmac {
    /// The header that holds the signature.
    pub header: HeaderName,
    /// The text before the signature, such as `sha256=`.
    pub prefix: HeaderValue,
    /// How the signature is written.
    pub encoding: Encoding,
    /// Where the event's id is. Without one, events are not deduplicated.
    pub id: Option<IdSource>,
}

impl Provider for Hmac {
    fn read(&self, event: &Event<'_>) -> Result<Signed, Refusal> {
        let prefix = String::from_utf8_lossy(self.prefix.as_bytes());
        Ok(Signed {
            hmacs: single_hmac(event, self.header.as_str(), &prefix, self.encoding)?,
            ..Signed::default()
        })
    }

    fn sign(&self, headers: &mut HeaderMap, body: &[u8], key: &SigningKey, _: Timestamp) {
        let signature = match self.encoding {
            Encoding::Hex => hex::encode(key.sign(b"", body)),
            Encoding::Base64 => BASE64.encode(key.sign(b"", body)),
        };
        let value = HeaderValue::try_from([self.prefix.as_bytes(), signature.as_bytes()].concat());
        headers.insert(&self.header, value.expect("a header value followed by ASCII is a header value"));
    }

    fn event_id(&self, event: &Event<'_>) -> Option<String> {
        match self.id.as_ref()? {
            IdSource::Header(name) => event.header(name.as_str()).map(str::to_owned),
            IdSource::Body(pointer) => event.field(pointer.as_str()),
        }
    }
}
