//! `y = x / sqrt(mean(x²) + eps) * weight`: one read, one round and one write, and cached weights.

use super::norm::{Params, normalise};
use widerow_engine::{PerColumn, Row, RowOp, Rows, operands, row_kernel};

operands! {
    /// The inputs of [`RmsNorm`].
    pub struct Inputs {
        /// The rows to scale.
        x: Rows,
        /// One, if it is left out.
        weight: PerColumn,
    }
}

/// The operation.
pub struct RmsNorm;

impl RowOp for RmsNorm {
    type Params = Params;
    type Inputs = Inputs;
    type Outputs = Rows;
    const WIDENS: bool = true;

    fn apply(params: &Params, row: impl Row<Self>) {
        let weight = row.inputs().weight;
        normalise(params, row, weight, |x| x, |_, y| y);
    }
}

row_kernel!(
    /// Its kernels.
    pub RMS_NORM = RmsNorm, [F32, F16, Bf16]
);
