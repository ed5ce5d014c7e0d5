//! Launches the plain copy kernel.

use gpu_kernels::copy::{Args, COPY};
use widerow::device::{Geometry, Launch};

/// The 4-byte words in one 16-byte load or store.
pub const VECTOR_ELEMENTS: u32 = 4;

/// A grid that just covers the words.
pub fn launch(args: Args, threads: u32) -> Launch {
    let tile = threads * args.vectors_per_thread * VECTOR_ELEMENTS;
    Launch::new(COPY, Geometry::new(args.words.div_ceil(tile.into()) as u32, threads), args)
}
