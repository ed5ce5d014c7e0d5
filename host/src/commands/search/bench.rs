//! One problem's buffers, on which designs are checked and then timed.

use super::problems::{Case, Op};
use crate::measure::backend::Card;
use crate::measure::evictor::Evictor;
use crate::measure::oracle_types;
use anyhow::{Context, Result, ensure};
use gpu_kernels::probe::{NEIGHBOUR, Neighbour};
use oracle::{Fixture, Operation, PROTOCOL_EPS, RowReference};
use statrs::statistics::{Data, Median};
use widerow::device::{Buffer, Device, Geometry, Graph, Launch};
use widerow::planner::{Design, Problem, Schedule, Workspace};
use widerow::{AddRmsNorm, DType, Kind, Rows, Vector, bf16, f16};

/// The rows repeat after this many.
const DISTINCT_ROWS: usize = 3;
const MAX_COLS: u32 = 1 << 24;
const TEMPERATURE: f32 = 0.7;
/// A design that takes this much longer than the best so far gets one sample only.
const HOPELESS_RATIO: f64 = 1.2;
const SLOT_ALIGNMENT_BYTES: usize = 512;
const NEIGHBOUR_THREADS: u32 = 256;

/// A design's microseconds for each call.
#[derive(Clone, Copy)]
pub struct Timed {
    pub design: Design,
    /// When it follows itself.
    pub warm_us: f64,
    /// What it adds between another library's kernel that writes X and one that reads Y.
    pub between_us: f64,
}

impl Timed {
    /// What the planner is to minimise.
    pub fn total_us(&self) -> f64 {
        self.warm_us + self.between_us
    }
}

/// The graphs of the two times.
struct Graphs {
    warm: Graph,
    between: Graph,
}

pub struct Bench<'a> {
    card: &'a Card,
    case: Case,
    problem: Problem,
    /// Each has a matrix for every slot. An operation with two inputs adds X to a copy of it.
    inputs: Vec<Buffer>,
    outputs: Vec<Buffer>,
    weight: Buffer,
    /// What the neighbours copy X from, and Y to.
    ends: [Buffer; 2],
    workspace: Workspace,
    /// That of the last row, which a design that stops short leaves unwritten.
    reference: RowReference,
    /// Forms of that row that the oracle has passed. Many designs give the same bits.
    accepted: Vec<Vec<u8>>,
    calls: u32,
    /// Cold calls rotate through this many inputs and outputs, that far apart.
    slots: u32,
    slot_bytes: usize,
    /// What the neighbours take without a call between them.
    neighbours_us: f64,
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

fn scalar(kind: Kind) -> f32 {
    match kind {
        Kind::RmsSoftmax | Kind::RmsNorm => PROTOCOL_EPS as f32,
        Kind::Softmax | Kind::LogSoftmax => TEMPERATURE,
    }
}

fn median(samples: impl IntoIterator<Item = Result<f64>>) -> Result<f64> {
    Ok(Data::new(samples.into_iter().collect::<Result<Vec<_>>>()?).median())
}

