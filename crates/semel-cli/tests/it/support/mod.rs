//! The parts that every test of the binary needs.

mod http;
mod mock;
mod node;

pub use semel_testkit::{Database, Engine, eventually, on_both_engines};

pub use self::http::{Answer, Request};
pub use self::mock::{Mock, Seen, reply};
pub use self::node::Node;
