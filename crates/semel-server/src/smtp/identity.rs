//! What makes two submissions the same one.
//!
//! A mail library builds its message anew for each try, with a new `Date`, `Message-ID`, boundaries
//! and `Content-ID`s. Those are left out. The result is stored, so this recipe is part of the data
//! format.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use mail_parser::{Message, MessagePart, MimeHeaders, PartType};
use sha2::{Digest, Sha256};

use super::submit::Envelope;

/// A signature covers the date and the boundaries, and a trace line has a time of its own.
const MADE_ANEW: [&str; 5] = ["date", "message-id", "content-id", "dkim-signature", "received"];

struct Identity(Sha256);

impl Identity {
    fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update((bytes.as_ref().len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    fn add_headers(&mut self, raw: &[u8], part: &MessagePart<'_>) {
        for header in &part.headers {
            let name = header.name.as_str().to_ascii_lowercase();
            if MADE_ANEW.contains(&name.as_str()) {
                continue;
            }
            self.add(&name);
            match header.value.as_content_type().filter(|_| part.is_multipart()) {
                // Its parameters are the boundary, and others that name parts by their ids.
                Some(kind) => self.add(format!("{}/{:?}", kind.ctype(), kind.subtype())),
                None => self.add(
                    raw.get(header.offset_start as usize..header.offset_end as usize).unwrap_or_default(),
                ),
            }
        }
    }

    /// With each `cid:` link to a part replaced by that part's position.
    fn add_linking_text(&mut self, text: &str, parts: &HashMap<&str, usize>) {
        for piece in text.split("cid:") {
            let end = piece
                .find(|character: char| character.is_whitespace() || "\"'<>()".contains(character))
                .unwrap_or(piece.len());
            match parts.get(&piece[..end]) {
                Some(position) => self.add(format!("{position}{}", &piece[end..])),
                None => self.add(piece),
            }
        }
    }
}

pub(super) fn of(envelope: &Envelope, message: &Message<'_>) -> Bytes {
    let mut identity = Identity(Sha256::new());
    identity.add(&envelope.return_path);
    identity.add(
        Vec::from_iter(envelope.recipients.iter().map(String::as_str).collect::<BTreeSet<_>>()).join(" "),
    );

    let raw = message.raw_message();
    let linkable: HashMap<_, _> = message
        .parts
        .iter()
        .enumerate()
        .filter_map(|(position, part)| Some((part.content_id()?, position)))
        .collect();
    for part in &message.parts {
        identity.add_headers(raw, part);
        match &part.body {
            PartType::Multipart(children) => identity.add(children.len().to_string()),
            PartType::Html(text) | PartType::Text(text) if !linkable.is_empty() && text.contains("cid:") => {
                identity.add_linking_text(text, &linkable)
            }
            // Not decoded, which can make different bytes equal.
            _ => {
                identity.add(raw.get(part.offset_body as usize..part.offset_end as usize).unwrap_or_default())
            }
        }
    }
    Bytes::copy_from_slice(&identity.0.finalize())
}
