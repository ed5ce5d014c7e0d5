//! The steps that the families are composed of. Every thread of the block calls each of them.

use super::span::{Pass, Place, Span};
use super::statistics::Statistics;
use super::{Args, SCRATCH_BYTES};
use core::num::NonZero;
use widerow_engine::memory::{Global, Shared};
use widerow_engine::reduce::{self, Sum};
use widerow_engine::{arch, math};

// Each reduction has scratch of its own, for 32 warps, so none waits for another's readers.
const STATISTICS_SCRATCH: Shared<[f32; 2]> = Shared::new(0);
pub(super) const SCALAR_SCRATCH: Shared<f32> = Shared::new(256);
/// For each phase, whether the block's barrier opened.
pub(super) const BARRIER_OUTCOMES: Shared<u32> = Shared::new(384);
const RETAINED: Shared<f32> = Shared::new(SCRATCH_BYTES);

/// About half of Hopper's L2, since each half keeps its own copy of what it reads.
const CACHED_ELEMENTS: u64 = 6 << 20;

/// What turns X into E.
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    pub scale: f32,
    pub maximum: f32,
}

impl Scaling {
    #[inline(always)]
    pub fn exponential(self, x: f32) -> f32 {
        math::exp_refined((x - self.maximum) * self.scale)
    }

    /// E as a term of the mass, which is at least 1 and so cannot tell a subnormal from zero.
    #[inline(always)]
    pub fn term(self, x: f32) -> Sum {
        Sum(math::exp_refined_normal((x - self.maximum) * self.scale))
    }
}

/// The tile that this block works on. A warp has `BATCH` runs of vectors in flight: two keep a long pass
/// busy, and one leaves registers for more blocks.
pub(super) struct Tile<'a, const BATCH: usize = 2> {
    args: &'a Args,
    pub row: u32,
    /// Its number within the row.
    index: u32,
    pub span: Span,
}

impl<'a, const BATCH: usize> Tile<'a, BATCH> {
    #[inline(always)]
    pub fn enter(args: &'a Args) -> Self {
        Self::numbered(args, arch::block_index())
    }

    /// For a launch between two others that read X. If X is too large to stay in L2, it starts
    /// from the end, where the launch before it stopped.
    #[inline(always)]
    pub fn enter_on_return(args: &'a Args) -> Self {
        let (block, blocks) = (arch::block_index(), arch::grid_blocks());
        let cached = u64::from(blocks) * u64::from(args.tile_cols) <= CACHED_ELEMENTS;
        Self::numbered(args, if cached { block } else { blocks - 1 - block })
    }

    #[inline(always)]
    fn numbered(args: &'a Args, number: u32) -> Self {
        let tiles = NonZero::new(args.tiles_per_row).unwrap_or(NonZero::<u32>::MIN);
        Self::at(args, number / tiles, number % tiles)
    }

    /// The first tile of the block's row, in a launch with one block for each row.
    #[inline(always)]
    pub fn enter_row(args: &'a Args) -> Self {
        Self::at(args, arch::block_index(), 0)
    }

    #[inline(always)]
    fn at(args: &'a Args, slab_row: u32, index: u32) -> Self {
        let row = args.first_row + slab_row;
        let col = index * args.tile_cols;
        let span = Span {
            first: u64::from(row) * u64::from(args.cols) + u64::from(col),
            len: args.tile_cols.min(args.cols - col),
        };
        arch::admit_next_kernel();
        arch::wait_for_previous_kernel_after(span.len);
        Self { args, row, index, span }
    }

    /// Starts a pass over this tile of `matrix`.
    #[inline(always)]
    pub fn read(&self, matrix: Global<f32>) -> Pass<Global<f32>, BATCH> {
        self.span.read(self.span.of(matrix))
    }

    /// Starts a pass over the whole row of X.
    #[inline(always)]
    pub fn read_row(&self) -> Pass<Global<f32>, BATCH> {
        let cols = self.args.cols;
        let row = Span { first: u64::from(self.row) * u64::from(cols), len: cols };
        row.read(row.of(self.args.x))
    }

    /// The tile's place in shared memory, aligned as it is in global memory.
    #[inline(always)]
    pub fn retained(&self) -> Shared<f32> {
        RETAINED.skip(self.span.phase())
    }

