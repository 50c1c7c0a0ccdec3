//! The email API, the relay and SMTP submission, through the real binary.

mod connecting;
mod listing;
mod refusing;
mod relay;
mod results;
mod rig;
mod scheduling;
mod sending;
mod sessions;
mod submitting;
mod wire;
