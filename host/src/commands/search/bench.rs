//! One problem's buffers, on which designs are checked and then timed.

use crate::measure::backend::Card;
use crate::measure::evictor::Evictor;
use crate::measure::mailboxes::Mailboxes;
use crate::measure::{graph_time, oracle_types};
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
const SLOT_ALIGNMENT_BYTES: usize = 512;

/// A design, and its time per call in microseconds.
pub type Timed = (Design, f64);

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
    /// Cold calls rotate through this many inputs and outputs, that far apart.
    slots: u32,
    slot_bytes: usize,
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
    /// Only a bench that is made `for_cold` has room for [`Self::time_cold`].
    pub fn new(card: &'a Card, problem: Problem, for_cold: bool) -> Result<Self> {
        let Problem { kind, input: dtype, rows, cols, .. } = problem;
        ensure!(cols <= MAX_COLS, "a search takes rows of at most {MAX_COLS} columns");
        let (rows, row_bytes) = (rows as usize, cols as usize * dtype.bytes());
        let slot_bytes = (rows * row_bytes).next_multiple_of(SLOT_ALIGNMENT_BYTES);
        let calls = ((512 << 20) / slot_bytes).clamp(2, 32);
        // Either no slot is used twice in a graph, or four times L2 passes between its uses.
        let past_l2 = (2 * card.gpu.properties().l2_bytes as usize).div_ceil(slot_bytes);
        let slots = if for_cold { calls.min(past_l2) } else { 1 };
        let allocate = || card.gpu.allocate(slots * slot_bytes);
        let (x, y, side) = (allocate()?, allocate()?, card.gpu.allocate(row_bytes)?);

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
        let operation = oracle_types::operation(kind, scalar, Some(&weight));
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
            calls: calls as u32,
            slots: slots as u32,
            slot_bytes,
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

    /// The time of a design that [`Self::time`] has checked, when no call finds its X in L2.
    pub fn time_cold(&self, design: Design, evictor: &Evictor) -> Result<f64> {
        let Card { gpu, queue } = self.card;
        let schedule =
            Schedule::new(gpu, self.problem, design)?.context("a design no longer fits")?;
        let launch = |call: u32| {
            let offset = u64::from(call % self.slots) * self.slot_bytes as u64;
            let Operands { x, y, .. } = self.operands;
            let operands = Operands { x: x + offset, y: y + offset, ..self.operands };
            schedule.launch(&operands, self.mailboxes.workspace(), true)
        };
        let launches: Vec<_> = (0..self.calls).map(launch).collect();
        // SAFETY: capturing runs nothing.
        let graph = queue.capture(|| unsafe { queue.enqueue(&launches) })?;
        // SAFETY: each slot of this bench's buffers fits the problem, and every sample waits.
        let replay = || unsafe { queue.replay(&graph) };
        // The first run also uploads the graph.
        replay()?;
        let sample_us = || {
            let interval = evictor.before(|| Ok(queue.time(replay)?))?;
            anyhow::Ok(interval.as_secs_f64() * 1e6 / f64::from(self.calls))
        };
        let us = Data::new([sample_us()?, sample_us()?, sample_us()?]).median();
        self.mailboxes.check()?;
        Ok(us)
    }

    fn checked_graph(&mut self, design: Design) -> Result<Option<Graph>> {
        let Card { gpu, queue } = self.card;
        let Some(schedule) = Schedule::new(gpu, self.problem, design)? else { return Ok(None) };
        let launches = [schedule.launch(&self.operands, self.mailboxes.workspace(), true)];
        let last = self.problem.rows as usize - 1;
        let mut row = vec![0; self.problem.cols as usize * self.problem.output.bytes()];
        self.y.fill(last * row.len(), row.len(), 0xff)?;
        let mut check = || {
            // SAFETY: the operands are this bench's buffers, which fit the problem.
            unsafe { gpu.run(&launches)? };
            self.mailboxes.check()?;
            self.y.read(last * row.len(), &mut row)?;
            if !self.accepted.contains(&row) {
                let dtype = self.problem.output;
                self.reference.check(last, &decode(dtype, &row), oracle_types::storage(dtype))?;
                self.accepted.push(row.clone());
            }
            anyhow::Ok(queue.capture_launches(&launches, self.calls)?)
        };
        check().map(Some).with_context(|| format!("{design:?}"))
    }

    fn sample_us(&self, graph: &Graph) -> Result<f64> {
        // SAFETY: as in `checked_graph`.
        unsafe { graph_time::replay_us(&self.card.queue, graph, self.calls) }
    }
}
