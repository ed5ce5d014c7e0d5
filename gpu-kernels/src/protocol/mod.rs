//! The protocol's frozen families. For each row of `X`:
//!
//! ```text
//! scale = 1 / sqrt(sum(X * X) / N + eps)
//! E     = exp((X - max(X)) * scale)
//! Y     = E / sum(E)
//! ```
//!
//! `sum(X * X)` is called the energy and `sum(E)` the mass. A block works on one tile of a row.

#[cfg_attr(target_arch = "nvptx64", path = "atomics_ptx.rs")]
#[cfg_attr(not(target_arch = "nvptx64"), path = "atomics_emulated.rs")]
mod atomics;
pub mod barrier;
pub mod local1;
pub mod local2;
pub mod local3;
pub mod logits;
pub mod nine;
pub mod retained;
mod span;
mod statistics;
mod tile;
#[cfg(not(sm_90))]
pub mod traced;

use widerow_engine::Watchdog;
use widerow_engine::memory::{Global, VECTOR_BYTES};

/// The widest row. Its length is exact in `f32`.
pub const MAX_COLS: u32 = 1 << 24;
/// The most tiles in a row, which bounds the rounding error of a lane's sum over them.
pub const MAX_TILES_PER_ROW: u32 = 4096;
/// Shared memory that every kernel of the protocol needs.
pub const SCRATCH_BYTES: u32 = 400;

/// Shared memory that a megakernel needs. The extra vector lets a tile keep its alignment.
pub const fn retained_shared_bytes(tile_cols: u32) -> u64 {
    (SCRATCH_BYTES + VECTOR_BYTES) as u64 + 4 * tile_cols as u64
}

/// Arguments of every kernel of the protocol.
///
/// A launch has one block for each tile of the rows from `first_row` on (one for each row, where
/// the kernel says so), whole warps, and [`SCRATCH_BYTES`] of shared memory. The buffers do not
/// overlap. Matrices are dense and start on 16-byte boundaries.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Args {
    /// The input matrix.
    pub x: Global<f32>,
    /// The output matrix.
    pub y: Global<f32>,
    /// The matrix E, for the families that store it.
    pub e: Global<f32>,
    /// One value for each tile of each row.
    pub tile_energy: Global<f32>,
    /// One value for each tile of each row.
    pub tile_maximum: Global<f32>,
    /// One value for each tile of each row.
    pub tile_mass: Global<f32>,
    /// One value for each row.
    pub row_scale: Global<f32>,
    /// One value for each row.
    pub row_maximum: Global<f32>,
    /// One value for each row.
    pub row_mass: Global<f32>,
    /// Megakernels: [`retained::BARRIER_WORDS`] for each of two phases of each row, zero at first.
    pub barriers: Global<u32>,
    /// Megakernels: the bound on their waits.
    pub watchdog: Watchdog,
    /// The first row of this launch's slab.
    pub first_row: u32,
    /// N, from 1 to [`MAX_COLS`].
    pub cols: u32,
    /// W, from 1 to [`MAX_COLS`].
    pub tile_cols: u32,
    /// `ceil(N / W)`, at most [`MAX_TILES_PER_ROW`].
    pub tiles_per_row: u32,
    /// Megakernels: a combination of [`retained::RELOAD_X`] and [`retained::ROUND_TRIP_E`].
    pub mask: u32,
    /// Added to the mean square.
    pub eps: f32,
}
