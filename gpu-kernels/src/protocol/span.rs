//! A block's pass over consecutive elements: 16-byte accesses, and up to three single elements at
//! either end. A thread gets the same elements in every pass over a span, so passes that hand
//! values on through memory need no barrier between them.

// An array stays in registers only if its loops unroll, and those over iterators may not.
#![allow(clippy::needless_range_loop)]

use bytemuck::Pod;
use widerow_engine::memory::{Global, Shared};
use widerow_engine::reduce::{self, Reduction};
use widerow_engine::{WARP_LANES, arch};

/// A warp takes a run of this many vectors for each lane. They are a constant distance apart, and
/// no branch separates their arithmetic.
pub(super) const RUN: usize = 4;
/// Batches in a subtotal. Adding thousands of equal terms in sequence would exceed the tolerance.
const BATCHES_PER_SUBTOTAL: u32 = 64;

/// Where a span's elements are kept, counted from its first.
pub(super) trait Place: Copy {
    fn skip(self, elements: u32) -> Self;
    fn load<V: Pod>(self, element: u32) -> V;
    fn store<V: Pod>(self, element: u32, value: V);
}

impl Place for Global<f32> {
    #[inline(always)]
    fn skip(self, elements: u32) -> Self {
        self.skip(elements)
    }
    #[inline(always)]
    fn load<V: Pod>(self, element: u32) -> V {
        self.skip(element).cast().read(0)
    }
    #[inline(always)]
    fn store<V: Pod>(self, element: u32, value: V) {
        self.skip(element).cast().write(0, value);
    }
}

impl Place for Shared<f32> {
    #[inline(always)]
    fn skip(self, elements: u32) -> Self {
        self.skip(elements)
    }
    #[inline(always)]
    fn load<V: Pod>(self, element: u32) -> V {
        self.skip(element).cast().read(0)
    }
    #[inline(always)]
    fn store<V: Pod>(self, element: u32, value: V) {
        self.skip(element).cast().write(0, value);
    }
}

/// Elements `first..first + len` of a matrix that starts on a 16-byte boundary.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: u64,
    pub len: u32,
}

impl Span {
    /// How many elements past a 16-byte boundary the span starts.
    #[inline(always)]
    pub fn phase(self) -> u32 {
        self.first as u32 % 4
    }

    /// The span's place in `matrix`.
    #[inline(always)]
    pub fn of(self, matrix: Global<f32>) -> Global<f32> {
        matrix.skip(self.first)
    }

    /// Starts a pass. Its first loads are under way on return, so they overlap whatever follows.
    #[inline(always)]
    pub fn read<S: Place, const BATCH: usize>(self, source: S) -> Pass<S, BATCH> {
        let thread = arch::thread_index();
        let head = ((4 - self.phase()) % 4).min(self.len);
        let body = (self.len - head) / 4 * 4;
        let edge = if thread < head { thread } else { thread + body };
        let mut pass = Pass {
            source,
            next: head + 4 * (arch::warp() * RUN as u32 * WARP_LANES + arch::lane()),
            body_end: head + body,
            batch: [[[0.0; 4]; RUN]; BATCH],
            edge: (edge < self.len).then_some(edge),
            edge_value: 0.0,
        };
        pass.load_batch();
        if let Some(edge) = pass.edge {
            pass.edge_value = source.load(edge);
        }
        pass
    }
}

/// One thread's share of a pass, in which a warp has `BATCH` runs in flight.
pub(super) struct Pass<S, const BATCH: usize> {
    source: S,
    /// The element at which `batch` starts.
    next: u32,
    body_end: u32,
    batch: [[[f32; 4]; RUN]; BATCH],
    edge: Option<u32>,
    edge_value: f32,
}

impl<S: Place, const BATCH: usize> Pass<S, BATCH> {
    /// Reduces `term(x)` over this thread's elements.
    #[inline(always)]
    pub fn reduce<P: Reduction>(self, term: impl Fn(f32) -> P) -> P {
        self.map_reduce(None::<S>, |x| x, term)
    }

    /// Stores `map(x)` for each element.
    #[inline(always)]
    pub fn map(self, sink: impl Place, map: impl Fn(f32) -> f32) {
        self.map_reduce(Some(sink), map, |_| ());
    }

    /// Stores `map(x)` in `sink`, if any, and reduces `term(map(x))` over this thread's elements.
    #[inline(always)]
    pub fn map_reduce<P: Reduction>(
        mut self,
        sink: Option<impl Place>,
        map: impl Fn(f32) -> f32,
        term: impl Fn(f32) -> P,
    ) -> P {
        let (mut total, mut subtotal, mut batches) = (P::EMPTY, P::EMPTY, 0u32);
        loop {
            for run in 0..BATCH {
                let start = self.start(run);
                if start < self.body_end {
                    let vectors = self.batch[run];
                    let mut partials = [P::EMPTY; RUN];
                    for step in 0..RUN {
                        let [a, b, c, d] = vectors[step];
                        let [a, b, c, d] = [map(a), map(b), map(c), map(d)];
                        let partial = reduce::tree([term(a), term(b), term(c), term(d)]);
                        let present = start + offset(step) < self.body_end;
                        partials[step] = if present { partial } else { P::EMPTY };
                        if let Some(sink) = sink.filter(|_| present) {
                            sink.skip(start).store(offset(step), [a, b, c, d]);
                        }
                    }
                    subtotal = subtotal.merge(reduce::tree(partials));
                }
            }
            self.next = self.start(BATCH);
            if self.next >= self.body_end {
                break;
            }
            self.load_batch();
            batches += 1;
            if batches.is_multiple_of(BATCHES_PER_SUBTOTAL) {
                (total, subtotal) = (total.merge(subtotal), P::EMPTY);
            }
        }
        if let Some(edge) = self.edge {
            let value = map(self.edge_value);
            if let Some(sink) = sink {
                sink.store(edge, value);
            }
            subtotal = subtotal.merge(term(value));
        }
        total.merge(subtotal)
    }

    /// The element at which the thread's part of a run starts.
    #[inline(always)]
    fn start(&self, run: usize) -> u32 {
        self.next + (4 * RUN * run) as u32 * arch::block_threads()
    }

    #[inline(always)]
    fn load_batch(&mut self) {
        for run in 0..BATCH {
            let (start, source) = (self.start(run), self.source.skip(self.start(run)));
            for step in 0..RUN {
                if start + offset(step) < self.body_end {
                    self.batch[run][step] = source.load(offset(step));
                }
            }
        }
    }
}

/// Elements from a thread's first vector in a run to that of `step`.
#[inline(always)]
fn offset(step: usize) -> u32 {
    step as u32 * 4 * WARP_LANES
}
