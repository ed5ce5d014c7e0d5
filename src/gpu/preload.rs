//! Loading kernels ahead of their first use.

use super::card::Card;
use crate::device::{Device, Geometry};
use crate::{DType, Result, training};
use std::num::NonZero;
use std::thread;
use widerow_engine::{Compiled, Ptx, WARP_LANES};

/// Loads every kernel that these operations can use for outputs of these types, at any shape.
///
/// To load a kernel the driver waits for all that are running on the card, and holds up other
/// threads' launches meanwhile. A program in which that matters calls this as it starts, after
/// which no plan of these operations waits. A program that knows its shapes can simply make its
/// plans early.
///
/// ```no_run
/// use widerow::{DType, Kind, gpu};
///
/// gpu::preload(0, &[Kind::Softmax.compiled()], &[DType::Bf16, DType::F32])?;
/// gpu::preload(0, &widerow::OPERATIONS, &[DType::Bf16])?;
/// # Ok::<(), widerow::Error>(())
/// ```
pub fn preload(card: u32, operations: &[&Compiled], dtypes: &[DType]) -> Result<()> {
    preload_with_ptx(card, operations, dtypes, &[])
}

/// The same for operations of another crate, as in [`Plan::with_ptx`](super::Plan::with_ptx).
pub fn preload_with_ptx(
    card: u32,
    operations: &[&Compiled],
    dtypes: &[DType],
    ptx: &'static [Ptx],
) -> Result<()> {
    let card = Card::with_ptx(card, ptx)?;
    let entries = operations.iter().flat_map(|op| op.entries);
    let own = entries.filter(|entry| dtypes.contains(&entry.dtype)).map(|entry| entry.name);
    let names =
        Vec::from_iter(own.chain(operations.iter().filter_map(|op| training::companion(op))));
    let load = |first, step| {
        let _setup = card.enter_relaxed()?;
        let mut own = names.iter().skip(first).step_by(step);
        own.try_for_each(|name| card.gpu.resources(name, Geometry::new(1, WARP_LANES)).map(drop))
    };
    // Most of the time goes to compiling, unless the driver has cached that.
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(names.len());
    thread::scope(|scope| {
        let spawn =
            |first| thread::Builder::new().spawn_scoped(scope, move || load(first, threads));
        // What a thread cannot start, or fails at, is left to the last pass.
        (0..threads).for_each(|first| drop(spawn(first)));
    });
    load(0, 1)?;
    let _setup = card.enter_relaxed()?;
    card.workspace.allocate_mailboxes()
}
