//! The exchange within a cluster, through distributed shared memory. Each warp sends its value
//! into every block with `st.async`, and waits on its own block's `mbarrier`. There is no block
//! barrier.
//!
//! Each of the two buffers has an `mbarrier`. A block cannot exit before all messages to it have
//! arrived, since it waits for them.

use super::peer::Peer;
use super::slots::{self, Pair, pairs};
use super::{MAX_CLUSTER_WARPS, Rule};
use crate::arch::{self, cluster};
use crate::memory::Shared;
use crate::plain::to_words;
use crate::reduce::Warp;
use crate::{Reduction, WARP_LANES};

type Slots = slots::Slots<MAX_CLUSTER_WARPS>;

const PAIR_BYTES: u32 = size_of::<Pair>() as u32;
/// The `mbarrier`s follow the slots, and take a pair each.
const MBARRIERS: u32 = Slots::BYTES / PAIR_BYTES;

/// Arrives at the cluster's barrier, which must be waited for before the first round. Returns the
/// addresses of this warp's slot and of the first `mbarrier`, in the block that this lane sends to.
pub fn prepare(shared: Shared<Pair>, blocks: u32, rank: u32, thread: u32) -> [u32; 2] {
    if thread < 2 {
        cluster::init_mbarrier(shared.skip(MBARRIERS + thread).address());
    }
    cluster::arrive();
    let target = (thread % WARP_LANES).min(blocks - 1);
    let warp = rank * arch::block_warps() + thread / WARP_LANES;
    [
        cluster::remote(shared.skip(warp).address(), target),
        cluster::remote(shared.skip(MBARRIERS).address(), target),
    ]
}

#[track_caller]
pub fn round<V: Reduction>(peer: &Peer, warp: V, rule: impl Rule<V>) -> V {
    let Peer { grid, thread, shared, rounds: round, state: [slot, mbarrier] } = *peer;
    let blocks = grid.tiling.blocks_per_row;
    if thread % WARP_LANES < blocks {
        let words = to_words(warp);
        for pair in 0..pairs::<V>() {
            cluster::send(
                slot + PAIR_BYTES * Slots::offset(round, pair),
                [words[2 * pair], words[2 * pair + 1]],
                mbarrier + PAIR_BYTES * (round % 2),
            );
        }
    }
    let (own, warps) = (shared.skip(MBARRIERS + round % 2).address(), blocks * arch::block_warps());
    if thread == 0 {
        cluster::expect_bytes(own, warps * pairs::<V>() as u32 * PAIR_BYTES);
    }
    cluster::wait_for_bytes(own, round / 2 % 2);
    slots::Slots::<MAX_CLUSTER_WARPS>(shared).gather(round, (thread, Warp), warps, rule)
}
