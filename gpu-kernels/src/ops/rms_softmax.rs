//! `y = softmax((x - max x) / sqrt(mean(x²) + eps))`: one read, two rounds and one write.
//!
//! An `f32` result has the protocol's arithmetic.

use super::rms::{Rescaled, is_ordinary};
use core::hint::cold_path;
use widerow_engine::math::{Divisor, ScaledExp, exp_refined, exp_refined_normal, sqrt};
use widerow_engine::{DType, Maximum, Row, RowOp, Rows, Sum, row_kernel};

/// Its parameter is `eps`.
pub struct RmsSoftmax;

impl RowOp for RmsSoftmax {
    type Params = f32;
    type Inputs = Rows;
    type Outputs = Rows;
    const WIDENS: bool = true;
    const ROUNDS: u32 = 2;

    fn apply(&eps: &f32, mut row: impl Row<Self>) {
        let own = row.reduce(|x, _| (Sum(x * x), Maximum(x)));
        let (Sum(energy), Maximum(maximum)) = row.all_merge(own);
        let mean_square = energy / row.cols() as f32 + eps;
        if !is_ordinary(mean_square) {
            cold_path();
            let mut row = row.reread();
            let Rescaled { shift, scale } = Rescaled::of(&mut row, mean_square, eps, |x| x);
            let exponential = |x| exp_refined((x * shift - maximum * shift) * scale);
            let Sum(mass) = row.all_reduce(|x, _| Sum(exponential(x)));
            return row.store(|x, _| exponential(x) / mass);
        }
        let scale = 1.0 / sqrt(mean_square);

        if row.output_type() != DType::F32 {
            // Rounding to 16 bits hides the cheaper arithmetic's error.
            let exp = ScaledExp::new(scale);
            let reciprocal = 1.0 / row.all_reduce(|x, _| Sum(exp.of(x - maximum))).0;
            return row.store(|x, _| exp.of(x - maximum) * reciprocal);
        }

        // What this flushes to zero is lost in any mass, which is at least 1.
        let exponential = |x| exp_refined_normal((x - maximum) * scale);
        // None of the thread's elements is below minus the root of their energy. Unless the row has
        // an extreme outlier, that proves that nothing on the way to Y underflows.
        let headroom = -Divisor::LEAST_EXPONENT - 1.0 - maximum * scale;
        let moderate = headroom > 0.0 && own.0.0 * scale * scale < headroom * headroom;

        let Sum(mass) = row.all_reduce(|x, _| Sum(exponential(x)));
        if moderate {
            let divisor = Divisor::new(mass);
            row.store(|x, _| divisor.divide(exponential(x)));
        } else {
            cold_path();
            row.reread().store(|x, _| exp_refined((x - maximum) * scale) / mass);
        }
    }
}

row_kernel!(
    /// Its kernels.
    pub RMS_SOFTMAX = RmsSoftmax, [F32, F16, Bf16]
);
