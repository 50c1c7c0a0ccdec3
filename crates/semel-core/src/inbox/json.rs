//! Reading and replacing parts of a JSON text without decoding the rest.
//!
//! Nothing here turns a number into a float, so long ids and exact times keep all their digits.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A JSON pointer (RFC 6901), such as `/data/id`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer(String);

/// Text that is not a JSON pointer.
#[derive(Debug, thiserror::Error)]
#[error("expected a JSON pointer, which starts with a slash, such as \"/data/id\"")]
pub struct InvalidPointer;

impl FromStr for Pointer {
    type Err = InvalidPointer;

    fn from_str(text: &str) -> Result<Self, InvalidPointer> {
        let text = text.trim();
        text.starts_with('/').then(|| Self(text.to_owned())).ok_or(InvalidPointer)
    }
}

impl Pointer {
    /// The pointer as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"))
}

/// The JSON text at `pointer`, if `json` is valid and has it.
pub(super) fn find<'a>(json: &'a str, pointer: &str) -> Option<&'a str> {
    steps(pointer).try_fold(json, |json, step| {
        let mut parser = serde_json::Deserializer::from_str(json);
        let child = Child(&step).deserialize(&mut parser).ok()?;
        parser.end().ok()?;
        child.map(RawValue::get)
    })
}

/// A string's content or a number's digits. Anything else, and the empty string, is nothing.
pub(super) fn scalar(json: &str) -> Option<String> {
    match json.as_bytes().first()? {
        b'"' => serde_json::from_str(json).ok().filter(|text: &String| !text.is_empty()),
        b'-' | b'0'..=b'9' => Some(json.to_owned()),
        _ => None,
    }
}

/// The members of `json`, if it is an object.
pub(super) fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

/// `json` with `value` at `pointer`. Objects are made on the way where there are none.
pub(super) fn replace(json: &str, pointer: &str, value: &str) -> String {
    if let Some(old) = find(json, pointer) {
        let start = old.as_ptr().addr() - json.as_ptr().addr();
        return [&json[..start], value, &json[start + old.len()..]].concat();
    }
    let Some((parent, step)) = pointer.rsplit_once('/') else {
        return value.to_owned();
    };
    let name = steps(&format!("/{step}")).collect::<String>();
    let siblings = find(json, parent).and_then(members).unwrap_or_default();
    let siblings = siblings.iter().map(|(name, value)| (name.as_str(), value.get()));
    replace(json, parent, &object(siblings.chain([(name.as_str(), value)])))
}

/// An object with these names and JSON texts.
pub(super) fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let members: Vec<_> =
        members.map(|(name, value)| format!("{}:{value}", serde_json::Value::from(name))).collect();
    format!("{{{}}}", members.join(","))
}

/// Picks one member or element and skips the others, in constant memory.
struct Child<'s>(&'s str);

impl<'de> DeserializeSeed<'de> for Child<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Child<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(name) = map.next_key::<String>()? {
            if name == self.0 {
                found = Some(map.next_value()?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let wanted = self.0.parse::<usize>().ok();
        let (mut index, mut found) = (0, None);
        while let Some(element) = seq.next_element()? {
            if wanted == Some(index) {
                found = Some(element);
            }
            index += 1;
        }
        Ok(found)
    }
}
