//! How many barrier instructions each kernel has. One too many may be a barrier cloned into both
//! arms of a branch, which hangs a GPU, so read the PTX before changing a row.

use super::{Finding, Rule, operation};
use widerow::planner::Route;
use widerow_builder::ptx::{Instruction, Kernel};

/// For kernels that are not of a row operation. The longest matching prefix decides. The columns are:
/// 1. block barriers;
/// 2. cluster barriers, an arrival and a wait counting as one each, where there are clusters;
/// 3. `.release.gpu` atomics;
/// 4. `.acquire.gpu` atomics and `.acq_rel.gpu` fences;
/// 5. `.acquire.gpu` loads. The compiler peels a poll's first turn, so each wait has two.
#[rustfmt::skip]
const EXPECTED: &[(&str, [usize; 5])] = &[
    ("backward_",        [1, 0, 0, 0, 0]),
    ("copy",             [0, 0, 0, 0, 0]),
    ("local1",           [2, 0, 0, 0, 0]),
    ("local2_scan",      [2, 0, 0, 0, 0]),
    ("local3_",          [1, 0, 0, 0, 0]),
    ("local3_normalise", [0, 0, 0, 0, 0]),
    ("local3_recompute", [0, 0, 0, 0, 0]),
    ("logits",           [0, 0, 0, 0, 0]),
    ("nine_",            [0, 0, 0, 0, 0]),
    ("nine_tile_",       [1, 0, 0, 0, 0]),
    ("probe_",           [0, 0, 0, 0, 0]),
    ("retained",         [6, 0, 2, 0, 4]),
    ("row_retained",     [6, 0, 2, 2, 4]),
    ("score_mean",       [1, 0, 0, 0, 0]),
    // A twin adds two block barriers, and an acquire and a release for each phase.
    ("traced_local2_scan",      [4, 0, 1, 1, 0]),
    ("traced_local3_",          [3, 0, 1, 1, 0]),
    ("traced_local3_normalise", [2, 0, 1, 1, 0]),
    ("traced_local3_recompute", [2, 0, 1, 1, 0]),
    ("traced_retained",         [8, 0, 5, 3, 4]),
    ("traced_row_retained",     [8, 0, 5, 5, 4]),
    ("window",                  [1, 0, 0, 0, 0]),
    ("window_",                 [0, 0, 0, 0, 0]),
];

/// The kernels among those that have relaxed atomics, and how many.
const RELAXED: [(&str, usize); 4] =
    [("probe_hold", 2), ("probe_turn", 3), ("row_retained", 4), ("traced_row_retained", 4)];

/// The rounds in the text of each operation, those of its rare paths included.
/// A search's other block barriers count as rounds here.
#[rustfmt::skip]
const ROUNDS: [(&str, usize); 6] = [
    ("add_rms_norm", 2), ("log_softmax", 3), ("rms_norm", 2), ("rms_softmax", 4), ("sample", 54),
    ("softmax", 3),
];

/// The same for the kernels of training.
#[rustfmt::skip]
const TRAINING_ROUNDS: &[(&str, usize)] = &[
    ("score_forward", 1), ("score_forward_shaped", 3), ("score_fused", 1),
    ("score_filtered", 27), ("score_backward_filtered", 0),
    ("score_backward", 0), ("score_backward_shaped", 0), ("rescale", 0),
    ("kl_forward", 1), ("kl_fused", 1), ("kl_backward", 0),
    ("score_merge", 0), ("kl_merge", 0),
    ("backward_softmax", 1), ("backward_rms_softmax", 4),
];

/// The columns of [`EXPECTED`], and the number of relaxed atomics.
fn expected(kernel: &Kernel) -> Option<([usize; 5], usize)> {
    let Some((op, form)) = operation(kernel.name) else {
        let rows = EXPECTED.iter().filter(|(prefix, _)| kernel.name.starts_with(prefix));
        let relaxed = RELAXED.iter().find(|(name, _)| *name == kernel.name).map_or(0, |it| it.1);
        return rows.max_by_key(|(prefix, _)| prefix.len()).map(|&(_, row)| (row, relaxed));
    };
    let (_, rounds) = ROUNDS.iter().chain(TRAINING_ROUNDS).find(|(name, _)| *name == op.name)?;
    // A round has a barrier in the block, and another for a mailbox. Claiming a mailbox takes one
    // atomic, and leaving it another.
    let [block, cluster, mailbox] = [Route::Block, Route::Cluster, Route::Mailbox]
        .map(|route| usize::from(form.has_route(route)));
    Some(([rounds * (block + mailbox), 2 * cluster, 0, 0, 0], 2 * mailbox))
}

pub fn check(kernel: &Kernel) -> Vec<Finding> {
    let found = [
        kernel.count(|step| is_barrier(step) && !step.has("cluster")),
        kernel.count(|step| is_barrier(step) && step.has("cluster")),
        kernel.count(|step| is_atomic(step) && step.has("release") && step.has("gpu")),
        kernel
            .count(|step| (is_atomic(step) || is_fence(step)) && acquires(step) && step.has("gpu")),
        kernel.count(|step| step.is(&["ld"]) && step.has("acquire") && step.has("gpu")),
    ];
    let Some((mut expected, relaxed)) = expected(kernel) else {
        return vec![(Rule::BarrierCount, format!("no row in {}; found {found:?}", file!()))];
    };

    // A kernel that can run in a cluster makes its barriers, even if it takes no round.
    if kernel.count(|step| step.is(&["mbarrier"])) == 0 {
        expected[1] = 0;
    }
    let atomics = kernel.count(|step| is_atomic(step) || is_fence(step));
    let detail =
        format!("{} expects {expected:?}; found {found:?}, {atomics} atomics and fences", file!());
    if found[..2] != expected[..2] || atomics != expected[2] + expected[3] + relaxed {
        vec![(Rule::BarrierCount, detail)]
    } else if found != expected {
        vec![(Rule::BarrierScope, detail)]
    } else {
        Vec::new()
    }
}

fn is_barrier(instruction: &Instruction) -> bool {
    instruction.is(&["bar", "barrier"]) && !instruction.has("warp")
}

fn is_atomic(instruction: &Instruction) -> bool {
    instruction.is(&["atom", "red"]) && !instruction.has("shared")
}

fn is_fence(instruction: &Instruction) -> bool {
    instruction.is(&["fence"]) && !instruction.has("mbarrier_init")
}

/// A fence has to release too.
fn acquires(instruction: &Instruction) -> bool {
    instruction.has(if is_fence(instruction) { "acq_rel" } else { "acquire" })
}
