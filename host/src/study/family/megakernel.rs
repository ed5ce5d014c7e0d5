//! Plans whose phases are separated by barriers inside one cooperative launch.

use super::plan::{Plan, Planned, Request, Workspace};
use super::tiled;
use crate::study::buffers::{GuardedBuffer, HostCopy};
use anyhow::{Result, ensure};
use gpu_kernels::protocol::barrier::ARRIVALS_MASK;
use gpu_kernels::protocol::{Args, retained::BARRIER_WORDS, retained_shared_bytes};
use widerow::device::{Geometry, Launch};
use widerow::engine::Kernel;
use widerow::engine::Watchdog;

pub fn plan<'a>(request: &Request<'a>, kernel: Kernel<Args>) -> Result<Planned<'a>> {
    let Request { device, buffers, tile, threads, mask, .. } = *request;
    let shared_bytes = retained_shared_bytes(tile);
    let shared_limit = device.properties().shared_bytes_per_block;
    if shared_bytes > shared_limit.into() {
        return Ok(Planned::Rejected(format!(
            "the tile needs {shared_bytes} bytes of shared memory, and a block may have {shared_limit}"
        )));
    }
    let mut geometry = Geometry::new(1, threads);
    (geometry.shared_bytes, geometry.cooperative) = (shared_bytes as u32, true);
    if let Some(reason) = tiled::rejection_reason(request, kernel, geometry)? {
        return Ok(Planned::Rejected(reason));
    }
    let args = buffers.arguments(tile);
    let tiles = args.tiles_per_row;
    let resident = device.resources(kernel.name, geometry)?.resident_blocks;
    if tiles > resident {
        return Ok(Planned::Rejected(format!(
            "a row's {tiles} blocks must be resident together, and the device holds {resident}"
        )));
    }

    let rows = buffers.shape.rows;
    let words = (1 + 2 * rows as usize) * BARRIER_WORDS as usize;
    let workspace = Barriers(GuardedBuffer::new(device, "the barriers' workspace", words)?);
    let poisoned = workspace.0.global();
    let watchdog = Watchdog { poisoned, status: poisoned, patience_ns: Watchdog::PATIENCE_NS };
    let args = Args { barriers: poisoned.skip(BARRIER_WORDS), watchdog, mask, ..args };

    // Slabs differ by at most one row, so that no launch is left nearly empty.
    let slabs = rows.div_ceil(resident / tiles);
    let first_row = |slab| slab * rows / slabs;
    let launches = (0..slabs).map(|slab| {
        geometry.blocks = (first_row(slab + 1) - first_row(slab)) * tiles;
        Launch::new(kernel, geometry, Args { first_row: first_row(slab), ..args })
    });
    // SAFETY: each slab is resident, its blocks have room for a tile, and the zeroed workspace has
    // two barriers for every row.
    Ok(Planned::Ready(unsafe { Plan::new(request, launches.collect(), Some(Box::new(workspace))) }))
}

/// The watchdog's word, padded to the size of a barrier, and then two barriers for each row.
struct Barriers(GuardedBuffer);

impl Workspace for Barriers {
    fn check(&self) -> Result<()> {
        let mut copy = HostCopy::default();
        self.0.read(&mut copy)?;
        let words: &[u32] = bytemuck::cast_slice(copy.values());
        ensure!(words[0] == 0, "a block timed out at a barrier");
        for (index, barrier) in words.chunks(BARRIER_WORDS as usize).skip(1).enumerate() {
            let (row, phase, arrivals) = (index / 2, index % 2, barrier[0] & ARRIVALS_MASK);
            ensure!(arrivals == 0, "barrier {phase} of row {row} is left with {arrivals} arrivals");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use widerow::device::Emulated;

    #[test]
    fn a_workspace_is_clean_only_without_arrivals_or_a_timeout() {
        const WORDS: usize = BARRIER_WORDS as usize;
        let device = Emulated::default();
        let check = |word: usize, bits: u32| {
            let mut words = [0.0; 5 * WORDS];
            words[word] = f32::from_bits(bits);
            let barriers = Barriers(GuardedBuffer::new(&device, "workspace", words.len()).unwrap());
            barriers.0.write(&words).unwrap();
            barriers.check().map_err(|error| error.to_string())
        };
        assert_eq!(check(WORDS, !ARRIVALS_MASK), Ok(()), "a grid barrier's top bit is its epoch");
        assert_eq!(check(0, 1).unwrap_err(), "a block timed out at a barrier");
        assert_eq!(check(4 * WORDS, 3).unwrap_err(), "barrier 1 of row 1 is left with 3 arrivals");
    }
}
