//! Flushes the L2 cache, by a copy of twice its size between two scratch buffers.

use crate::measure::backend::Card;
use crate::measure::copy;
use anyhow::Result;
use gpu_kernels::copy::Args;
use widerow::device::{Buffer, Device};

const THREADS: u32 = 256;
const VECTORS_PER_THREAD: u32 = 4;

pub struct Evictor<'a> {
    card: &'a Card,
    x: Buffer,
    y: Buffer,
}

impl<'a> Evictor<'a> {
    pub fn new(card: &'a Card) -> Result<Self> {
        let bytes = 2 * card.gpu.properties().l2_bytes as usize;
        Ok(Self { card, x: card.gpu.allocate(bytes)?, y: card.gpu.allocate(bytes)? })
    }

    pub fn copied_bytes(&self) -> u64 {
        self.x.bytes() as u64
    }

    /// Queues the copy and then runs `timing`. The GPU is still copying while the host queues the
    /// timed work, so launch overhead stays out of the timed interval.
    pub fn before<T>(&self, timing: impl FnOnce() -> Result<T>) -> Result<T> {
        let (x, y, words) = (self.x.global(), self.y.global(), self.copied_bytes() / 4);
        let args = Args { x, y, words, vectors_per_thread: VECTORS_PER_THREAD };
        // SAFETY: the grid covers the two buffers, which are borrowed until the wait below.
        unsafe { self.card.queue.enqueue(&[copy::launch(args, THREADS)])? };
        let timed = timing();
        self.card.queue.wait()?;
        timed
    }
}
