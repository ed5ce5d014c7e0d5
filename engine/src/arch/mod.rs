//! The instructions that differ between a GPU and the emulator. Each pair of files defines the
//! same names; the contracts stand in the PTX one.

#![cfg_attr(not(target_arch = "nvptx64"), expect(missing_docs))]

#[cfg_attr(target_arch = "nvptx64", path = "ptx.rs")]
#[cfg_attr(not(target_arch = "nvptx64"), path = "emulated.rs")]
mod target;

#[cfg(any(sm_90, not(target_arch = "nvptx64")))]
#[cfg_attr(target_arch = "nvptx64", path = "cluster_ptx.rs")]
#[cfg_attr(not(target_arch = "nvptx64"), path = "cluster_emulated.rs")]
pub mod cluster;

#[cfg_attr(target_arch = "nvptx64", path = "vector_ptx.rs")]
#[cfg_attr(not(target_arch = "nvptx64"), path = "vector_emulated.rs")]
pub mod vector;

#[cfg(any(sm_90, not(target_arch = "nvptx64")))]
#[cfg_attr(target_arch = "nvptx64", path = "matrix_ptx.rs", allow(missing_docs))]
#[cfg_attr(not(target_arch = "nvptx64"), path = "matrix_emulated.rs")]
pub mod matrix;

#[cfg(all(not(target_arch = "nvptx64"), not(feature = "emulator")))]
#[path = "no_emulator.rs"]
mod emulator;
#[cfg(all(not(target_arch = "nvptx64"), feature = "emulator"))]
use ::emulator;

pub use target::*;

use crate::WARP_LANES;

/// The argument of [`limit_registers`], which assembly needs as a constant.
pub trait RegisterLimit {
    /// The most registers for each thread.
    const REGISTERS: u32;
}

/// A limit that is a plain number.
pub struct Registers<const LIMIT: u32>;

impl<const LIMIT: u32> RegisterLimit for Registers<LIMIT> {
    const REGISTERS: u32 = LIMIT;
}

/// This thread's index in its warp.
#[inline(always)]
pub fn lane() -> u32 {
    thread_index() % WARP_LANES
}

/// This warp's index in its block.
#[inline(always)]
pub fn warp() -> u32 {
    thread_index() / WARP_LANES
}

/// The number of warps in a block.
#[inline(always)]
pub fn block_warps() -> u32 {
    block_threads() / WARP_LANES
}

/// Prints a line on the emulator, as `eprintln!` does, after the block and the thread. On a GPU it
/// does nothing.
#[macro_export]
macro_rules! print_line {
    ($($format:tt)*) => {
        $crate::arch::print_line(format_args!($($format)*))
    };
}

/// See [`print_line!`].
#[inline(always)]
#[cfg_attr(target_arch = "nvptx64", expect(unused_variables))]
pub fn print_line(text: core::fmt::Arguments) {
    #[cfg(not(target_arch = "nvptx64"))]
    emulator::thread::print_line(text);
}
