//! The PTX of every kernel that the command can launch.

use widerow::device::Modules;
use widerow::engine::{Ptx, include_ptx};

/// The study's kernels, the probes and the engine's trials, which the library does without.
pub static OWN: &[Ptx] = include_ptx!();

/// Those and the library's.
pub const ALL: Modules = Modules::with(OWN);