impl<'a> Bench<'a> {
    /// Only a bench that is made `for_cold` has room for [`Self::time_cold`].
    pub fn new(card: &'a Card, case: Case, for_cold: bool) -> Result<Self> {
        let problem @ Problem { op, input: dtype, rows, cols, .. } = case.problem();
        ensure!(cols <= MAX_COLS, "a search takes rows of at most {MAX_COLS} columns");
        let (rows, row_bytes) = (rows as usize, cols as usize * dtype.bytes());
        let slot_bytes = (rows * row_bytes).next_multiple_of(SLOT_ALIGNMENT_BYTES);
        let calls = ((256 << 20) / slot_bytes).clamp(2, 24);
        // Either no slot is used twice in a graph, or four times L2 passes between its uses.
        let past_l2 = (2 * card.gpu.properties().l2_bytes as usize).div_ceil(slot_bytes);
        let slots = if for_cold { calls.min(past_l2) } else { 1 };
        let allocate = |count| {
            (0..count).map(|_| card.gpu.allocate(slots * slot_bytes)).collect::<Result<Vec<_>, _>>()
        };
        let (inputs, outputs) =
            (allocate(op.signature.matrices_in())?, allocate(op.signature.matrices_out())?);
        let ends = [card.gpu.allocate(slot_bytes)?, card.gpu.allocate(slot_bytes)?];

        let pattern =
            encode(dtype, Fixture::Random.generate(DISTINCT_ROWS, cols as usize, 1).values());
        let pattern_row = |row: usize| &pattern[row % DISTINCT_ROWS * row_bytes..][..row_bytes];
        let block = pattern.repeat((4_usize << 20).div_ceil(pattern.len()));
        for buffer in inputs.iter().chain(&ends[..1]) {
            for start in (0..buffer.bytes()).step_by(block.len()) {
                buffer.write(start, &block[..block.len().min(buffer.bytes() - start)])?;
            }
        }

        let (weight, mut last) =
            (decode(dtype, pattern_row(1)), decode(dtype, pattern_row(rows - 1)));
        let operation = match case.op.kind() {
            Some(kind) => oracle_types::operation(kind, scalar(kind).into(), Some(&weight)),
            None => {
                last.iter_mut().for_each(|x| *x *= 2.0);
                Operation::RmsNorm { weight: Some(&weight[..]), eps: PROTOCOL_EPS }
            }
        };
        let mut bench = Self {
            card,
            case,
            problem,
            inputs,
            outputs,
            weight: Buffer::upload(&card.gpu, pattern_row(1))?,
            ends,
            workspace: Workspace::new(&card.gpu)?,
            reference: operation.reference(&last)?,
            accepted: Vec::new(),
            calls: calls as u32,
            slots: slots as u32,
            slot_bytes,
            neighbours_us: 0.0,
            best_us: f64::INFINITY,
        };
        let graph = card.queue.capture_launches(&bench.neighbours(), bench.calls)?;
        bench.neighbours_us = median((0..9).map(|_| bench.sample_us(&graph)))?;
        Ok(bench)
    }

    /// Quick times, if the design fits the card.
    pub fn time(&mut self, design: Design) -> Result<Option<Timed>> {
        let Some(graphs) = self.checked_graphs(design)? else { return Ok(None) };
        let mut samples = vec![self.sample(design, &graphs)?];
        if samples[0].total_us() < HOPELESS_RATIO * self.best_us {
            samples.extend([self.sample(design, &graphs)?, self.sample(design, &graphs)?]);
        }
        let timed = middle(&samples);
        self.best_us = self.best_us.min(timed.total_us());
        Ok(Some(timed))
    }

    /// Careful times for designs that are known to fit.
    pub fn time_in_turns(&mut self, designs: &[Design]) -> Result<Vec<Timed>> {
        let graphs = |&design| self.checked_graphs(design)?.context("a design no longer fits");
        let graphs = designs.iter().map(graphs).collect::<Result<Vec<_>>>()?;
        let mut samples = vec![Vec::new(); designs.len()];
        for _ in 0..7 {
            for ((&design, graphs), samples) in designs.iter().zip(&graphs).zip(&mut samples) {
                samples.push(self.sample(design, graphs)?);
            }
        }
        Ok(samples.iter().map(|samples| middle(samples)).collect())
    }

    /// The time of a design that [`Self::time`] has checked, when no call finds its X in L2.
    pub fn time_cold(&self, design: Design, evictor: &Evictor) -> Result<f64> {
        let Card { gpu, queue } = self.card;
        let schedule =
            Schedule::new(gpu, self.problem, design)?.context("a design no longer fits")?;
        let launches = (0..self.calls).map(|call| self.launch(&schedule, call % self.slots));
        let graph = queue.capture_launches(&launches.collect::<Result<Vec<_>>>()?, 1)?;
        // SAFETY: each slot of this bench's buffers fits the problem, and every sample waits.
        let replay = || unsafe { queue.replay(&graph) };
        // The first run also uploads the graph.
        replay()?;
        let sample_us = |_| {
            let interval = evictor.before(|| Ok(queue.time(replay)?))?;
            Ok(interval.as_secs_f64() * 1e6 / f64::from(self.calls))
        };
        let us = median((0..3).map(sample_us))?;
        self.workspace.check()?;
        Ok(us)
    }

