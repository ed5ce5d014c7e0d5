//! Two launches. In the first, each block scans its whole row for the energy and maximum, then
//! finds its own tile's mass. The second is [`super::local3::RECOMPUTE`].
//!
//! Traffic per element: one read for each tile of the row, two more reads, and one write.

use super::Args;
use super::tile::Tile;

#[inline(always)]
fn scan(args: &Args) {
    let tile = <Tile>::enter(args);
    let scaling = tile.scan_scaling();
    tile.weigh(tile.read(args.x), scaling);
}

widerow_engine::kernel! {
    /// The first launch.
    pub SCAN: Args = "local2_scan", scan
}
