//! `y = softmax(x / temperature)`: one read, one round and one write.

use super::temperature::{Inputs, ORDINARY, store_rare};
use core::hint::cold_path;
use widerow_engine::math::{exp_quick, power_of_two};
use widerow_engine::{Row, RowOp, Rows, row_kernel};

/// Its parameter is the temperature of rows that have none of their own.
pub struct Softmax;

impl RowOp for Softmax {
    type Params = f32;
    type Inputs = Inputs;
    type Outputs = Rows;
    const WIDENS: bool = true;

    fn apply(&common: &f32, mut row: impl Row<Self>) {
        let temperature = row.get(row.inputs().temperature).unwrap_or(common);
        // At the greatest rate, only equal logits share mass, unless they are all but zero.
        let greedy = temperature == 0.0;
        let softmax =
            row.online_softmax(if greedy { *ORDINARY.end() } else { 1.0 / temperature }, |x| x);
        let one_hot = softmax.mass == 1.0 && softmax.maximum.abs() > power_of_two(-60);
        let is_rare = if greedy { !one_hot } else { !ORDINARY.contains(&temperature) };
        if is_rare {
            cold_path();
            return store_rare(row.reread(), common, exp_quick);
        }
        row.store(|x, _| softmax.probability(x));
    }
}

row_kernel!(
    /// Its kernels.
    pub SOFTMAX = Softmax, [F32, F16, Bf16]
);
