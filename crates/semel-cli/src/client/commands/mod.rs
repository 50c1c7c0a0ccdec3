//! One file for each command.

pub mod api_keys;
pub mod email;
pub mod events;
pub mod inbox;
pub mod keys;
pub mod request;
pub mod status;
pub mod webhooks;
pub mod workspaces;