    /// Starts a pass over that.
    #[inline(always)]
    pub fn read_retained(&self) -> Pass<Shared<f32>, BATCH> {
        self.span.read(self.retained())
    }

    /// The row's part of an array with one value for each tile.
    #[inline(always)]
    pub fn summaries(&self, per_tile: Global<f32>) -> Global<f32> {
        per_tile.skip(u64::from(self.row) * u64::from(self.args.tiles_per_row))
    }

    /// Writes this tile's entry in an array with one value for each tile.
    #[inline(always)]
    pub fn publish(&self, per_tile: Global<f32>, value: f32) {
        if arch::thread_index() == 0 {
            self.summaries(per_tile).write(self.index, value);
        }
    }

    /// Writes the row's entry in an array with one value for each row, if this is its first tile.
    #[inline(always)]
    pub fn publish_for_row(&self, per_row: Global<f32>, value: f32) {
        if arch::thread_index() == 0 && self.index == 0 {
            per_row.write(self.row, value);
        }
    }

    /// Reduces the threads' statistics, and publishes them as the tile's.
    #[inline(always)]
    pub fn publish_statistics(&self, partial: Statistics) {
        let statistics = reduce::block(partial, STATISTICS_SCRATCH);
        self.publish(self.args.tile_energy, statistics.energy);
        self.publish(self.args.tile_maximum, statistics.maximum);
    }

    /// The row's scaling, from the statistics that its tiles have published.
    #[inline(always)]
    pub fn gather_scaling(&self) -> Scaling {
        let energies = self.summaries(self.args.tile_energy);
        let maxima = self.summaries(self.args.tile_maximum);
        self.scaling(reduce::warp_over(self.args.tiles_per_row, |tile| Statistics {
            energy: energies.read(tile),
            maximum: maxima.read(tile),
        }))
    }

    /// The row's scaling, from a scan of all of it.
    #[inline(always)]
    pub fn scan_scaling(&self) -> Scaling {
        self.scaling(reduce::block(self.read_row().reduce(Statistics::of), STATISTICS_SCRATCH))
    }

    #[inline(always)]
    fn scaling(&self, row: Statistics) -> Scaling {
        let scale = math::rms_scale(row.energy, self.args.cols, self.args.eps);
        self.publish_for_row(self.args.row_scale, scale);
        self.publish_for_row(self.args.row_maximum, row.maximum);
        Scaling { scale, maximum: row.maximum }
    }

    /// The row's scaling, as an earlier launch published it.
    #[inline(always)]
    pub fn published_scaling(&self) -> Scaling {
        Scaling {
            scale: self.args.row_scale.read(self.row),
            maximum: self.args.row_maximum.read(self.row),
        }
    }

    /// Turns the tile's X into E, stores that in `sink`, and publishes the tile's mass.
    #[inline(always)]
    pub fn exponentiate(&self, x: Pass<impl Place, BATCH>, scaling: Scaling, sink: impl Place) {
        let partial = x.map_reduce(Some(sink), |x| scaling.exponential(x), Sum);
        self.publish_mass(partial);
    }

    /// Publishes the tile's mass, and keeps no E.
    #[inline(always)]
    pub fn weigh(&self, x: Pass<impl Place, BATCH>, scaling: Scaling) {
        self.publish_mass(x.reduce(|x| scaling.term(x)));
    }

    #[inline(always)]
    fn publish_mass(&self, partial: Sum) {
        self.publish(self.args.tile_mass, reduce::block(partial, SCALAR_SCRATCH).0);
    }

    /// The row's mass, from those that its tiles have published.
    #[inline(always)]
    pub fn gather_mass(&self) -> f32 {
        let masses = self.summaries(self.args.tile_mass);
        let Sum(mass) = reduce::warp_over(self.args.tiles_per_row, |tile| Sum(masses.read(tile)));
        self.publish_for_row(self.args.row_mass, mass);
        mass
    }

    /// Writes the tile's Y from its E.
    #[inline(always)]
    pub fn normalise(&self, e: Pass<impl Place, BATCH>, mass: f32) {
        e.map(self.span.of(self.args.y), |e| e / mass);
    }

    /// Writes the tile's Y from its X.
    #[inline(always)]
    pub fn recompute_and_normalise(&self, x: Pass<impl Place, BATCH>, scaling: Scaling, mass: f32) {
        x.map(self.span.of(self.args.y), |x| scaling.exponential(x) / mass);
    }
}
