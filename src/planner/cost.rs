//! Ranks designs: each has some traits, and a table says what each trait costs at four sizes of batch.
//!
//! The sizes are those at which a call is bound by latency, by the multiprocessors, by L2 and by
//! device memory. Between them the costs are interpolated. Only differences between the designs of
//! one problem mean anything.

use super::occupancy::{Occupancy, SCHEDULERS};
use super::table::COSTS;
use super::{Design, Form, Problem, Route};
use crate::device::Properties;
use std::array;
use std::iter::zip;
use widerow_engine::WARP_LANES;
use widerow_engine::launch::MAX_BLOCK_WARPS;

/// The table's sizes: the base-two logarithms of the bytes read and written, for each multiprocessor.
const SIZES: [f32; 4] = [9.0, 14.0, 17.0, 20.0];
/// A block that reads less than this ends sooner than the card can start the next.
const SMALL_BLOCK_BYTES: f32 = 4096.0;
const TRAITS: usize = 32;

/// A number for each trait and size.
pub type Table = [[f32; SIZES.len()]; TRAITS];

/// What is known of a design before it runs.
pub struct Traits {
    /// Each trait's name, and how much of it the design has. Counts are logarithms.
    pub amounts: [(&'static str, f32); TRAITS],
    /// How near the problem is to each size. These sum to one.
    pub nearness: [f32; SIZES.len()],
}

impl Traits {
    /// Those of a design whose kernel takes that many registers. `None` if it cannot run.
    pub fn of(
        properties: &Properties,
        problem: &Problem,
        design: &Design,
        registers: u32,
    ) -> Option<Self> {
        let Occupancy { waves, depth } = Occupancy::of(properties, problem, design, registers)?;
        let Design { form, route, blocks_per_row, warps, lanes, staged_steps, .. } = *design;
        let (signature, multiprocessors) =
            (problem.op.signature, properties.multiprocessors as f32);
        let (rows, threads) = (problem.rows as f32, design.row_threads() as f32);
        let (inputs, per_vector) = (signature.matrices_in(), problem.output.per_vector() as f32);

        // A thread's vectors of one input: those of the row, those that it can load at once, and
        // those that it spends instructions on.
        let filled = problem.cols as f32 / per_vector / threads;
        let piece = match form {
            Form::Scalar => form.edges() as f32 / per_vector,
            _ => form.steps(inputs) as f32,
        };
        let streams = form == Form::Streamed;
        let steps = if streams { (filled / piece).ceil() * piece } else { piece };
        let work = steps * inputs as f32;

        let in_warp = route == Route::Warp;
        let block_rows = (warps * WARP_LANES) as f32 / threads;
        let busiest_rows = block_rows
            * match route == Route::Mailbox || waves <= 1.0 {
                true => waves.ceil() * depth as f32,
                false => (rows / block_rows / multiprocessors).ceil(),
            };
        let resident_warps = (depth * warps) as f32;
        let scheduler_work = (depth * warps).div_ceil(SCHEDULERS) as f32 * work * waves.ceil();
        let block_bytes = block_rows * problem.row_bytes_in() as f32;
        let rounds = problem.op.rounds as f32;
        let rereads = rounds + signature.matrices_out().min(1) as f32 - 1.0;
        let unstaged = (1.0 - staged_steps as f32 / filled).max(0.0);

        let log = |count: u32| (count as f32).log2();
        let when = |holds: bool, amount: f32| if holds { amount } else { 0.0 };
        let (in_cluster, in_mailboxes) = (route == Route::Cluster, route == Route::Mailbox);
        let amounts = [
            ("a thread's work", work.log2()),
            ("the same in 16 bits", when(problem.output.bytes() == 2, work.log2())),
            ("the same beside a weight", when(signature.has_weight(), work.log2())),
            ("the busiest scheduler's work", (1.0 + scheduler_work / 8.0).log2()),
            ("the busiest multiprocessor's", (1.0 + busiest_rows * threads * work / 512.0).log2()),
            ("its rows over the mean", (busiest_rows * multiprocessors / rows).log2()),
            ("loads in flight on it", (resident_warps * filled.min(piece) * inputs as f32).log2()),
            ("blocks on it", log(depth)),
            ("several waves", when(waves > 1.0, 1.0)),
            ("waves", waves.max(1.0).log2()),
            (
                "small blocks in waves",
                when(waves > 1.0, SMALL_BLOCK_BYTES / block_bytes).log2().max(0.0),
            ),
            ("a block's warps", log(warps)),
            ("the same with many rows", when(in_warp, log(warps))),
            ("one warp", when(warps == 1, 1.0)),
            ("the most warps", when(warps == MAX_BLOCK_WARPS, 1.0)),
            ("the most with many rows", when(warps == MAX_BLOCK_WARPS && in_warp, 1.0)),
            (
                "warps uneven over schedulers",
                when(warps > SCHEDULERS && warps % SCHEDULERS != 0, 1.0),
            ),
            ("rounds in a cluster", when(in_cluster, rounds)),
            ("its blocks", when(in_cluster, rounds * log(blocks_per_row))),
            ("over 64 warps in it", when(in_cluster && blocks_per_row * warps > 64, 1.0)),
            ("mailboxes", when(in_mailboxes, 1.0)),
            ("their further rounds", when(in_mailboxes, rounds - 1.0)),
            ("their blocks", when(in_mailboxes, log(blocks_per_row))),
            ("streaming", when(streams, 1.0)),
            ("its warps in a block", when(streams, log(warps))),
            ("its warps on a multiprocessor", when(streams, resident_warps.log2())),
            ("its use of shared memory", when(staged_steps > 0, 1.0)),
            ("its reads of the row again", when(streams, unstaged * rereads)),
            ("the largest held form", when(form == Form::Held(16), 1.0)),
            ("a short kernel", when(matches!(form, Form::Narrow(_) | Form::Packed(_)), 1.0)),
            ("an element at a time", when(form == Form::Scalar, 1.0)),
            (
                "steps that split cache lines",
                when(in_warp, (2.0 - log(lanes)).max(0.0) * steps.log2()),
            ),
        ];

        let bytes = rows * (problem.row_bytes_in() + problem.row_bytes_out()) as f32;
        let size = (bytes / multiprocessors).log2();
        let past = |index: usize| match (SIZES.get(index.wrapping_sub(1)), SIZES.get(index)) {
            (Some(low), Some(high)) => ((size - low) / (high - low)).clamp(0.0, 1.0),
            (low, _) => when(low.is_none(), 1.0),
        };
        Some(Self { amounts, nearness: array::from_fn(|index| past(index) - past(index + 1)) })
    }

    /// The design's cost, by that table.
    pub fn cost_by(&self, table: &Table) -> f32 {
        let each = |costs: &[f32; 4]| zip(costs, self.nearness).map(|(a, b)| a * b).sum::<f32>();
        zip(self.amounts, table).map(|((_, amount), costs)| amount * each(costs)).sum()
    }

    /// Its cost by the planner's own table.
    pub fn cost(&self) -> f32 {
        self.cost_by(&COSTS)
    }
}
