//! The route of rows that share a warp. Shuffles have done all the merging, so a round is free.

use super::{Exchange, Grid, Place, Rule};
use crate::reduce::SubWarp;
use crate::{Reduction, arch};

pub struct InWarp(SubWarp);

impl Exchange<'_> for InWarp {
    type Lanes = SubWarp;

    fn new(grid: &Grid) -> (Self, Place) {
        let shift = grid.tiling.lanes_log2;
        let (lanes, thread) = (1 << shift, arch::thread_index());
        let group = arch::block_index() * (arch::block_threads() >> shift) + (thread >> shift);
        (Self(SubWarp { lanes }), Place { group, thread: thread & (lanes - 1), threads: lanes })
    }

    fn lanes(&self) -> SubWarp {
        self.0
    }

    fn round<V: Reduction>(&mut self, row: V, _: impl Rule<V>, _: impl Fn()) -> V {
        row
    }
}
