//! A megakernel whose row is never complete.

use crate::{assert_mentions, random};
use emulator::{Schedule, Stall};
use gpu_kernels::protocol::retained::{BARRIER_WORDS, RETAINED, ROW_RETAINED};
use gpu_kernels::protocol::{Args, retained_shared_bytes};
use host::study::buffers::{Buffers, HostCopy};
use oracle::{PROTOCOL_EPS, Reference};
use widerow::device::{Buffer, Device, Emulated, Geometry, Launch};
use widerow::engine::Kernel;
use widerow::engine::Watchdog;

const TILE: u32 = 64;
const TILES: u32 = 3;

/// One row, and a workspace of the watchdog's two words followed by the barriers.
struct Row {
    device: Emulated,
    buffers: Buffers,
    workspace: Buffer,
    reference: Reference,
}

impl Row {
    fn new(on_stall: Stall) -> Self {
        let device = Emulated::new(emulator::Device::default(), Schedule { seed: 5, on_stall });
        let input = random(1, TILES * TILE);
        let reference = Reference::new(input.generate(), PROTOCOL_EPS).unwrap();
        let buffers = Buffers::new(&device, input.shape(), TILE).unwrap();
        buffers.x.write(reference.input().values()).unwrap();
        let workspace = device.allocate(4 * 3 * BARRIER_WORDS as usize).unwrap();
        Self { device, buffers, workspace, reference }
    }

    /// The output, which starts as zeros so that a NaN in it is the kernel's.
    fn launch(&self, kernel: Kernel<Args>, blocks: u32) -> widerow::Result<Vec<f32>> {
        let words = self.workspace.global();
        let patience_ns = Watchdog::PATIENCE_NS;
        let watchdog = Watchdog { poisoned: words, status: words.skip(1_u32), patience_ns };
        let args =
            Args { barriers: words.skip(BARRIER_WORDS), watchdog, ..self.buffers.arguments(TILE) };
        let mut geometry = Geometry::new(blocks, 64);
        (geometry.shared_bytes, geometry.cooperative) = (retained_shared_bytes(TILE) as u32, true);
        self.buffers.y.write(&[0.0; (TILES * TILE) as usize]).unwrap();
        // SAFETY: the emulator checks every access.
        unsafe { self.device.run(&[Launch::new(kernel, geometry, args)])? };
        let mut y = HostCopy::default();
        self.buffers.y.read(&mut y).unwrap();
        Ok(y.values().to_vec())
    }

    fn status(&self) -> u32 {
        let mut status = [0];
        self.workspace.read(4, &mut status).unwrap();
        status[0]
    }
}

/// Each megakernel, in a grid that waits for a block that never comes. The grid barrier counts
/// the blocks launched, so there the last one has to leave without arriving.
fn short_of_a_block() -> [(Kernel<Args>, Kernel<Args>, u32); 2] {
    let skip_last_block = |args: &Args| {
        if emulator::thread::block_index() != TILES - 1 {
            RETAINED.body()(args);
        }
    };
    [
        (ROW_RETAINED, ROW_RETAINED, TILES - 1),
        (RETAINED, Kernel::new(RETAINED.name, skip_last_block), TILES),
    ]
}

#[test]
fn a_missing_block_is_a_deadlock() {
    for (_, broken, blocks) in short_of_a_block() {
        let fault = Row::new(Stall::Fail).launch(broken, blocks).unwrap_err().to_string();
        assert_mentions(&fault, &[&format!("kernel {}, block", broken.name), "deadlock"]);
    }
}

#[test]
fn a_timeout_gives_nan_until_the_workspace_is_zeroed() {
    for (whole, broken, blocks) in short_of_a_block() {
        let row = Row::new(Stall::AdvanceClock);
        row.reference.check_output(&row.launch(whole, TILES).unwrap()).unwrap();
        assert_eq!(row.status(), 0);

        let y = row.launch(broken, blocks).unwrap();
        assert!(y[..((TILES - 1) * TILE) as usize].iter().all(|y| y.is_nan()), "{}", whole.name);
        assert_eq!(row.status(), 1);
        for _ in 0..2 {
            assert!(row.launch(whole, TILES).unwrap().iter().all(|y| y.is_nan()), "{}", whole.name);
        }

        row.workspace.fill(0, row.workspace.bytes(), 0).unwrap();
        row.reference.check_output(&row.launch(whole, TILES).unwrap()).unwrap();
        assert_eq!(row.status(), 0);
    }
}
