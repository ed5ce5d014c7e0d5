//! The exchange within a block: one barrier for each round.

use super::{Exchange, Grid, MAX_BLOCK_WARPS, Place, Rule, slots};
use crate::memory::Shared;
use crate::reduce::{Quad, Warp};
use crate::{Reduction, WARP_LANES, arch};

pub type Slots = slots::Slots<MAX_BLOCK_WARPS>;

/// Turns each warp's value into the block's.
#[track_caller]
pub fn round<V: Reduction>(
    slots: Slots,
    round: u32,
    thread: u32,
    warp: V,
    rule: impl Rule<V>,
) -> V {
    if thread.is_multiple_of(WARP_LANES) {
        slots.write(round, thread / WARP_LANES, warp);
    }
    arch::block_barrier();
    slots.gather(round, (thread, Quad), arch::block_warps(), rule)
}

/// For kernels that have no other route.
pub struct InBlock {
    thread: u32,
    slots: Slots,
    rounds: u32,
}

impl Exchange<'_> for InBlock {
    type Lanes = Warp;

    fn new(_: &Grid) -> (Self, Place) {
        let (thread, threads) = (arch::thread_index(), arch::block_threads());
        let slots = slots::Slots(Shared::new(0).pinned());
        (Self { thread, slots, rounds: 0 }, Place { group: arch::block_index(), thread, threads })
    }

    fn lanes(&self) -> Warp {
        Warp
    }

    fn round<V: Reduction>(&mut self, warp: V, rule: impl Rule<V>, _: impl Fn()) -> V {
        self.rounds += 1;
        round(self.slots, self.rounds - 1, self.thread, warp, rule)
    }
}
