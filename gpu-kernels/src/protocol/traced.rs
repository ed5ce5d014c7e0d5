//! Twins of the protocol's kernels that stamp the start and end of each tile's phases. They are
//! never timed. All cards share their sm_80 form, which cannot be launched programmatically.
//!
//! A stamp takes a ticket from one counter, so stamps have a strict order however coarse the clock
//! is. A block starts a phase only after its stamp, and stamps the end after its last write.

use super::atomics;
use super::retained::{OneRow, Scope, WholeGrid, megakernel};
use super::{Args, local2, local3};
use widerow_engine::memory::Global;
use widerow_engine::{Kernel, arch};

/// Phases A, B and C are numbered 0, 1 and 2.
pub const PHASES: u32 = 3;
/// The start and then the end of each phase.
pub const STAMPS_PER_TILE: u32 = 2 * PHASES;
/// Names no tile.
pub const NO_TILE: u32 = u32::MAX;

/// A ticket, counted from 1, and the device's clock in nanoseconds.
pub type Stamp = [u64; 2];

/// Arguments of every twin. Tiles are numbered through the matrix, row after row.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TracedArgs {
    /// As for the timed kernel, whose geometry the launch has too.
    pub args: Args,
    /// One word, zero at first.
    pub tickets: Global<u32>,
    /// [`STAMPS_PER_TILE`] for each tile, on a 16-byte boundary.
    pub stamps: Global<Stamp>,
    /// This tile ends each phase late, so that a block which fails to wait for it shows.
    pub late_tile: u32,
    /// How late.
    pub late_cycles: u32,
    /// Megakernels: this tile's block leaves without arriving at any barrier.
    pub absent_tile: u32,
}

impl TracedArgs {
    #[inline(always)]
    fn tile(&self) -> u32 {
        self.args.first_row * self.args.tiles_per_row + arch::block_index()
    }

    #[inline(always)]
    fn stamp(&self, slot: u32, ticket: u32) {
        let stamps = self.stamps.skip(self.tile() * STAMPS_PER_TILE);
        stamps.write(slot, [u64::from(ticket) + 1, arch::clock_ns()]);
    }

    #[inline(always)]
    fn start(&self, phase: u32) {
        self.stamp(2 * phase, atomics::add_acquire(self.tickets.address(), 1));
    }

    #[inline(always)]
    fn end(&self, phase: u32) {
        arch::delay(if self.tile() == self.late_tile { self.late_cycles } else { 0 });
        self.stamp(2 * phase + 1, atomics::add_release(self.tickets.address(), 1));
    }

    /// Runs a whole kernel, which starts with one phase and ends with another or the same.
    #[inline(always)]
    fn around(&self, [first, last]: [u32; 2], kernel: impl FnOnce(&Args)) {
        if arch::thread_index() == 0 {
            self.start(first);
        }
        arch::block_barrier();
        kernel(&self.args);
        arch::block_barrier();
        if arch::thread_index() == 0 {
            self.end(last);
        }
    }
}

/// A megakernel's barriers, with a stamp on either side of each.
struct Stamped<'a, S>(&'a TracedArgs, S);

impl<S: Scope> Scope for Stamped<'_, S> {
    #[inline(always)]
    fn prepare(&self, args: &Args, row: u32, phase: u32) -> u32 {
        self.1.prepare(args, row, phase)
    }

    #[inline(always)]
    fn pass(&self, args: &Args, row: u32, phase: u32, prepared: u32) -> bool {
        self.0.end(phase);
        let opened = self.1.pass(args, row, phase, prepared);
        self.0.start(phase + 1);
        opened
    }
}

#[inline(always)]
fn all_phases(traced: &TracedArgs, scope: impl Scope) {
    if traced.tile() != traced.absent_tile {
        traced.around(
            [0, PHASES - 1],
            #[inline(always)]
            |args| megakernel(args, Stamped(traced, scope)),
        );
    }
}

/// A timed kernel's instrumented twin.
#[derive(Clone, Copy, Debug)]
pub struct Twin {
    /// The name of the timed kernel.
    pub of: &'static str,
    /// The phases that it stamps.
    pub phases: &'static [u32],
    /// The twin.
    pub kernel: Kernel<TracedArgs>,
}

macro_rules! twin {
    ($name:literal, $timed:path, $phase:literal) => {
        twin!($name, $timed, [$phase], |traced| traced.around([$phase; 2], $timed.body()))
    };
    ($name:literal, $timed:path, $phases:expr, |$traced:ident| $body:expr) => {{
        #[inline(always)]
        fn body($traced: &TracedArgs) {
            $body
        }
        widerow_engine::kernel! { KERNEL: TracedArgs = concat!("traced_", $name), body }
        Twin { of: $timed.name, phases: &$phases, kernel: KERNEL }
    }};
}

/// A twin for each kernel of `local3`, `local2` and the megakernels.
pub const TWINS: &[Twin] = &[
    twin!("local3_statistics", local3::STATISTICS, 0),
    twin!("local3_materialise", local3::MATERIALISE, 1),
    twin!("local3_mass", local3::MASS, 1),
    twin!("local3_normalise", local3::NORMALISE, 2),
    twin!("local3_recompute", local3::RECOMPUTE, 2),
    twin!("local3_normalise_short", local3::NORMALISE_SHORT, 2),
    twin!("local3_recompute_short", local3::RECOMPUTE_SHORT, 2),
    twin!("local2_scan", local2::SCAN, 0),
    twin!("retained", super::retained::RETAINED, [0, 1, 2], |traced| all_phases(traced, WholeGrid)),
    twin!("row_retained", super::retained::ROW_RETAINED, [0, 1, 2], |traced| all_phases(
        traced, OneRow
    )),
];
