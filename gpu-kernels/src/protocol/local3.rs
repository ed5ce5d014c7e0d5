//! Three launches: tile statistics (A), tile exponentials and mass (B), normalisation (C). Each
//! warp reduces the row's few summaries for itself, so no phase is spent on a row's owner.
//!
//! Traffic per element: three reads, and two writes if E is materialised or one if recomputed.

use super::Args;
use super::statistics::Statistics;
use super::tile::Tile;

/// A tile with no more than this for each thread is one run for each warp. A kernel that has room for
/// only one takes fewer registers, so more of its blocks are resident.
pub const SHORT_COLS_PER_THREAD: u32 = 4 * super::span::RUN as u32;

#[inline(always)]
fn statistics(args: &Args) {
    let tile = <Tile>::enter(args);
    tile.publish_statistics(tile.read(args.x).reduce(Statistics::of));
}

#[inline(always)]
fn materialise(args: &Args) {
    let tile = <Tile>::enter(args);
    tile.exponentiate(tile.read(args.x), tile.gather_scaling(), tile.span.of(args.e));
}

#[inline(always)]
fn normalise<const BATCH: usize>(args: &Args) {
    let tile = Tile::<BATCH>::enter(args);
    tile.normalise(tile.read(args.e), tile.gather_mass());
}

#[inline(always)]
fn mass(args: &Args) {
    let tile = <Tile>::enter_on_return(args);
    tile.weigh(tile.read(args.x), tile.gather_scaling());
}

#[inline(always)]
fn recompute<const BATCH: usize>(args: &Args) {
    let tile = Tile::<BATCH>::enter(args);
    tile.recompute_and_normalise(tile.read(args.x), tile.published_scaling(), tile.gather_mass());
}

widerow_engine::kernel! {
    /// Phase A of both forms.
    pub STATISTICS: Args = "local3_statistics", statistics
}
widerow_engine::kernel! {
    /// Phase B, storing E.
    pub MATERIALISE: Args = "local3_materialise", materialise
}
widerow_engine::kernel! {
    /// Phase C, from the stored E.
    pub NORMALISE: Args = "local3_normalise", normalise::<2>
}
widerow_engine::kernel! {
    /// The same for a [short](SHORT_COLS_PER_THREAD) tile.
    pub NORMALISE_SHORT: Args = "local3_normalise_short", normalise::<1>
}
widerow_engine::kernel! {
    /// Phase B, keeping only the mass.
    pub MASS: Args = "local3_mass", mass
}
widerow_engine::kernel! {
    /// Phase C, computing E again. It is the last phase of `local2` too.
    pub RECOMPUTE: Args = "local3_recompute", recompute::<2>
}
widerow_engine::kernel! {
    /// The same for a [short](SHORT_COLS_PER_THREAD) tile.
    pub RECOMPUTE_SHORT: Args = "local3_recompute_short", recompute::<1>
}
