//! What `rms_norm` and `add_rms_norm` share.

use super::rms::{Rescaled, is_ordinary};
use core::hint::cold_path;
use widerow_engine::math::sqrt;
use widerow_engine::{DType, In, Out, PerColumn, Row, RowOp, Sum};

/// The parameters of a norm.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Params {
    /// Added to the mean square.
    pub eps: f32,
    /// Added to each weight.
    pub weight_offset: f32,
    /// If not zero, the scaled value is rounded to the input's type before it meets the weight.
    pub rounds_before_weight: u32,
}

/// Stores `outputs(v, v / sqrt(mean(v²) + eps) * weight)` of each `v = value(x)`, in one round.
pub(super) fn normalise<O: RowOp>(
    params: &Params,
    mut row: impl Row<O>,
    weight: PerColumn,
    value: impl Fn(In<O>) -> f32,
    outputs: impl Fn(f32, f32) -> Out<O>,
) {
    let Params { eps, weight_offset, rounds_before_weight } = *params;
    let own = row.reduce(|x, _| Sum(value(x) * value(x)));
    let weights = row.fetch(weight, 1.0);
    let Sum(energy) = row.all_merge(own);
    let mean_square = row.mean(energy) + eps;

    let weigh = |scaled, weight: f32, dtype: DType| {
        let scaled = if rounds_before_weight != 0 { dtype.round(scaled) } else { scaled };
        scaled * (weight + weight_offset)
    };
    let (input, output) = (row.input_type(), row.output_type());
    let mut factors = (1.0 / sqrt(mean_square), 1.0);
    // Rounding to a type that is known only at run time would slow every row of the `f32` kernels.
    if !is_ordinary(mean_square) || rounds_before_weight != 0 && input != output {
        cold_path();
        let mut row = row.reread();
        if !is_ordinary(mean_square) {
            let Rescaled { shift, scale } = Rescaled::of(&mut row, mean_square, eps, &value);
            // Shifting a small value down first would lose it, and the whole scale may be subnormal.
            factors =
                if shift < 1.0 { (scale * (16.0 * shift), 1.0 / 16.0) } else { (shift, scale) };
        }
        let weights = row.fetch(weight, 1.0);
        let y = |v, w| weigh(v * factors.0 * factors.1, w, input);
        return row.store_with(weights, |x, w| outputs(value(x), y(value(x), w)));
    }
    let scale = factors.0;
    // The short kernels of hidden states would feel the options' three instructions.
    if row.is_short_kernel() && weight_offset == 0.0 && rounds_before_weight == 0 {
        row.store_with(weights, |x, w| outputs(value(x), value(x) * scale * w));
    } else {
        row.store_with(weights, |x, w| outputs(value(x), weigh(value(x) * scale, w, output)));
    }
}
