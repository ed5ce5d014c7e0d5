//! `rms_softmax`.

use super::rms_norm::Scale;
use super::softmax;
use crate::loops::{maximum, update};
use crate::{Call, Rows};
use gpu_kernels::ops::rms_softmax::RMS_SOFTMAX;

pub fn call(eps: f32, x: Rows, y: Rows) -> Call {
    Call::new(&RMS_SOFTMAX, eps, x, y)
}

#[inline(always)]
pub fn apply(eps: f32, row: &mut [f32]) {
    let maximum = maximum(row);
    match Scale::of(row, eps) {
        Scale::Ordinary(scale) => update(row, |x| (x - maximum) * scale),
        Scale::Extreme(scale) => {
            update(row, |x| ((f64::from(x) - f64::from(maximum)) * scale) as f32)
        }
    }
    softmax::from_arguments(row);
}
