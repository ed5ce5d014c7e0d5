//! `h = x + residual`, rounded to their type, and `y = rms_norm(h)`: two reads, one round and two
//! writes, and cached weights.

use super::norm::{Params, normalise};
use widerow_engine::{PerColumn, Row, RowOp, Rows, operands, row_kernel};

operands! {
    /// The inputs of [`AddRmsNorm`].
    pub struct Inputs {
        /// A layer's output.
        x: Rows,
        /// What it is added to.
        residual: Rows,
        /// One, if it is left out.
        weight: PerColumn,
    }
}

operands! {
    /// Its outputs.
    pub struct Outputs {
        /// The normalised sum.
        y: Rows,
        /// The sum.
        h: Rows,
    }
}

/// The operation.
pub struct AddRmsNorm;

impl RowOp for AddRmsNorm {
    type Params = Params;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn apply(params: &Params, row: impl Row<Self>) {
        let (weight, dtype) = (row.inputs().weight, row.input_type());
        normalise(params, row, weight, |(x, residual)| dtype.round(x + residual), |h, y| (y, h));
    }
}

row_kernel!(
    /// Its kernels.
    pub ADD_RMS_NORM = AddRmsNorm, [F32, F16, Bf16]
);
