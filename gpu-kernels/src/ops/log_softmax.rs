//! `y = ln(softmax(x / temperature))`: one read, one round and one write.

use super::temperature::{Inputs, ORDINARY, store_rare};
use core::hint::cold_path;
use widerow_engine::math::{ln, power_of_two};
use widerow_engine::{Row, RowOp, Rows, row_kernel};

/// Subtracting a lesser maximum from a finite logit cannot overflow.
const HUGE: f32 = power_of_two(103);

/// Its parameter is the temperature of rows that have none of their own.
pub struct LogSoftmax;

impl RowOp for LogSoftmax {
    type Params = f32;
    type Inputs = Inputs;
    type Outputs = Rows;
    const WIDENS: bool = true;

    fn apply(&common: &f32, mut row: impl Row<Self>) {
        let temperature = row.get(row.inputs().temperature).unwrap_or(common);
        let rate = 1.0 / temperature;
        let softmax = row.online_softmax(rate, |x| x);
        if !ORDINARY.contains(&temperature) || softmax.maximum >= HUGE {
            cold_path();
            return store_rare(row.reread(), common, |log_probability| log_probability);
        }
        let log_mass = ln(softmax.mass);
        row.store(|x, _| (x - softmax.maximum) * rate - log_mass);
    }
}

row_kernel!(
    /// Its kernels.
    pub LOG_SOFTMAX = LogSoftmax, [F32, F16, Bf16]
);