    fn launch(&self, schedule: &Schedule, slot: u32) -> Result<Launch> {
        let Problem { input: dtype, cols, .. } = self.problem;
        let offset = u64::from(slot) * self.slot_bytes as u64;
        let rows = |buffers: &[Buffer], index: usize| {
            Rows::new(buffers[index].address() + offset, cols.into(), dtype)
        };
        // SAFETY: the buffer holds a row, and outlives the bench's launches.
        let weight = Some(unsafe { Vector::from_raw(self.weight.address(), cols as usize, dtype) });
        let call = match self.case.op.kind() {
            Some(kind) => {
                let weight = weight.filter(|_| matches!(self.case.op, Op::RmsNorm));
                widerow::Op::from_parameters(kind, scalar(kind), weight)
                    .call(rows(&self.inputs, 0), rows(&self.outputs, 0))
            }
            None => AddRmsNorm::new(weight, PROTOCOL_EPS as f32).call(
                [0, 1].map(|index| rows(&self.inputs, index)),
                [0, 1].map(|index| rows(&self.outputs, index)),
            ),
        };
        Ok(schedule.launch(&call, self.workspace.mailboxes(), true)?)
    }

    /// A kernel that writes X, and one that reads Y.
    fn neighbours(&self) -> [Launch; 2] {
        let vectors = (self.slot_bytes / 16) as u32;
        let geometry = Geometry::new(vectors.div_ceil(NEIGHBOUR_THREADS), NEIGHBOUR_THREADS);
        [(&self.ends[0], &self.inputs[0]), (&self.outputs[0], &self.ends[1])].map(|(from, to)| {
            Launch::new(
                NEIGHBOUR,
                geometry,
                Neighbour { from: from.global(), to: to.global(), vectors },
            )
        })
    }

    fn checked_graphs(&mut self, design: Design) -> Result<Option<Graphs>> {
        let Card { gpu, queue } = self.card;
        let Some(schedule) = Schedule::new(gpu, self.problem, design)? else { return Ok(None) };
        let (launch, [writer, reader]) = (self.launch(&schedule, 0)?, self.neighbours());
        let (y, last) = (&self.outputs[0], self.problem.rows as usize - 1);
        let mut row = vec![0; self.problem.cols as usize * self.problem.output.bytes()];
        y.fill(last * row.len(), row.len(), 0xff)?;
        let mut check = || {
            // SAFETY: the operands are this bench's buffers, which fit the problem.
            unsafe { gpu.run(&[launch])? };
            self.workspace.check()?;
            y.read(last * row.len(), &mut row)?;
            if !self.accepted.contains(&row) {
                let dtype = self.problem.output;
                self.reference.check(last, &decode(dtype, &row), oracle_types::storage(dtype))?;
                self.accepted.push(row.clone());
            }
            let warm = queue.capture_launches(&[launch], self.calls)?;
            anyhow::Ok(Graphs {
                warm,
                between: queue.capture_launches(&[writer, launch, reader], self.calls)?,
            })
        };
        check().map(Some).with_context(|| format!("{design:?}"))
    }

    fn sample(&self, design: Design, graphs: &Graphs) -> Result<Timed> {
        let between_us = self.sample_us(&graphs.between)? - self.neighbours_us;
        Ok(Timed { design, warm_us: self.sample_us(&graphs.warm)?, between_us })
    }

    fn sample_us(&self, graph: &Graph) -> Result<f64> {
        // SAFETY: as in `checked_graphs`.
        Ok(unsafe { self.card.queue.replay_us(graph, self.calls)? })
    }
}

/// The medians of one design's samples.
fn middle(samples: &[Timed]) -> Timed {
    let of = |us: fn(&Timed) -> f64| Data::new(samples.iter().map(us).collect::<Vec<_>>()).median();
    Timed {
        design: samples[0].design,
        warm_us: of(|it| it.warm_us),
        between_us: of(|it| it.between_us),
    }
}
