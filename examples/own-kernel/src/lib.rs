//! The entropy of `softmax(x)`, in nats: one read, two rounds, and one number for each row.

#![no_std]

use widerow_engine::math::{exp_quick, ln};
use widerow_engine::{Maximum, PerRow, Ptx, Row, RowOp, Rows, Sum, include_ptx, row_kernel};

pub struct Entropy;

impl RowOp for Entropy {
    type Params = ();
    type Inputs = Rows;
    type Outputs = PerRow<f32>;
    const ROUNDS: u32 = 2;

    fn apply(_: &(), mut row: impl Row<Self>) {
        let Maximum(top) = row.all_reduce(|x, _| Maximum(x));
        let (Sum(mass), Sum(moment)) = row.all_reduce(|x, _| {
            // A masked logit is -inf, and 0 × -inf would be NaN.
            let logit = (x - top).max(f32::MIN);
            let weight = exp_quick(x - top);
            (Sum(weight), Sum(weight * logit))
        });
        row.emit(ln(mass) - moment / mass);
    }
}

row_kernel!(pub ENTROPY = Entropy, [Bf16, F32]);

pub static PTX: &[Ptx] = include_ptx!();
