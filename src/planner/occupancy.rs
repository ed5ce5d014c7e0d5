//! How a design's blocks fall on the card, worked out without loading its kernel.

use super::design::stored;
use super::{Design, Form, Kind, Problem, Route};
use crate::DType;
use crate::device::Properties;

/// Warp schedulers in a multiprocessor.
pub(super) const SCHEDULERS: u32 = 4;
const REGISTERS_PER_LANE: u32 = 512;
const MAX_RESIDENT_BLOCKS: u32 = 32;
const MAX_RESIDENT_CLUSTER_BLOCKS: u32 = 8;

/// A cluster of more than two blocks stays within one of these groups of multiprocessors, which
/// leave out 8 of 132. They give the counts that the driver reports for an H100 and an H200; other
/// cards are taken to be in proportion.
const CLUSTER_GROUPS: [u32; 8] = [8, 16, 16, 16, 16, 16, 18, 18];
const MEASURED_MULTIPROCESSORS: u32 = 132;

pub(super) struct Occupancy {
    /// Blocks that fit on a multiprocessor.
    pub room: u32,
    /// The batch, over the rows that fit on the card.
    pub waves: f32,
    /// Rows in progress at once.
    pub wave_rows: u32,
    /// Blocks on the busiest multiprocessor.
    pub depth: u32,
    /// Rows that would fit at that depth.
    pub rows_at_depth: u32,
}

impl Occupancy {
    pub fn of(properties: &Properties, problem: &Problem, design: &Design) -> Self {
        let Design { form, route, blocks_per_row, warps, .. } = *design;
        let most =
            if route == Route::Cluster { MAX_RESIDENT_CLUSTER_BLOCKS } else { MAX_RESIDENT_BLOCKS };
        let room =
            (REGISTERS_PER_LANE / registers(problem, form) * SCHEDULERS / warps).clamp(1, most);
        let all = properties.multiprocessors;
        let rows_at = |depth: u32| {
            if route != Route::Cluster || blocks_per_row <= 2 {
                return depth * all / blocks_per_row;
            }
            let clusters = |size| depth * size * all / MEASURED_MULTIPROCESSORS / blocks_per_row;
            CLUSTER_GROUPS.map(clusters).iter().sum()
        };
        let resident_rows = rows_at(room).max(1);
        let wave_rows = problem.rows.min(resident_rows.into()) as u32;
        let depth = (1..room).find(|&depth| rows_at(depth) >= wave_rows).unwrap_or(room);
        let waves = problem.rows as f32 / resident_rows as f32;
        Self { room, waves, wave_rows, depth, rows_at_depth: rows_at(depth).max(1) }
    }
}

/// A kernel's limit, unless ptxas 13.0 takes so many fewer that more warps fit.
fn registers(problem: &Problem, form: Form) -> u32 {
    match (form, problem.kind, problem.output == DType::F32) {
        (Form::Narrow(steps), _, plain) => 8 * steps + if plain { 24 } else { 32 },
        (Form::Held(8), Kind::RmsSoftmax | Kind::LogSoftmax, true) => 72,
        _ => form.registers(problem.kind, stored(problem.output)),
    }
}
