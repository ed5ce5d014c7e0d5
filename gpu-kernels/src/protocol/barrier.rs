//! Barriers between blocks, over device-scope atomics. One thread of each block takes part.
//!
//! The blocks must be resident together, which a cooperative launch guarantees. The state starts
//! zeroed and needs no reset between launches, so graph replay is safe.

use super::atomics;
use widerow_engine::arch;
use widerow_engine::memory::Global;

/// The atomic operations that the barriers need. Additions wrap and return the old value.
pub trait Atomic {
    /// A relaxed load.
    fn load_relaxed(&self) -> u32;
    /// An acquiring load.
    fn load_acquire(&self) -> u32;
    /// A relaxed addition.
    fn add_relaxed(&self, amount: u32) -> u32;
    /// A releasing addition.
    fn add_release(&self, amount: u32) -> u32;
    /// A fence that both acquires and releases.
    fn fence(&self);
}

/// A word of global memory that is accessed atomically.
#[derive(Clone, Copy)]
pub(crate) struct DeviceWord(pub Global<u32>);

impl Atomic for DeviceWord {
    #[inline(always)]
    fn load_relaxed(&self) -> u32 {
        arch::load_relaxed(self.0.address())
    }
    #[inline(always)]
    fn load_acquire(&self) -> u32 {
        arch::load_acquire(self.0.address())
    }
    #[inline(always)]
    fn add_relaxed(&self, amount: u32) -> u32 {
        atomics::add_relaxed(self.0.address(), amount)
    }
    #[inline(always)]
    fn add_release(&self, amount: u32) -> u32 {
        atomics::add_release(self.0.address(), amount)
    }
    #[inline(always)]
    fn fence(&self) {
        atomics::fence();
    }
}

/// A barrier for the blocks of one row. Each row has one for each phase.
pub struct RowBarrier<A> {
    /// How many blocks have arrived; zero between uses.
    pub arrivals: A,
    /// How often the barrier has opened. Only a change matters, so it may wrap.
    pub epoch: A,
}

impl<A: Atomic> RowBarrier<A> {
    /// The epoch to wait on. It cannot change until the caller arrives, so it may be read early.
    #[inline(always)]
    pub fn current_epoch(&self) -> u32 {
        self.epoch.load_relaxed()
    }

    /// Publishes the caller's earlier writes, and returns true once all `blocks` have done so.
    /// Returns false if `keep_waiting`, which is asked after each vain poll, does.
    #[inline(always)]
    pub fn pass(&self, blocks: u32, epoch: u32, keep_waiting: impl FnMut() -> bool) -> bool {
        if self.arrivals.add_release(1) != blocks - 1 {
            return poll(|| self.epoch.load_acquire() != epoch, keep_waiting);
        }
        // The arrivals form one release sequence, which the fence acquires. It also makes the new epoch a
        // release. An ordering on each addition would take one more trip to L2.
        self.arrivals.add_relaxed(blocks.wrapping_neg());
        self.epoch.fence();
        self.epoch.add_relaxed(1);
        true
    }
}

/// A barrier for a whole grid, in one word: the arrivals add up to 2³¹, so the last one flips the
/// top bit and leaves the count below it at zero.
pub struct GridBarrier<A>(pub A);

/// The bits of a barrier's first word that count arrivals.
pub const ARRIVALS_MASK: u32 = u32::MAX >> 1;

impl<A: Atomic> GridBarrier<A> {
    /// As [`RowBarrier::pass`], for block number `block` of `blocks`.
    #[inline(always)]
    pub fn pass(&self, block: u32, blocks: u32, keep_waiting: impl FnMut() -> bool) -> bool {
        let share = if block == 0 { !ARRIVALS_MASK - (blocks - 1) } else { 1 };
        let before = self.0.add_release(share);
        poll(|| (self.0.load_acquire() ^ before) > ARRIVALS_MASK, keep_waiting)
    }
}

#[inline(always)]
fn poll(mut open: impl FnMut() -> bool, mut keep_waiting: impl FnMut() -> bool) -> bool {
    while !open() {
        if !keep_waiting() {
            return false;
        }
    }
    true
}
