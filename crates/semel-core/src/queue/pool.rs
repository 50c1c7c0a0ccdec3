//! How one node shares its slots among lanes.

/// Slots that any lane may take.
const SHARED: usize = 512;
/// Up to here, only lanes whose last attempt was answered briskly get more than one slot.
const BRISK: usize = 1024;
/// Up to here, a lane with nothing in flight still gets one slot.
const CEILING: usize = 4096;

/// A node's slots, in three tiers, so that slow destinations cannot use up what a healthy one needs.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    taken: usize,
}

impl Pool {
    /// A pool in which `taken` jobs are in flight.
    pub fn new(taken: usize) -> Self {
        Self { taken }
    }

    /// The slots that are left for a lane that has `held` already.
    pub fn room(self, held: usize, brisk: bool) -> usize {
        let tier = if brisk { BRISK } else { SHARED };
        let first_slot = usize::from(held == 0 && self.taken < CEILING);
        tier.saturating_sub(self.taken).max(first_slot)
    }

    /// Takes `slots`.
    pub fn take(&mut self, slots: usize) {
        self.taken += slots;
    }
}
