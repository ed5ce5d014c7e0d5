//! What `softmax` and `log_softmax` share: their operands, and the rare rows.

use core::ops::RangeInclusive;
use widerow_engine::math::{exp_quick, ln, power_of_two};
use widerow_engine::{ArgMax, PerRow, Row, RowOp, Rows, Sum, operands};

/// Temperatures whose reciprocal is as good as a division.
pub(super) const ORDINARY: RangeInclusive<f32> = power_of_two(-100)..=power_of_two(100);

operands! {
    /// The inputs of a softmax.
    pub struct Inputs {
        /// The logits.
        x: Rows,
        /// If it is left out, the operation's parameter is the temperature of every row.
        temperature: PerRow<f32>,
    }
}

/// Stores `result` of each log-probability, for any temperature and logits, in two rounds and three
/// passes. Zero puts all mass on the first maximum, and a temperature that is not valid gives NaN.
pub(super) fn store_rare<O>(mut row: impl Row<O>, common: f32, result: impl Fn(f32) -> f32)
where
    O: RowOp<Inputs = Inputs, Outputs = Rows>,
{
    // Reading it again spares ordinary rows a register.
    let temperature = row.get(row.inputs().temperature).unwrap_or(common);
    let top = row.all_reduce(ArgMax::new);
    let maximum = top.value();
    let tempered = |x: f32, col| {
        let difference = x - maximum;
        if temperature == 0.0 {
            return if col == top.col() { 0.0 } else { f32::NEG_INFINITY };
        }
        // Where the difference overflows, that of the halves does not.
        let (difference, undo) =
            if difference.is_finite() { (difference, 1.0) } else { (0.5 * x - 0.5 * maximum, 2.0) };
        difference / temperature * undo
    };
    let log_mass = if !maximum.is_finite() || !(0.0..f32::INFINITY).contains(&temperature) {
        f32::NAN
    } else if temperature == 0.0 {
        0.0
    } else {
        ln(row.all_reduce(|x, col| Sum(exp_quick(tempered(x, col)))).0)
    };
    row.store(|x, col| result(tempered(x, col) - log_mass));
}
