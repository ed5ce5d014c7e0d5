//! The mean of the rows' losses: their sum over the sum of their targets' weights. One block
//! reads a few words for each row, and adds them in an order that their number fixes.

use core::array::from_fn;
use widerow_engine::launch::MAX_BLOCK_WARPS;
use widerow_engine::memory::Shared;
use widerow_engine::{Integer, List, PerRow, Sum, WARP_LANES, arch, kernel, reduce};

/// The threads of the one block.
pub const THREADS: u32 = MAX_BLOCK_WARPS * WARP_LANES;
/// Its shared memory.
pub const SHARED_BYTES: u32 = MAX_BLOCK_WARPS * 8;

/// Rows that a thread loads together.
const BATCH: usize = 8;

/// Arguments of [`SCORE_MEAN`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Args {
    /// The target of rows that do not count.
    pub ignore_index: i64,
    /// Each row's class.
    pub targets: PerRow<Integer>,
    /// One list of the classes' weights, which are 1 if it is left out.
    pub weight: List<f32>,
    /// If they are left out, their sum counts as 1.
    pub losses: PerRow<f32>,
    /// One float.
    pub mean: PerRow<f32>,
    /// From 0 to 2³¹.
    pub rows: u32,
}

/// What a row adds to the mean's divisor, given how many weights there are. A target out of range
/// counts as the nearest class, and so spoils only its own loss.
pub fn share(
    target: i64,
    ignore_index: i64,
    weights: u32,
    weight: impl FnOnce(u32) -> Option<f32>,
) -> f32 {
    let class = target.min(i64::from(weights) - 1).max(0) as u32;
    if target == ignore_index { 0.0 } else { weight(class).unwrap_or(1.0) }
}

fn mean(&Args { ignore_index, targets, weight, losses, mean, rows }: &Args) {
    arch::wait_for_previous_kernel();
    arch::admit_next_kernel();
    let (mut first, mut sum, mut divisor) = (arch::thread_index(), 0.0, 0.0);
    while first < rows {
        let row = |index: usize| first + index as u32 * THREADS;
        // Loads that need no test are in flight together.
        let within = |index| row(index).min(rows - 1);
        let classes: [i64; BATCH] = from_fn(|index| targets.of_row(within(index)).unwrap_or(0));
        let terms: [f32; BATCH] = from_fn(|index| losses.of_row(within(index)).unwrap_or(0.0));
        for index in 0..BATCH {
            if row(index) < rows {
                sum += f64::from(terms[index]);
                let of_class = |class| weight.get(0, class);
                divisor +=
                    f64::from(share(classes[index], ignore_index, weight.row_len(), of_class));
            }
        }
        first += BATCH as u32 * THREADS;
    }
    let own = (Sum(sum as f32), Sum(divisor as f32));
    let (Sum(sum), Sum(divisor)) = reduce::block(own, Shared::<[u32; 2]>::new(0));
    if arch::thread_index() == 0 {
        mean.set(0, if losses.is_given() { sum } else { 1.0 } / divisor);
    }
}

kernel! {
    /// Takes the mean.
    pub SCORE_MEAN: Args = "score_mean", mean
}
