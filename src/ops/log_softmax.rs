//! `log_softmax`.

use super::softmax::{Temperature, temper};
use crate::loops::{exp, sum, update};
use crate::{Call, Rows, Vector};
use gpu_kernels::ops::log_softmax::LOG_SOFTMAX;

pub fn call(temperature: Temperature<Vector>, x: Rows, y: Rows) -> Call {
    let (temperature, inputs) = temperature.with(x);
    Call::new(&LOG_SOFTMAX, temperature, inputs, y)
}

#[inline(always)]
pub fn apply(temperature: f32, row: &mut [f32]) {
    temper(row, temperature);
    let log_mass = sum(row, exp).ln() as f32;
    update(row, |argument| argument - log_mass);
}
