//! HTTP connections, in and out.

mod client;
mod listener;
mod sending;

pub use client::{Client, ClientSettings};
pub use listener::{Listener, ListenerLimits, Peer};
pub(crate) use sending::post;
