//! RMS preprocessing for a library's softmax: `(X - max(X)) * scale`, into E's buffer. It follows
//! [`super::local3::STATISTICS`].
//!
//! The softmax subtracts a maximum too, but by then the product would have rounded away the
//! differences within a row that has a large offset.
//!
//! Traffic per element: one read and one write.

use super::Args;
use super::tile::Tile;

#[inline(always)]
fn logits(args: &Args) {
    let tile = <Tile>::enter(args);
    let x = tile.read(args.x);
    let scaling = tile.gather_scaling();
    x.map(tile.span.of(args.e), |x| (x - scaling.maximum) * scaling.scale);
}

widerow_engine::kernel! {
    /// The second launch.
    pub LOGITS: Args = "logits", logits
}
