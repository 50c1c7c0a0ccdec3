//! HTTP connections, in and out.

mod client;
mod listener;
mod resolver;
mod sending;

pub use client::{Client, ClientSettings};
pub use listener::{Listener, ListenerLimits, Peer};
pub use resolver::Resolver;
pub(crate) use sending::post;
