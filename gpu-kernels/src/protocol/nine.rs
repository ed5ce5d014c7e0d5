//! The baseline: one kernel for each step of the formula.
//!
//! Traffic per element: six reads and three writes. The squares pass through E's buffer.

use super::Args;
use super::tile::{SCALAR_SCRATCH, Tile};
use widerow_engine::math;
use widerow_engine::reduce::{self, Maximum, Sum};

#[inline(always)]
fn square(args: &Args) {
    let tile = <Tile>::enter(args);
    tile.read(args.x).map(tile.span.of(args.e), |x| x * x);
}

#[inline(always)]
fn tile_energy(args: &Args) {
    let tile = <Tile>::enter(args);
    let Sum(energy) = reduce::block(tile.read(args.e).reduce(Sum), SCALAR_SCRATCH);
    tile.publish(args.tile_energy, energy);
}

#[inline(always)]
fn tile_maximum(args: &Args) {
    let tile = <Tile>::enter(args);
    let Maximum(maximum) = reduce::block(tile.read(args.x).reduce(Maximum), SCALAR_SCRATCH);
    tile.publish(args.tile_maximum, maximum);
}

#[inline(always)]
fn row_scale(args: &Args) {
    let row = <Tile>::enter_row(args);
    let energies = row.summaries(args.tile_energy);
    let Sum(energy) = reduce::warp_over(args.tiles_per_row, |tile| Sum(energies.read(tile)));
    row.publish_for_row(args.row_scale, math::rms_scale(energy, args.cols, args.eps));
}

#[inline(always)]
fn row_maximum(args: &Args) {
    let row = <Tile>::enter_row(args);
    let maxima = row.summaries(args.tile_maximum);
    let Maximum(maximum) = reduce::warp_over(args.tiles_per_row, |tile| Maximum(maxima.read(tile)));
    row.publish_for_row(args.row_maximum, maximum);
}

#[inline(always)]
fn exponentials(args: &Args) {
    let tile = <Tile>::enter(args);
    let x = tile.read(args.x);
    let scaling = tile.published_scaling();
    x.map(tile.span.of(args.e), |x| scaling.exponential(x));
}

#[inline(always)]
fn tile_mass(args: &Args) {
    let tile = <Tile>::enter(args);
    let Sum(mass) = reduce::block(tile.read(args.e).reduce(Sum), SCALAR_SCRATCH);
    tile.publish(args.tile_mass, mass);
}

#[inline(always)]
fn row_mass(args: &Args) {
    <Tile>::enter_row(args).gather_mass();
}

#[inline(always)]
fn normalise(args: &Args) {
    let tile = <Tile>::enter(args);
    tile.normalise(tile.read(args.e), args.row_mass.read(tile.row));
}

widerow_engine::kernel! {
    /// Step 1: `X * X`.
    pub SQUARE: Args = "nine_square", square
}
widerow_engine::kernel! {
    /// Step 2: each tile's energy.
    pub TILE_ENERGY: Args = "nine_tile_energy", tile_energy
}
widerow_engine::kernel! {
    /// Step 3: each tile's maximum.
    pub TILE_MAXIMUM: Args = "nine_tile_maximum", tile_maximum
}
widerow_engine::kernel! {
    /// Step 4: each row's scale. One block of one warp for each row.
    pub ROW_SCALE: Args = "nine_row_scale", row_scale
}
widerow_engine::kernel! {
    /// Step 5: each row's maximum. One block of one warp for each row.
    pub ROW_MAXIMUM: Args = "nine_row_maximum", row_maximum
}
widerow_engine::kernel! {
    /// Step 6: E.
    pub EXPONENTIALS: Args = "nine_exponentials", exponentials
}
widerow_engine::kernel! {
    /// Step 7: each tile's mass.
    pub TILE_MASS: Args = "nine_tile_mass", tile_mass
}
widerow_engine::kernel! {
    /// Step 8: each row's mass. One block of one warp for each row.
    pub ROW_MASS: Args = "nine_row_mass", row_mass
}
widerow_engine::kernel! {
    /// Step 9: Y.
    pub NORMALISE: Args = "nine_normalise", normalise
}
