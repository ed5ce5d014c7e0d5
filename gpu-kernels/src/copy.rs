//! `y = x`: one read and one write per element, the floor for every row kernel.

use widerow_engine::arch;
use widerow_engine::memory::Global;

/// The most vectors that a thread moves.
pub const MAX_VECTORS_PER_THREAD: u32 = 8;

/// Arguments of [`COPY`]. The launch has at least `words / 4 / vectors_per_thread` threads.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Args {
    /// The source, aligned to 16 bytes.
    pub x: Global<u32>,
    /// The destination, aligned to 16 bytes.
    pub y: Global<u32>,
    /// The length of both.
    pub words: u64,
    /// From 1 to [`MAX_VECTORS_PER_THREAD`].
    pub vectors_per_thread: u32,
}

#[inline(always)]
fn copy(args: &Args) {
    let (thread, threads) = (arch::thread_index(), arch::block_threads());
    let block_vectors = threads * args.vectors_per_thread;
    let first = u64::from(arch::block_index()) * u64::from(block_vectors);
    let count = (args.words / 4).saturating_sub(first).min(block_vectors.into()) as u32;
    let x = args.x.cast::<[u32; 4]>().skip(first);
    let y = args.y.cast::<[u32; 4]>().skip(first);
    // Only the benchmarks launch this kernel, and nothing that follows it there reads ahead.
    arch::admit_next_kernel();
    arch::wait_for_previous_kernel();

    let mut vectors = [[0; 4]; MAX_VECTORS_PER_THREAD as usize];
    for (step, vector) in (0..).zip(&mut vectors) {
        if thread + step * threads < count {
            *vector = x.read(thread + step * threads);
        }
    }
    for (step, vector) in (0..).zip(vectors) {
        if thread + step * threads < count {
            y.write(thread + step * threads, vector);
        }
    }

    if arch::block_index() == 0 && u64::from(thread) < args.words % 4 {
        let tail = args.words / 4 * 4;
        args.y.skip(tail).write(thread, args.x.skip(tail).read(thread));
    }
}

widerow_engine::kernel! {
    /// Copies words.
    pub COPY: Args = "copy", copy
}
