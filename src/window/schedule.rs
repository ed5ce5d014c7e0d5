//! From an image's shape to a checked launch.

use super::{Buffers, Shape};
use crate::device::{Device, Geometry, Launch};
use crate::{Error, Result};
use gpu_kernels::window::{self, Args, MAX_WARPS, WINDOW};
use widerow_engine::WARP_LANES;
use widerow_engine::memory::{Global, VECTOR_BYTES};

const OLDEST_CAPABILITY: u32 = 90;

/// The launch for one shape on one device.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub(super) shape: Shape,
    geometry: Geometry,
}

impl Schedule {
    /// Plans for a Hopper or later card, or the emulator, and loads the kernel.
    pub fn new(device: &dyn Device, shape: Shape) -> Result<Self> {
        let card = device.properties();
        let fits = |warps: &u32| window::shared_bytes(*warps) <= card.shared_bytes_per_block;
        let blocks = card.multiprocessors.min(shape.windows());
        let warps =
            (1..=MAX_WARPS).rev().find(fits).filter(|_| card.capability >= OLDEST_CAPABILITY);
        let warps = warps.ok_or_else(|| {
            Error::Unsupported(format!(
                "the window block needs sm_{OLDEST_CAPABILITY} (Hopper) or later and {} bytes of \
                 shared memory; {} is sm_{} with {}",
                window::shared_bytes(1),
                card.name,
                card.capability,
                card.shared_bytes_per_block
            ))
        })?;
        let mut geometry = Geometry::new(blocks, warps * WARP_LANES);
        geometry.shared_bytes = window::shared_bytes(warps);
        device.resources(WINDOW.name, geometry)?;
        Ok(Self { shape, geometry })
    }

    /// The launch over the buffers at these addresses, which have the shape's sizes.
    pub fn launch(&self, addresses: Buffers<u64>) -> Result<Launch> {
        self.check(addresses)?;
        let Shape { width, height, shift } = self.shape;
        let args = Args {
            features: Global::new(addresses.features),
            colour: Global::new(addresses.colour),
            weights: Global::new(addresses.weights),
            arena: Global::new(addresses.arena),
            merged: Global::new(addresses.merged),
            remainder: Global::new(addresses.remainder),
            gated: Global::new(addresses.gated),
            pooled: Global::new(addresses.pooled),
            width,
            height,
            shift,
        };
        Ok(Launch::new(WINDOW, self.geometry, args))
    }

    fn check(&self, addresses: Buffers<u64>) -> Result<()> {
        let refuse = |message| Err(Error::InvalidArgument(message));
        let (starts, sizes) = (addresses.named(), self.shape.bytes().named());
        let end = |index: usize| starts[index].1.saturating_add(sizes[index].1 as u64);
        for (index, (name, start)) in starts.into_iter().enumerate() {
            if start == 0 || !start.is_multiple_of(VECTOR_BYTES.into()) {
                return refuse(format!(
                    "{name} must be non-null and aligned to {VECTOR_BYTES} bytes"
                ));
            }
            let overlaps = |&other: &usize| starts[other].1 < end(index) && start < end(other);
            if index >= Buffers::<u64>::INPUTS
                && let Some(other) = (0..index).find(overlaps)
            {
                return refuse(format!("{name} overlaps {}", starts[other].0));
            }
        }
        Ok(())
    }
}
