//! One image with its weights, on a device and through the oracle.

use crate::measure::backend::Card;
use anyhow::Result;
use oracle::window::{Block, Difference, Image, Outputs, Tables, Weights, compare};
use widerow::device::{Buffer, Device, Launch};
use widerow::window::{self, Buffers, Schedule, Shape};

/// Fills the outputs before a run, so that a pixel which is never written differs from the oracle's.
const POISON: u8 = 0x55;
/// The calls that one timing sample averages.
pub const CALLS: u32 = 16;

pub struct Case {
    pub name: String,
    pub weights: Weights,
    pub image: Image,
    pub shift: [usize; 2],
}

impl Case {
    pub fn new(what: &str, weights: Weights, image: Image, shift: [usize; 2]) -> Self {
        let (Image { width, height, .. }, [x, y]) = (&image, shift);
        Self { name: format!("{width} × {height}, shift {x},{y}, {what}"), weights, image, shift }
    }

    pub fn shape(&self) -> Result<Shape> {
        Ok(Shape::new(self.image.width, self.image.height, self.shift)?)
    }

    pub fn upload<'a>(&self, device: &'a dyn Device) -> Result<Loaded<'a>> {
        let (shape, Image { features, colour, .. }) = (self.shape()?, &self.image);
        let schedule = Schedule::new(device, shape)?;
        // These bytes are NaN in both formats, and must have no effect.
        let mut packed = self.weights.pack();
        packed[..gpu_kernels::window::layout::UNUSED_BYTES as usize].fill(0xFF);
        let weights = window::Weights::from_image(&*packed)?;
        let buffers =
            Buffers::upload(device, shape, &weights, features, bytemuck::cast_slice(colour))?;
        Ok(Loaded { device, launch: schedule.launch(buffers.addresses())?, buffers })
    }

    /// How `actual` differs from what the oracle makes with a device's `tables`.
    pub fn compare(&self, tables: &Tables, actual: &Outputs) -> Vec<Difference> {
        let expected = Block::new(&self.weights, tables.clone()).encode(&self.image, self.shift);
        compare(&self.image, &expected, actual).0.into()
    }

    pub fn check(&self, device: &dyn Device, tables: &Tables) -> Result<Vec<Difference>> {
        Ok(self.compare(tables, &self.upload(device)?.run()?))
    }
}

/// A case in a device's memory.
pub struct Loaded<'a> {
    device: &'a dyn Device,
    buffers: Buffers<Buffer>,
    launch: Launch,
}

impl Loaded<'_> {
    pub fn run(&self) -> Result<Outputs> {
        let Buffers { arena, merged, remainder, gated, pooled, .. } = &self.buffers;
        for output in [arena, merged, remainder, gated, pooled] {
            output.fill(0, output.bytes(), POISON)?;
        }
        // SAFETY: the launch was made for these buffers.
        unsafe { self.device.run(&[self.launch])? };
        let window::Outputs { arena, merged, remainder, gated, pooled, .. } =
            self.buffers.download()?;
        let [remainder, gated, pooled] =
            [remainder, gated, pooled].map(|values| bytemuck::cast_slice(&values).to_vec());
        Ok(Outputs { arena, merged, remainder, gated, pooled })
    }

    /// The time per call in each replay of a graph of [`CALLS`]. `card` is the case's device.
    pub fn samples_us(&self, Card { queue, .. }: &Card, rounds: u32) -> Result<Vec<f64>> {
        let graph = queue.capture_launches(&[self.launch], CALLS)?;
        // SAFETY: the graph holds the launch for these buffers.
        (0..rounds).map(|_| Ok(unsafe { queue.replay_us(&graph, CALLS)? })).collect()
    }
}
