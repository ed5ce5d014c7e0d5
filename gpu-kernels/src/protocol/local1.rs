//! One launch and no exchange: each block scans its whole row twice, then writes its own tile.
//! With W = N it is the streaming kernel with one block for each row.
//!
//! Traffic per element: two reads for each tile of the row, one more read, and one write.

use super::Args;
use super::tile::{SCALAR_SCRATCH, Tile};
use widerow_engine::reduce::{self, Sum};

#[inline(always)]
fn local1(args: &Args) {
    let tile = <Tile>::enter(args);
    let scaling = tile.scan_scaling();
    let partial = tile.read_row().reduce(|x| scaling.term(x));
    let x = tile.read(args.x);
    let Sum(mass) = reduce::block(partial, SCALAR_SCRATCH);
    tile.publish_for_row(args.row_mass, mass);
    tile.recompute_and_normalise(x, scaling, mass);
}

widerow_engine::kernel! {
    /// The only launch.
    pub LOCAL1: Args = "local1", local1
}
