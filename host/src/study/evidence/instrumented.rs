//! Repeats a plan's launches with instrumented kernels, and with a workspace that the host can read
//! and zero. A kernel's instrumented form is called its twin.

use super::harness::Trial;
use anyhow::{Context, Result, ensure};
use gpu_kernels::protocol::Args;
use gpu_kernels::protocol::retained::BARRIER_WORDS;
use gpu_kernels::protocol::traced::{NO_TILE, STAMPS_PER_TILE, Stamp, TWINS, TracedArgs, Twin};
use widerow::device::{Buffer, Launch};
use widerow::engine::Kernel;
use widerow::engine::Watchdog;

pub struct InstrumentedCall<'a> {
    trial: &'a Trial<'a>,
    /// The watchdog's status word and the ticket counter, padded to the size of one barrier, and
    /// then the barriers.
    pub workspace: Buffer,
    pub stamps: Buffer,
    /// The default arguments, in which no tile is delayed or missing.
    pub args: TracedArgs,
    pub tiles: u32,
}

pub fn twin(kernel: &str) -> Result<&'static Twin> {
    let twin = TWINS.iter().find(|twin| twin.of == kernel);
    twin.with_context(|| format!("{kernel} has no instrumented twin"))
}

impl<'a> InstrumentedCall<'a> {
    pub fn new(trial: &'a Trial<'a>) -> Result<Self> {
        let (device, rows) = (trial.harness.device(), trial.buffers.shape.rows);
        let args = trial.buffers.arguments(trial.job.workload.candidate.tile);
        let tiles = rows * args.tiles_per_row;
        let workspace = device.allocate(4 * ((1 + 2 * rows) * BARRIER_WORDS) as usize)?;
        let stamps = device.allocate((tiles * STAMPS_PER_TILE) as usize * size_of::<Stamp>())?;
        let words = workspace.global();
        let patience_ns = Watchdog::PATIENCE_NS;
        let watchdog = Watchdog { poisoned: words, status: words, patience_ns };
        let args = TracedArgs {
            args: Args { barriers: words.skip(BARRIER_WORDS), watchdog, ..args },
            tickets: words.skip(BARRIER_WORDS / 2),
            stamps: stamps.global(),
            late_tile: NO_TILE,
            late_cycles: 0,
            absent_tile: NO_TILE,
        };
        Ok(Self { trial, workspace, stamps, args, tiles })
    }

    /// The call, with each kernel's twin in its place.
    pub fn twins(&self, traced: TracedArgs) -> Result<Vec<Launch>> {
        let args = |first_row| TracedArgs { args: Args { first_row, ..traced.args }, ..traced };
        self.launches(|timed| Ok(twin(timed)?.kernel), args)
    }

    /// The call, with `kernel(name)` in place of each timed kernel and `args(first_row)` as its
    /// arguments. A cooperative launch is split if fewer blocks of the new kernel can be resident.
    pub fn launches<A: Copy + Send + 'static>(
        &self,
        kernel: impl Fn(&str) -> Result<Kernel<A>>,
        args: impl Fn(u32) -> A,
    ) -> Result<Vec<Launch>> {
        let tiles = self.args.args.tiles_per_row;
        let (mut launches, mut row) = (Vec::new(), 0);
        for timed in self.trial.plan.launches() {
            let (kernel, mut geometry) = (kernel(timed.kernel())?, timed.geometry());
            geometry.programmatic = false;
            // This query also JIT-compiles the kernel, which would otherwise happen between
            // launches.
            let resident = self.trial.harness.device().resources(kernel.name, geometry)?;
            if !geometry.cooperative {
                launches.push(Launch::new(kernel, geometry, args(0)));
                continue;
            }
            let (most, end) = (resident.resident_blocks / tiles, row + geometry.blocks / tiles);
            ensure!(most > 0, "a row's blocks of {} cannot be resident together", kernel.name);
            while row < end {
                let rows = most.min(end - row);
                geometry.blocks = rows * tiles;
                launches.push(Launch::new(kernel, geometry, args(row)));
                row += rows;
            }
        }
        Ok(launches)
    }
}
