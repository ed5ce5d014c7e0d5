//! The FP8 window encoder block, as one launch for a whole image. `docs/window.md` has its formulas.
//!
//! Blocks are persistent: each unpacks the weights into shared memory once, and its warps then take
//! windows independently. Operands stay in f16, already rounded to e4m3 values.

mod block;
mod epilogue;
mod fragment;
mod image;
pub mod layout;
mod pair;
#[cfg(feature = "window_probes")]
pub mod probe;
mod scratch;
mod turns;
mod weights;

use widerow_engine::memory::Global;

/// The most warps in a block. Each needs 168 registers a lane, and its own shared memory.
pub const MAX_WARPS: u32 = 12;
/// The greatest width or height. A word's index in the features then fits 32 bits.
pub const MAX_EXTENT: u32 = 16384;

/// The shared memory of a block of that many warps.
pub const fn shared_bytes(warps: u32) -> u32 {
    turns::END + warps * scratch::BYTES
}

/// Arguments of [`WINDOW`].
///
/// The launch has any number of blocks, of at most [`MAX_WARPS`] whole warps and with
/// [`shared_bytes`]. Buffers are aligned to 16 bytes, and outputs overlap nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Args {
    /// 32 e4m3 bytes a pixel.
    pub features: Global<u32>,
    /// Four f16 values a pixel.
    pub colour: Global<[u32; 2]>,
    /// [`layout::IMAGE_BYTES`] bytes.
    pub weights: Global<u32>,
    /// Output, as `features`.
    pub arena: Global<u32>,
    /// Output: two planes of half the width and height, each as `features`.
    pub merged: Global<u32>,
    /// Output, as `colour`.
    pub remainder: Global<[u32; 2]>,
    /// Output, as `colour`.
    pub gated: Global<[u32; 2]>,
    /// Output, as `colour` at half the width and height.
    pub pooled: Global<[u32; 2]>,
    /// Even, from 2 to [`MAX_EXTENT`].
    pub width: u32,
    /// Even, from 2 to [`MAX_EXTENT`].
    pub height: u32,
    /// How far the first window starts left of and above the image: 0, 2, 4 or 6.
    pub shift: [u32; 2],
}

impl Args {
    #[inline(always)]
    fn windows_across(&self) -> u32 {
        (self.width + self.shift[0]).div_ceil(8)
    }

    #[inline(always)]
    fn windows(&self) -> u32 {
        self.windows_across() * (self.height + self.shift[1]).div_ceil(8)
    }
}

#[cfg(feature = "window")]
widerow_engine::kernel! {
    /// Encodes an image.
    pub WINDOW: Args = "window", block::encode
}
