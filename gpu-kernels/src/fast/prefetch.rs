//! Fetches X into L2 ahead of the loads that need it.
//!
//! A block that holds its row asks nothing of memory while it exchanges and computes. A prefetch
//! fills that gap, and needs no registers.

use crate::arch::{self, vector};
use crate::memory::VECTOR_BYTES;

/// Each warp fetches its own columns of a row that is a fixed distance ahead of its own.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Prefetch {
    /// The distance: a whole number of rows of X.
    pub offset_bytes: u64,
    /// How many of the first rows fetch. Each has a row at that distance.
    pub rows: u32,
}

impl Prefetch {
    /// The whole warp calls, and its first lane says where in `row` the warp's run of X lies.
    /// L2 is coherent, so this may come before the previous kernel has written X.
    #[inline(always)]
    pub(super) fn issue(self, row: u32, run: u64, run_bytes: i32) {
        if row < self.rows {
            let start = run + self.offset_bytes;
            let skipped = (start as u32).wrapping_neg() % VECTOR_BYTES;
            let bytes = (run_bytes - skipped as i32) & -(VECTOR_BYTES as i32);
            if arch::lane() == 0 && bytes > 0 {
                vector::prefetch(start + u64::from(skipped), bytes as u32);
            }
        }
    }
}
