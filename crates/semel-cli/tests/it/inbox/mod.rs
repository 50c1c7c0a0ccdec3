//! The inbox, through the real binary.

mod accepting;
mod breaker;
mod crashes;
mod events;
mod forwarding;
pub mod handler;
mod lanes;
mod order;
mod providers;
mod refusing;
mod retention;
pub mod rig;
pub mod sender;
mod settings;
