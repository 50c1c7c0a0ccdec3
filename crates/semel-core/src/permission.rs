//! Narrowing what an API key may do.

use std::fmt;
use std::str::FromStr;

use crate::Word;

crate::worded_enum! {
    /// A group of routes.
    pub enum Area {
        /// Organizations, workspaces, staff accounts and API keys.
        Accounts = "accounts",
        /// Sending and reading email.
        Email = "email",
        /// Publishing and reading events.
        Events = "events",
        /// The inbox's sources and events.
        Inbox = "inbox",
        /// Resolving idempotency keys, and seeing those of the gateways.
        Keys = "keys",
        /// Webhook endpoints.
        Webhooks = "webhooks",
    }
}

/// `email` allows all of an area's routes, and `email:read` only its GET routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permission {
    /// Which routes.
    pub area: Area,
    /// Whether that includes those that write.
    pub write: bool,
}

/// Text that is not a permission.
#[derive(Debug, thiserror::Error)]
#[error("must be one of {}, with or without `:read`", Area::ALL.iter().map(|area| area.word()).collect::<Vec<_>>().join(", "))]
pub struct InvalidPermission;

impl Permission {
    /// Whether a key with `granted` has this permission. A key without a list has them all.
    pub fn is_within(self, granted: Option<&[Self]>) -> bool {
        granted.is_none_or(|granted| {
            granted.iter().any(|has| has.area == self.area && (has.write || !self.write))
        })
    }
}

impl FromStr for Permission {
    type Err = InvalidPermission;

    fn from_str(text: &str) -> Result<Self, InvalidPermission> {
        let text = text.trim().to_ascii_lowercase();
        let read_only = text.strip_suffix(":read");
        let area = Area::from_word(read_only.unwrap_or(&text)).map_err(|_| InvalidPermission)?;
        Ok(Self { area, write: read_only.is_none() })
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.area.word(), if self.write { "" } else { ":read" })
    }
}
