//! Device memory for one shape, with guard zones that show stray writes.

use crate::study::staging::Staging;
use anyhow::{Result, bail};
use bytemuck::Pod;
use gpu_kernels::protocol::{Args, MAX_TILES_PER_ROW};
use oracle::{PROTOCOL_EPS, Quantity};
use rayon::prelude::*;
use std::fmt;
use widerow::device::{Buffer, Device, Gpu};
use widerow::engine::memory::Global;

/// Four of these bytes make a NaN, which exposes an unwritten output or a read from a guard zone.
const POISON: u8 = 0xff;
const GUARD_WORDS: usize = 1024;

/// The small intermediates, in the order in which they share one buffer.
const SUMMARIES: [Quantity; 6] = [
    Quantity::TileEnergy,
    Quantity::TileMaximum,
    Quantity::TileMass,
    Quantity::RowScale,
    Quantity::RowMaximum,
    Quantity::RowMass,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub rows: u32,
    pub cols: u32,
}

impl Shape {
    pub fn elements(self) -> usize {
        self.rows as usize * self.cols as usize
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} x {}", self.rows, self.cols)
    }
}

/// An array of 4-byte words between two guard zones.
pub struct GuardedBuffer {
    name: &'static str,
    buffer: Buffer,
    words: usize,
    gpu: Option<Gpu>,
}

/// A host copy of a [`GuardedBuffer`] array. Reusing one saves faulting its pages in again.
#[derive(Default)]
pub struct HostCopy(Staging);

impl HostCopy {
    /// The array as last read, without its guards.
    pub fn values(&self) -> &[f32] {
        &self.0[GUARD_WORDS..self.0.len() - GUARD_WORDS]
    }
}

impl GuardedBuffer {
    /// The array starts zeroed. `name` is for messages.
    pub fn new(device: &dyn Device, name: &'static str, words: usize) -> Result<Self> {
        let buffer = device.allocate(4 * (words + 2 * GUARD_WORDS))?;
        for guard in [0, GUARD_WORDS + words] {
            buffer.fill(4 * guard, 4 * GUARD_WORDS, POISON)?;
        }
        Ok(Self { name, buffer, words, gpu: device.gpu().cloned() })
    }

    pub fn global<T: Pod>(&self) -> Global<T> {
        Global::new(self.buffer.global::<u32>().skip(GUARD_WORDS as u64).address())
    }

    /// Fills the array with NaN, and restores its guard zones.
    pub fn poison(&self) -> Result<()> {
        Ok(self.buffer.fill(0, self.buffer.bytes(), POISON)?)
    }

    pub fn write(&self, values: &[f32]) -> Result<()> {
        Ok(self.buffer.write(4 * GUARD_WORDS, values)?)
    }

    /// Writes the whole array by way of `copy`, which it overwrites. That is faster than
    /// [`Self::write`], because a large copy is in pinned memory.
    pub fn write_staged(&self, copy: &mut HostCopy, values: &[f32]) -> Result<()> {
        const CHUNK: usize = 1 << 17;
        let staged = &mut self.fit(copy)[..values.len()];
        let chunks = staged.par_chunks_mut(CHUNK).zip(values.par_chunks(CHUNK));
        chunks.for_each(|(staged, values)| staged.copy_from_slice(values));
        self.write(staged)
    }

    fn fit<'a>(&self, copy: &'a mut HostCopy) -> &'a mut [f32] {
        let words = self.words + 2 * GUARD_WORDS;
        if copy.0.len() != words {
            copy.0 = Staging::new(self.gpu.as_ref(), words);
        }
        &mut copy.0
    }

    /// Copies the array to the host, and fails if a guard has been written.
    pub fn read(&self, copy: &mut HostCopy) -> Result<()> {
        self.buffer.read(0, self.fit(copy))?;
        for guard in [0, GUARD_WORDS + self.words] {
            if let Some(offset) = first_written(&copy.0[guard..][..GUARD_WORDS]) {
                let index = (guard + offset) as isize - GUARD_WORDS as isize;
                bail!("{} has {} elements, but element {index} was written", self.name, self.words);
            }
        }
        Ok(())
    }
}

/// The first value that is no longer poison.
pub fn first_written(values: &[f32]) -> Option<usize> {
    values.iter().position(|value| value.to_ne_bytes() != [POISON; 4])
}

/// What every candidate at one shape reads and writes.
pub struct Buffers {
    pub shape: Shape,
    pub x: GuardedBuffer,
    pub y: GuardedBuffer,
    pub e: GuardedBuffer,
    /// A section for each of [`SUMMARIES`], so that one transfer fetches them all.
    pub summaries: GuardedBuffer,
    /// The most tiles in a row that the sections have room for.
    pub tile_capacity: u32,
}

impl Buffers {
    /// Buffers for tiles at least `narrowest_tile` wide.
    pub fn new(device: &dyn Device, shape: Shape, narrowest_tile: u32) -> Result<Self> {
        let tile_capacity = shape.cols.div_ceil(narrowest_tile).min(MAX_TILES_PER_ROW);
        let summary_words = SUMMARIES.len() * section_words(shape, tile_capacity);
        Ok(Self {
            shape,
            x: GuardedBuffer::new(device, "the input", shape.elements())?,
            y: GuardedBuffer::new(device, "the output", shape.elements())?,
            e: GuardedBuffer::new(device, "stored E", shape.elements())?,
            summaries: GuardedBuffer::new(device, "the array of summaries", summary_words)?,
            tile_capacity,
        })
    }

    /// Poisons everything but the input.
    pub fn poison_outputs(&self) -> Result<()> {
        [&self.y, &self.e, &self.summaries].into_iter().try_for_each(GuardedBuffer::poison)
    }

    /// Splits a copy of the summaries into its sections, each with the spare room after it.
    pub fn sections<'a>(&self, copy: &'a HostCopy) -> impl Iterator<Item = (Quantity, &'a [f32])> {
        let words = section_words(self.shape, self.tile_capacity);
        SUMMARIES.into_iter().zip(copy.values().chunks(words))
    }

    /// A protocol kernel's arguments. Those that only megakernels use keep their defaults.
    pub fn arguments(&self, tile_cols: u32) -> Args {
        let words = section_words(self.shape, self.tile_capacity);
        let [tile_energy, tile_maximum, tile_mass, row_scale, row_maximum, row_mass] =
            std::array::from_fn(|section| self.summaries.global().skip((section * words) as u64));
        Args {
            x: self.x.global(),
            y: self.y.global(),
            e: self.e.global(),
            tile_energy,
            tile_maximum,
            tile_mass,
            row_scale,
            row_maximum,
            row_mass,
            cols: self.shape.cols,
            tile_cols,
            tiles_per_row: self.shape.cols.div_ceil(tile_cols),
            eps: PROTOCOL_EPS as f32,
            ..Args::default()
        }
    }
}

/// The length of one section: whole cache lines, with at least one to spare as a guard.
fn section_words(shape: Shape, tile_capacity: u32) -> usize {
    const LINE_WORDS: usize = 32;
    (shape.rows as usize * tile_capacity as usize).next_multiple_of(LINE_WORDS) + LINE_WORDS
}
