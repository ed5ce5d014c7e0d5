//! `widerow run`: one operation from a file to a file, a few rows at a time.

mod check;
mod options;
mod progress;

pub use options::Options;

use crate::memory;
use crate::output::interruption;
use crate::tensor::{Tensor, Writer};
use anyhow::{Context, Result, ensure};
use check::Check;
use options::Processor;
use progress::Progress;
use std::io::Write;
use widerow::device::{Device, Gpu};
use widerow::{Error, Layout, Op, cpu};

/// What is in memory at once, unless one row is wider.
const BATCH_ELEMENTS: usize = 1 << 22;
/// A row is held three times over, which at this width takes 1.5 GiB.
const MAX_COLS: usize = 1 << 27;

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (kind, scalar) = options.operation()?;
    // With no rows, a call only checks its parameters.
    let bare = Op::from_parameters(kind, scalar, None);
    cpu::run_in_place::<f32>(bare, Layout::new(0, 0), &mut [])?;
    let input = Tensor::open(&options.input, options.tensor.as_deref(), "--tensor")?;
    let (rows, cols) = (input.rows(), input.cols());
    ensure!(cols <= MAX_COLS, "the rows have {cols} elements, over the limit of {MAX_COLS}");
    let weight = options.read_weight(cols)?;
    let op = Op::from_parameters(kind, scalar, weight.as_deref());
    let dtype = options.output_type(&input)?;
    let gpu = open_gpu(options.device)?;
    let apply = if gpu.is_some() { widerow::run::<f32, f32> } else { cpu::run };

    if options.check {
        memory::start_workers()?;
    }
    interruption::catch()?;
    let name = input.name().unwrap_or("output");
    let mut output = Writer::create(&options.output, name, input.shape(), dtype)?;
    let mut check = options.check.then(|| Check::new(kind, scalar, weight.as_deref(), dtype));
    if cols > 0 {
        let batch_rows = BATCH_ELEMENTS.div_ceil(cols);
        let [mut x, mut y] = [(); 2].map(|()| vec![0.0; batch_rows.min(rows) * cols]);
        let mut progress = Progress::new(rows, cols);
        for first in (0..rows).step_by(batch_rows) {
            let count = batch_rows.min(rows - first);
            let (x, y) = (&mut x[..count * cols], &mut y[..count * cols]);
            input.read_rows(first, x);
            apply(op, Layout::new(count, cols), x, y)?;
            output.write(y)?;
            if let Some(check) = &mut check {
                check.add(cols, x, y)?;
            }
            progress.reach(first + count);
        }
    }
    output.finish()?.put_in_place()?;

    let place = gpu.as_ref().map_or("the CPU", |gpu| &gpu.properties().name);
    let (path, shape) = (&options.output, input.shape());
    writeln!(out, "wrote {path:?}: {shape:?} of {dtype}, computed on {place}")
        .and_then(|()| check.map_or(Ok(()), |check| writeln!(out, "{check}")))
        .with_context(|| format!("wrote {path:?}, but cannot print the report"))
}

fn open_gpu(asked: Option<Processor>) -> Result<Option<Gpu>> {
    if asked == Some(Processor::Cpu) {
        return Ok(None);
    }
    match Gpu::new(0) {
        Err(Error::NoGpu(_)) if asked.is_none() => Ok(None),
        gpu => Ok(Some(gpu?)),
    }
}
