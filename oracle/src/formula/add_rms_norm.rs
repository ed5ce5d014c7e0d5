//! `add_rms_norm`, whose other half is `rms_norm`.

use crate::storage::Storage;

/// The `h` of `add_rms_norm`: `x + residual`, correctly rounded to their type. Its `y` is
/// [`Operation::RmsNorm`](crate::Operation::RmsNorm) of that.
pub fn residual_sum(x: &[f32], residual: &[f32], storage: Storage) -> Vec<f32> {
    let sum = |(&x, &residual): (&f32, &f32)| storage.round(f64::from(x) + f64::from(residual));
    x.iter().zip(residual).map(|pair| sum(pair) as f32).collect()
}
