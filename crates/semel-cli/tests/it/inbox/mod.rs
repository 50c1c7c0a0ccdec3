//! The inbox, through the real binary.

mod accepting;
mod breaker;
mod crashes;
mod events;
mod forwarding;
mod handler;
mod lanes;
mod order;
mod providers;
mod refusing;
mod retention;
mod rig;
mod sender;
mod settings;
