//! `widerow run`: one operation from a file to a file, a few rows at a time.

mod check;
mod destination;
mod double;
mod engine;
mod options;
mod progress;
mod tally;

pub use options::Options;

use crate::measure::memory;
use crate::measure::output::interruption;
use crate::measure::tensor::{Real, Stored, Tensor, Writer};
use anyhow::{Context, Result, ensure};
use check::Check;
use destination::Destination;
use engine::{Double, Engine, Formula, Single};
use options::Processor;
use progress::Progress;
use std::io::Write;
use tally::NonFiniteRows;
use widerow::device::{Device, Gpu};
use widerow::{Error, Kind};

/// What is in memory at once, unless one row is wider.
const BATCH_ELEMENTS: usize = 1 << 22;
/// A row is held three times over, which at this width takes 1.5 GiB in `f32`.
const MAX_COLS: usize = 1 << 27;

/// A run whose options and files have been accepted.
struct Job<'a> {
    options: &'a Options,
    kind: Kind,
    scalar: f64,
    input: Tensor,
    weight: Option<Tensor>,
    destination: Destination<'a>,
}

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (kind, scalar) = options.operation()?;
    let input = Tensor::open(&options.input, options.tensor.as_deref(), "--tensor")?;
    let cols = input.cols();
    ensure!(cols <= MAX_COLS, "the rows have {cols} elements, over the limit of {MAX_COLS}");
    let weight = options.open_weight(cols)?;
    let destination = Destination::survey(&options.output, &input, weight.as_ref())?;
    let job = Job { options, kind, scalar, input, weight, destination };
    let double = !job.fits_f32();
    if double || options.check {
        memory::start_workers()?;
    }
    let report = if double { job.execute::<Double>()? } else { job.execute::<Single>()? };
    writeln!(out, "{report}")
        .with_context(|| format!("wrote {:?}, but cannot print the report", options.output))
}

impl Job<'_> {
    fn fits_f32(&self) -> bool {
        let mut tensors = self.weight.iter().chain([&self.input]);
        tensors.all(|tensor| tensor.stored() != Stored::F64)
            && (self.scalar == 0.0 || (self.scalar as f32).is_normal())
    }

    /// Writes the output, and returns the report.
    fn execute<E: Engine>(&self) -> Result<String> {
        let Self { options, kind, input, destination, .. } = self;
        let (path, shape, rows, cols) =
            (&options.output, input.shape(), input.rows(), input.cols());
        let weight = self.weight.as_ref().map(Tensor::to_vec::<E::Input>).transpose()?;
        let formula =
            Formula { kind: *kind, scalar: Real::round(self.scalar), weight: weight.as_deref() };
        let dtype = options.output_type(input)?;
        let gpu = open_gpu(options.device)?;
        let mut engine = E::new(gpu.is_some());

        interruption::catch()?;
        let name = input.name().unwrap_or("output");
        let mut output = Writer::create_among(destination.kept(), path, name, shape, dtype)?;
        let mut check = options.check.then(|| Check::new(formula, dtype));
        let mut tally = NonFiniteRows::new(rows, dtype);
        if cols > 0 {
            let batch_rows = BATCH_ELEMENTS.div_ceil(cols);
            let elements = batch_rows.min(rows) * cols;
            let (mut x, mut y) = (vec![E::Input::from(0.0); elements], vec![0.0; elements]);
            let mut progress = Progress::new(rows, cols);
            for first in (0..rows).step_by(batch_rows) {
                let count = batch_rows.min(rows - first);
                let (x, y) = (&mut x[..count * cols], &mut y[..count * cols]);
                input.read_rows(first, x)?;
                engine.apply(formula, cols, x, y)?;
                output.write(y)?;
                output.start_sync();
                tally.add(formula, first, cols, x, y);
                if let Some(check) = &mut check {
                    check.add(cols, x, y)?;
                }
                progress.reach(first + count);
            }
        }
        let output = output.finish()?;
        destination.confirm_unchanged(input)?;
        output.put_in_place()?;

        let gpu = gpu.filter(|_| engine.uses_gpu(*kind));
        let place = gpu.as_ref().map_or("the CPU", |gpu| &gpu.properties().name);
        let mut lines = vec![format!("wrote {path:?}: {shape:?} of {dtype}, computed on {place}")];
        lines.extend(destination.describe(name));
        lines.push(format!("applied {}", options.describe(self.scalar)));
        lines.push(tally.to_string());
        lines.extend(check.as_ref().map(Check::to_string));
        Ok(lines.join("\n"))
    }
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
