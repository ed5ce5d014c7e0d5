//! Times an operation on a card, beside a copy.

use super::batch::Batch;
use crate::device::{Device, Geometry, Gpu, Launch, Queue};
use crate::planner::{Design, Problem, Workspace, choose};
use crate::{DType, Result};
use gpu_kernels::copy::{self, COPY};
use std::fmt;
use widerow_engine::{RowKernel, RowOp};

const CALLS: u32 = 20;
const SAMPLES: usize = 11;
const COPY_THREADS: u32 = 256;

/// What [`time`] measured.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// What the planner chose.
    pub design: Design,
    /// The time of one call.
    pub median_us: f64,
    /// The bytes of its matrices, read and written, over that time.
    pub gigabytes_per_second: f64,
    /// The same for the fastest of some plain copies that move as many bytes.
    pub copy_gigabytes_per_second: f64,
}

/// Plans the operation for `rows` × `cols`, and times it on the random operands of
/// [`check`](super::check): the median of 11 replays of a graph of 20 calls. So operands that fit in
/// L2 are found there. It does not look at the results.
pub fn time<O: RowOp>(
    gpu: &Gpu,
    kernel: &'static RowKernel<O>,
    params: O::Params,
    dtype: DType,
    [rows, cols]: [u32; 2],
) -> Result<Timing> {
    let problem = Problem::new(kernel.compiled(), dtype, rows.into(), cols);
    let (schedule, workspace) = (choose(gpu, problem)?, Workspace::new(gpu)?);
    let batch = Batch::new(gpu, problem, 0, &|_, _| {})?;
    let launch = schedule.launch(&batch.call(kernel, params), workspace.mailboxes(), true)?;
    // SAFETY: the batch was made for the problem.
    let median_us = unsafe { median_us(gpu, launch)? };
    workspace.check()?;

    let bytes = problem.rows * (problem.row_bytes_in() + problem.row_bytes_out());
    Ok(Timing {
        design: schedule.design(),
        median_us,
        gigabytes_per_second: bytes as f64 / median_us / 1e3,
        copy_gigabytes_per_second: bytes as f64 / copy_us(gpu, bytes.div_ceil(8))? / 1e3,
    })
}

fn copy_us(gpu: &Gpu, words: u64) -> Result<f64> {
    let (x, y) = (gpu.allocate(4 * words as usize)?, gpu.allocate(4 * words as usize)?);
    [1, 2, 4, 8].into_iter().try_fold(f64::INFINITY, |best, vectors_per_thread| {
        let blocks = words.div_ceil((4 * COPY_THREADS * vectors_per_thread).into()) as u32;
        let geometry = Geometry { programmatic: true, ..Geometry::new(blocks, COPY_THREADS) };
        let args = copy::Args { x: x.global(), y: y.global(), words, vectors_per_thread };
        // SAFETY: both buffers have that many words, and the grid covers them.
        Ok(best.min(unsafe { median_us(gpu, Launch::new(COPY, geometry, args))? }))
    })
}

/// # Safety
/// As [`Device::run`].
unsafe fn median_us(gpu: &Gpu, launch: Launch) -> Result<f64> {
    let queue = Queue::new(gpu)?;
    let graph = queue.capture_launches(&[launch], CALLS)?;
    // SAFETY: the caller's promise, and each sample waits.
    let sample = |_| unsafe { queue.replay_us(&graph, CALLS) };
    let mut samples = (0..SAMPLES).map(sample).collect::<Result<Vec<_>>>()?;
    samples.sort_by(f64::total_cmp);
    Ok(samples[SAMPLES / 2])
}

impl fmt::Display for Timing {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { design, median_us, gigabytes_per_second, copy_gigabytes_per_second } = self;
        let ([form, route], percent) =
            (design.names(), 100.0 * gigabytes_per_second / copy_gigabytes_per_second);
        write!(
            formatter,
            "{median_us:.2} us, {gigabytes_per_second:.0} GB/s, {percent:.0}% of a copy's bandwidth \
             ({form} on the {route} route)"
        )
    }
}
