//! What every route can reach.

use semel::Store;
use semel::buffer::Buffers;
use semel_core::digest::Digest;

use crate::Config;
use crate::inbox::Sources;

#[derive(Debug)]
pub(crate) struct App {
    pub store: Store,
    pub config: Config,
    pub admin_key: Digest,
    pub sources: Sources,
    /// The memory for the bodies of `/v1` requests.
    pub buffers: Buffers,
}
