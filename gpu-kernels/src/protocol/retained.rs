//! The megakernels: one cooperative launch, in which each tile stays in shared memory across two
//! barriers. `retained` waits for the whole grid and `row_retained` only for the row.
//!
//! Traffic per element: one read and one write. [`RELOAD_X`] adds a read, and [`ROUND_TRIP_E`] a
//! write and a read.

use super::Args;
use super::barrier::{DeviceWord, GridBarrier, RowBarrier};
use super::statistics::Statistics;
use super::tile::{BARRIER_OUTCOMES, Tile};
use widerow_engine::arch;

/// Mask bit: after the first barrier, read X into shared memory again.
pub const RELOAD_X: u32 = 1;
/// Mask bit: send E to global memory before the second barrier, and stage it back after it.
pub const ROUND_TRIP_E: u32 = 2;

/// Words that one barrier takes. The first counts arrivals. The epoch lies half-way, in a cache
/// line of its own, so that polls do not delay arrivals.
pub const BARRIER_WORDS: u32 = 64;

/// The blocks that wait for each other. Only a block's first thread calls.
pub(super) trait Scope {
    /// Reads what `pass` will need, while the tile is still loading.
    fn prepare(&self, args: &Args, row: u32, phase: u32) -> u32;
    /// Whether the barrier opened in time.
    fn pass(&self, args: &Args, row: u32, phase: u32, prepared: u32) -> bool;
}

#[inline(always)]
fn barrier_word(args: &Args, row: u32, phase: u32, word: u32) -> DeviceWord {
    let barrier = 2 * u64::from(row) + u64::from(phase);
    DeviceWord(args.barriers.skip(barrier * u64::from(BARRIER_WORDS)).skip(word))
}

pub(super) struct WholeGrid;

impl Scope for WholeGrid {
    #[inline(always)]
    fn prepare(&self, _: &Args, _: u32, _: u32) -> u32 {
        0
    }

    #[inline(always)]
    fn pass(&self, args: &Args, _: u32, phase: u32, _: u32) -> bool {
        let barrier = GridBarrier(barrier_word(args, args.first_row, phase, 0));
        barrier.pass(arch::block_index(), arch::grid_blocks(), args.watchdog.timer())
    }
}

pub(super) struct OneRow;

impl OneRow {
    #[inline(always)]
    fn barrier(args: &Args, row: u32, phase: u32) -> RowBarrier<DeviceWord> {
        RowBarrier {
            arrivals: barrier_word(args, row, phase, 0),
            epoch: barrier_word(args, row, phase, BARRIER_WORDS / 2),
        }
    }
}

impl Scope for OneRow {
    #[inline(always)]
    fn prepare(&self, args: &Args, row: u32, phase: u32) -> u32 {
        Self::barrier(args, row, phase).current_epoch()
    }

    #[inline(always)]
    fn pass(&self, args: &Args, row: u32, phase: u32, epoch: u32) -> bool {
        Self::barrier(args, row, phase).pass(args.tiles_per_row, epoch, args.watchdog.timer())
    }
}

/// Takes the whole block through a barrier, and tells every thread whether it opened. The block
/// barriers extend the first thread's release and acquire to the others.
#[inline(always)]
#[track_caller]
fn synchronise(phase: u32, pass: impl FnOnce() -> bool) -> bool {
    arch::block_barrier();
    if arch::thread_index() == 0 {
        BARRIER_OUTCOMES.write(phase, pass().into());
    }
    arch::block_barrier();
    BARRIER_OUTCOMES.read(phase) != 0
}

#[inline(always)]
pub(super) fn megakernel(args: &Args, scope: impl Scope) {
    // Four blocks of 256 threads then fit a multiprocessor. Each division is a branch and a chain of
    // dependent steps, which only other warps can hide.
    arch::limit_registers::<arch::Registers<64>>();
    let tile = Tile::<1>::enter(args);
    let (span, row, retained) = (tile.span, tile.row, tile.retained());

    let x = tile.read(args.x);
    let (mut sound, mut prepared) = (true, [0; 2]);
    if arch::thread_index() == 0 {
        prepared = [scope.prepare(args, row, 0), scope.prepare(args, row, 1)];
        sound = !args.watchdog.is_poisoned();
    }
    tile.publish_statistics(x.map_reduce(Some(retained), |x| x, Statistics::of));
    sound = synchronise(0, || sound && scope.pass(args, row, 0, prepared[0]));

    if args.mask & RELOAD_X != 0 {
        tile.read(args.x).map(retained, |x| x);
    }
    tile.exponentiate(tile.read_retained(), tile.gather_scaling(), retained);
    if args.mask & ROUND_TRIP_E != 0 {
        tile.read_retained().map(span.of(args.e), |e| e);
    }
    sound = synchronise(1, || sound && scope.pass(args, row, 1, prepared[1]));

    if args.mask & ROUND_TRIP_E != 0 {
        tile.read(args.e).map(retained, |e| e);
    }
    let e = tile.read_retained();
    let mass = tile.gather_mass();
    tile.normalise(e, if sound { mass } else { f32::NAN });
}

#[inline(always)]
fn retained(args: &Args) {
    megakernel(args, WholeGrid);
}

#[inline(always)]
fn row_retained(args: &Args) {
    megakernel(args, OneRow);
}

widerow_engine::kernel! {
    /// The megakernel with grid barriers.
    pub RETAINED: Args = "retained", retained
}
widerow_engine::kernel! {
    /// The megakernel with row barriers.
    pub ROW_RETAINED: Args = "row_retained", row_retained
}
