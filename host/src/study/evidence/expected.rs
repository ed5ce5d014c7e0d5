//! The number of launches and the memory traffic that each family should have.

use super::harness::Trial;
use crate::study::family::{Role, fast};
use crate::study::record::evidence::Bytes;
use gpu_kernels::protocol::retained::{RELOAD_X, ROUND_TRIP_E};
use widerow::engine::memory::VECTOR_BYTES;
use widerow::planner;

/// The kernels in one call.
pub fn nodes(trial: &Trial) -> usize {
    match (trial.family.name, trial.family.role) {
        ("nine", _) => 9,
        ("local3-materialise" | "local3-recompute", _) => 3,
        ("local2", _) => 2,
        // One for each slab.
        (_, Role::Megakernel) => trial.plan.launches().len(),
        // Two of preprocessing, and the library's own.
        ("cudnn", _) => 3,
        _ => 1,
    }
}

/// What one call reads and writes of its matrices. Summaries and polls come on top.
pub fn logical_traffic(trial: &Trial) -> Option<Bytes> {
    let (candidate, shape) = (&trial.job.workload.candidate, trial.buffers.shape);
    let tiles = u64::from(shape.cols.div_ceil(candidate.tile));
    let [reload, round_trip] =
        [RELOAD_X, ROUND_TRIP_E].map(|bit| (candidate.mask & bit != 0) as u64);
    let (reads, writes) = match trial.family.name {
        "nine" => (6, 3),
        "local3-materialise" => (3, 2),
        "local3-recompute" => (3, 1),
        "local2" => (tiles + 2, 1),
        "local1" => (2 * tiles + 1, 1),
        "retained" | "row_retained" => (1 + reload + round_trip, 1 + round_trip),
        "copy" => (1, 1),
        "fast" => (1, 1),
        _ => return None,
    };
    let matrix = (shape.elements() * size_of::<f32>()) as u64;
    // A streamed row takes two more passes, which read again whatever is not staged.
    let streams = trial.kernels().iter().any(|kernel| kernel.ends_with("streamed"));
    let reread = if streams { 2 * matrix.saturating_sub(staging_bytes(trial)?) } else { 0 };
    Some(Bytes { read: reads * matrix + reread, written: writes * matrix })
}

/// The most of the matrix that the fast kernel can stage in shared memory.
fn staging_bytes(trial: &Trial) -> Option<u64> {
    let shape = trial.buffers.shape;
    let chosen = || planner::choose(trial.harness.device(), fast::problem(shape)).ok();
    let design = trial.job.schedule.or_else(chosen)?.design();
    let vectors = u64::from(design.staged_steps) * u64::from(design.row_threads());
    Some(u64::from(shape.rows) * vectors * u64::from(VECTOR_BYTES))
}
