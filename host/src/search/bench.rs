//! One problem's buffers, on which designs are checked and then timed.

use super::Timed;
use crate::backend::Card;
use crate::family::Workspace;
use crate::family::fast::Mailboxes;
use crate::timing;
use crate::validate::terms;
use anyhow::{Context, Result, ensure};
use oracle::{Fixture, PROTOCOL_EPS, RowReference};
use statrs::statistics::{Data, Median};
use widerow::device::{Buffer, Device, Graph};
use widerow::planner::{Design, Kind, Operands, Problem, Schedule};
use widerow::{DType, bf16, f16};

/// The rows repeat after this many.
const DISTINCT_ROWS: usize = 3;
const MAX_COLS: u32 = 1 << 24;
const TEMPERATURE: f32 = 0.7;
/// A design that takes this much longer than the best so far gets one sample only.
const HOPELESS_RATIO: f64 = 1.15;

pub struct Bench<'a> {
    card: &'a Card,
    problem: Problem,
    _inputs: [Buffer; 2],
    y: Buffer,
    mailboxes: Mailboxes,
    operands: Operands,
    /// That of the last row, which a design that stops short leaves unwritten.
    reference: RowReference,
    /// Forms of that row that the oracle has passed. Many designs give the same bits.
    accepted: Vec<Vec<u8>>,
    calls: u32,
    best_us: f64,
}

fn encode(dtype: DType, values: &[f32]) -> Vec<u8> {
    match dtype {
        DType::F16 => values.iter().flat_map(|&v| f16::from_f32(v).to_ne_bytes()).collect(),
        DType::Bf16 => values.iter().flat_map(|&v| bf16::from_f32(v).to_ne_bytes()).collect(),
        _ => bytemuck::cast_slice(values).to_vec(),
    }
}

fn decode(dtype: DType, bytes: &[u8]) -> Vec<f32> {
    let pairs = bytes.as_chunks().0.iter();
    match dtype {
        DType::F16 => pairs.map(|&b| f16::from_ne_bytes(b).into()).collect(),
        DType::Bf16 => pairs.map(|&b| bf16::from_ne_bytes(b).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&b| f32::from_ne_bytes(b)).collect(),
    }
}

impl<'a> Bench<'a> {
    pub fn new(card: &'a Card, problem: Problem) -> Result<Self> {
        let Problem { kind, input: dtype, rows, cols, .. } = problem;
        ensure!(cols <= MAX_COLS, "a search takes rows of at most {MAX_COLS} columns");
        let (rows, row_bytes) = (rows as usize, cols as usize * dtype.bytes());
        let allocate = |rows| card.gpu.allocate(rows * row_bytes);
        let (x, y, side) = (allocate(rows)?, allocate(rows)?, allocate(1)?);

        let pattern =
            encode(dtype, Fixture::Random.generate(DISTINCT_ROWS, cols as usize, 1).values());
        let pattern_row = |row: usize| &pattern[row % DISTINCT_ROWS * row_bytes..][..row_bytes];
        let block = pattern.repeat((4_usize << 20).div_ceil(pattern.len()));
        for start in (0..x.bytes()).step_by(block.len()) {
            x.write(start, &block[..block.len().min(x.bytes() - start)])?;
        }
        side.write(0, pattern_row(1))?;

        let weight = decode(dtype, pattern_row(1));
        let scalar = match kind {
            Kind::RmsSoftmax | Kind::RmsNorm => PROTOCOL_EPS,
            Kind::Softmax | Kind::LogSoftmax => TEMPERATURE.into(),
        };
        let operation = terms::operation(kind, scalar, Some(&weight));
        Ok(Self {
            card,
            problem,
            mailboxes: Mailboxes::new(&card.gpu)?,
            operands: Operands {
                x: x.address(),
                y: y.address(),
                x_stride: cols.into(),
                y_stride: cols.into(),
                scalar: scalar as f32,
                side: if kind == Kind::RmsNorm { side.address() } else { 0 },
                side_dtype: dtype,
            },
            reference: operation.reference(&decode(dtype, pattern_row(rows - 1)))?,
            calls: ((512 << 20) / x.bytes()).clamp(2, 32) as u32,
            accepted: Vec::new(),
            best_us: f64::INFINITY,
            _inputs: [x, side],
            y,
        })
    }

    /// A quick time, if the design fits the card.
    pub fn time(&mut self, design: Design) -> Result<Option<f64>> {
        let Some(graph) = self.checked_graph(design)? else { return Ok(None) };
        let mut us = self.sample_us(&graph)?;
        if us < HOPELESS_RATIO * self.best_us {
            us = Data::new([us, self.sample_us(&graph)?, self.sample_us(&graph)?]).median();
        }
        self.best_us = self.best_us.min(us);
        Ok(Some(us))
    }

    /// Careful times for designs that are known to fit.
    pub fn time_in_turns(&mut self, designs: &[Design]) -> Result<Vec<Timed>> {
        let graph = |&design| self.checked_graph(design)?.context("a design no longer fits");
        let graphs = designs.iter().map(graph).collect::<Result<Vec<_>>>()?;
        let mut samples = vec![Vec::new(); designs.len()];
        for _ in 0..11 {
            for (graph, samples) in graphs.iter().zip(&mut samples) {
                samples.push(self.sample_us(graph)?);
            }
        }
        Ok(designs
            .iter()
            .copied()
            .zip(samples.into_iter().map(|us| Data::new(us).median()))
            .collect())
    }

    fn checked_graph(&mut self, design: Design) -> Result<Option<Graph>> {
        let Card { gpu, queue } = self.card;
        let Some(schedule) = Schedule::new(gpu, self.problem, design)? else { return Ok(None) };
        let launches = [schedule.launch(&self.operands, self.mailboxes.workspace(), true)];
        let last = self.problem.rows as usize - 1;
        let mut row = vec![0; self.y.bytes() / (last + 1)];
        self.y.fill(last * row.len(), row.len(), 0xff)?;
        let mut check = || {
            // SAFETY: the operands are this bench's buffers, which fit the problem.
            unsafe { gpu.run(&launches)? };
            self.mailboxes.check()?;
            self.y.read(last * row.len(), &mut row)?;
            if !self.accepted.contains(&row) {
                let dtype = self.problem.output;
                self.reference.check(last, &decode(dtype, &row), terms::storage(dtype))?;
                self.accepted.push(row.clone());
            }
            anyhow::Ok(queue.capture_launches(&launches, self.calls)?)
        };
        check().map(Some).with_context(|| format!("{design:?}"))
    }

    fn sample_us(&self, graph: &Graph) -> Result<f64> {
        // SAFETY: as in `checked_graph`.
        unsafe { timing::replay_us(&self.card.queue, graph, self.calls) }
    }
}
