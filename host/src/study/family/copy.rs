//! The plain copy. Its W is the number of elements that one block moves.

use super::plan::{Plan, Planned, Request, Tiling};
use crate::measure::copy::{VECTOR_ELEMENTS, launch};
use crate::study::buffers::Shape;
use crate::study::record::Settings;
use anyhow::Result;
use gpu_kernels::copy::{Args, MAX_VECTORS_PER_THREAD};
use widerow::device::Device;

pub fn tilings(_: &dyn Device, _: Shape, _: &Settings) -> Result<Vec<Tiling>> {
    let with_threads = |threads| {
        [1, 2, 4, 8].map(|vectors| Tiling { tile: threads * vectors * VECTOR_ELEMENTS, threads })
    };
    Ok([128, 256, 512].into_iter().flat_map(with_threads).collect())
}

pub fn plan<'a>(request: &Request<'a>) -> Result<Planned<'a>> {
    let Request { buffers, tile, threads, .. } = *request;
    let vectors_per_thread = tile / (threads * VECTOR_ELEMENTS);
    let whole = tile.is_multiple_of(threads * VECTOR_ELEMENTS);
    if !whole || vectors_per_thread > MAX_VECTORS_PER_THREAD {
        let reason = format!("each thread must move 1 to {MAX_VECTORS_PER_THREAD} whole vectors");
        return Ok(Planned::Rejected(reason));
    }
    let words = buffers.shape.elements() as u64;
    let args = Args { x: buffers.x.global(), y: buffers.y.global(), words, vectors_per_thread };
    // SAFETY: the grid covers the two buffers, which are aligned and hold `words` words each.
    Ok(Planned::Ready(unsafe { Plan::new(request, vec![launch(args, threads)], None) }))
}
