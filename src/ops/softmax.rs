//! `softmax`, and the temperature that its logarithm shares.

use crate::error::{check_len, check_scalar, is_valid_scalar};
use crate::loops::{exp, maximum, sum, update};
use crate::{Call, Result, Rows, Vector};
use gpu_kernels::ops::{softmax::SOFTMAX, temperature::Inputs};
use widerow_engine::PerRow;

/// A softmax's temperature. Zero is greedy: all mass goes to the row's first maximum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Temperature<V> {
    /// The same for every row. A negative, infinite or NaN value is refused.
    All(f32),
    /// One `f32` for each row. A negative, infinite or NaN value makes its row NaN.
    PerRow(V),
}

impl<V> Temperature<V> {
    pub(super) fn vector(&self) -> Option<&V> {
        match self {
            Self::All(_) => None,
            Self::PerRow(each) => Some(each),
        }
    }

    pub(super) fn map<W>(self, convert: impl FnOnce(V) -> W) -> Temperature<W> {
        match self {
            Self::All(temperature) => Temperature::All(temperature),
            Self::PerRow(each) => Temperature::PerRow(convert(each)),
        }
    }
}

impl Temperature<usize> {
    pub(super) fn check(self, rows: usize) -> Result<()> {
        match self {
            Self::All(temperature) => check_scalar("the temperature", temperature),
            Self::PerRow(len) => check_len((len, "temperatures"), (rows, "rows")),
        }
    }
}

impl Temperature<&[f32]> {
    pub(super) fn of_row(self, index: usize) -> f32 {
        match self {
            Self::All(temperature) => temperature,
            Self::PerRow(each) => each[index],
        }
    }
}

impl Temperature<Vector<'_>> {
    /// A kernel's parameter and inputs.
    pub(super) fn with(self, x: Rows) -> (f32, Inputs) {
        match self {
            Self::All(temperature) => (temperature, Inputs { x, temperature: PerRow::ABSENT }),
            Self::PerRow(each) => (1.0, Inputs { x, temperature: PerRow::new(each.address) }),
        }
    }
}

pub fn call(temperature: Temperature<Vector>, x: Rows, y: Rows) -> Call {
    let (temperature, inputs) = temperature.with(x);
    Call::new(&SOFTMAX, temperature, inputs, y)
}

#[inline(always)]
pub fn apply(temperature: f32, row: &mut [f32]) {
    temper(row, temperature);
    from_arguments(row);
}

/// `(x - max(x)) / temperature`. A bad row is left with a NaN, which its mass then spreads.
#[inline(always)]
pub fn temper(row: &mut [f32], temperature: f32) {
    /// Subtracting a lesser maximum from a finite value cannot overflow.
    const HUGE: f32 = 1e31;
    let maximum = maximum(row);
    if !is_valid_scalar(temperature) {
        row.fill(f32::NAN);
    } else if temperature == 0.0 {
        let first = row.iter().position(|&x| x == maximum);
        update(row, |x| if (x - maximum).is_nan() { f32::NAN } else { f32::NEG_INFINITY });
        if let Some(first) = first.filter(|_| maximum.is_finite()) {
            row[first] = 0.0;
        }
    } else if maximum < HUGE {
        update(row, |x| (x - maximum) / temperature);
    } else {
        update(row, |x| ((f64::from(x) - f64::from(maximum)) / f64::from(temperature)) as f32);
    }
}

/// The softmax of values whose maximum is zero.
#[inline(always)]
pub fn from_arguments(row: &mut [f32]) {
    update(row, exp);
    let mass = sum(row, |exponential| exponential) as f32;
    update(row, |exponential| exponential / mass);
}
