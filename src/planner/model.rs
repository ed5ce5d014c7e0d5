//! Predicts which design is fastest: a small network over what the design asks of the card.
//!
//! How clusters and blocks fall on multiprocessors makes times too uneven for a formula. The
//! weights come from `python/planner/fit.py`, on searches of an H100.

use super::occupancy::{Occupancy, SCHEDULERS};
use super::{Design, Form, Kind, Problem, Route};
use crate::DType;
use crate::device::Properties;
use gpu_kernels::WARP_LANES;
use gpu_kernels::memory::VECTOR_BYTES;
use std::sync::LazyLock;

const FEATURES: usize = 39;
const HIDDEN: usize = 128;

/// About what an H100's L2 keeps of data that multiprocessors on both of its sides use.
const USEFUL_L2_BYTES: f32 = (32 << 20) as f32;

/// Later waves are out of step already, and a stagger would only make their blocks idle.
const MAX_STAGGERED_WAVES: f32 = 4.0;

/// What the model knows of a design, each scaled to about ±1. Sizes stop at the largest measured.
pub fn features(properties: &Properties, problem: &Problem, design: &Design) -> [f32; FEATURES] {
    let occupancy = Occupancy::of(properties, problem, design);
    let flag = |on: bool| f32::from(u8::from(on));
    let packed = problem.output != DType::F32;
    let steps = match design.form {
        Form::Held(steps) | Form::Narrow(steps) => steps as f32,
        Form::Streamed => 4.0,
    };
    let (rows, vectors) = (problem.rows as f32, problem.vectors().max(1) as f32);
    let (blocks, warps) = (design.blocks_per_row as f32, design.warps as f32);
    let depth = occupancy.depth as f32;
    let mean_depth = occupancy.wave_rows as f32 * blocks / properties.multiprocessors as f32;
    let waves = occupancy.waves;
    let eighths = design.prefetch_eighths.unwrap_or(0) as f32;
    let l2_shares = |rows: f32| rows * vectors * VECTOR_BYTES as f32 / USEFUL_L2_BYTES;
    [
        // The problem, and the kernel.
        flag(problem.kind == Kind::RmsSoftmax),
        flag(problem.kind == Kind::RmsNorm),
        flag(packed),
        flag(!problem.has_whole_vectors()),
        flag(matches!(design.form, Form::Narrow(_))),
        flag(design.route == Route::Cluster),
        flag(design.route == Route::Mailbox),
        steps.log2() / 2.0,
        vectors.log2().min(16.0) / 4.0 - 3.0,
        rows.log2().min(12.0) / 4.0 - 1.0,
        (rows * vectors).log2().clamp(9.0, 26.0) / 4.0 - 4.0,
        // The layout, and how well it fills schedulers and registers.
        blocks.log2() / 3.0,
        warps.log2() / 2.0,
        (design.warps.wrapping_neg() % SCHEDULERS) as f32 / 4.0,
        vectors / (blocks * warps * steps * WARP_LANES as f32),
        // The load on the average and on the busiest multiprocessor.
        (occupancy.room as f32).log2() / 3.0,
        depth.log2() / 2.0,
        mean_depth.log2() / 3.0,
        mean_depth / depth,
        mean_depth.ceil() / depth,
        ((depth * warps / SCHEDULERS as f32).ceil() * steps).log2() / 3.0 - 1.0,
        (depth * vectors / blocks).log2() / 4.0 - 2.0,
        // Waves, and what the last one leaves idle.
        waves.log2().clamp(-1.0, 4.0) / 2.0,
        flag(waves > 1.0),
        flag(waves > 1.0) * (1.0 - waves / waves.ceil()),
        blocks * warps / 128.0,
        occupancy.wave_rows as f32 / occupancy.rows_at_depth as f32,
        // The settings.
        flag(design.spread),
        flag(design.admits_early),
        (design.stagger_cycles as f32 / 4000.0).sqrt(),
        flag(!packed) * (design.pace_cycles as f32 / 250.0).sqrt(),
        flag(design.route == Route::Mailbox) * (design.settle_cycles as f32 / 300.0 - 1.0),
        flag(design.evicts_output),
        eighths.sqrt() / 2.0,
        // What L2 is asked to hold: the rows fetched ahead, and all of X and Y.
        l2_shares(occupancy.wave_rows as f32 * eighths / 8.0).sqrt(),
        (2.0 * l2_shares(rows)).log2().clamp(-1.0, 1.0),
        // Variants of the kernel, and a batch that leaves multiprocessors idle.
        flag(problem.kind == Kind::LogSoftmax),
        flag(problem.output == DType::F16),
        mean_depth.min(1.0),
    ]
}

/// A number that rises with the design's time, for one problem. `None` if the design streams,
/// is not expected to fit, or staggers many waves.
pub(super) fn cost(properties: &Properties, problem: &Problem, design: &Design) -> Option<f64> {
    static WEIGHTS: LazyLock<Vec<f32>> = LazyLock::new(|| {
        const BYTES: &[u8; 4 * ((FEATURES + HIDDEN + 3) * HIDDEN + 1)] =
            include_bytes!("weights.f32");
        BYTES.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    });
    let must_be_resident = design.route == Route::Mailbox && !design.form.takes_further_rows();
    let waves = Occupancy::of(properties, problem, design).waves;
    if design.form == Form::Streamed
        || must_be_resident && waves > 1.0
        || design.stagger_cycles > 0 && waves > MAX_STAGGERED_WAVES
    {
        return None;
    }
    let mut weights = &WEIGHTS[..];
    let first: [_; HIDDEN] = layer(&mut weights, features(properties, problem, design));
    let second: [_; HIDDEN] = layer(&mut weights, first.map(|value| value.max(0.0)));
    let [cost] = layer(&mut weights, second.map(|value| value.max(0.0)));
    Some(cost.into())
}

/// Takes the biases, and then each input's weights, from the front of `weights`.
fn layer<const IN: usize, const OUT: usize>(weights: &mut &[f32], inputs: [f32; IN]) -> [f32; OUT] {
    let (own, rest) = weights.split_at((IN + 1) * OUT);
    *weights = rest;
    let rows = own.as_chunks::<OUT>().0;
    let mut outputs = rows[0];
    for (input, row) in inputs.into_iter().zip(&rows[1..]) {
        outputs.iter_mut().zip(row).for_each(|(output, weight)| *output += input * weight);
    }
    outputs
}
