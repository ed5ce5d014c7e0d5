//! `rms_norm`.

use super::{factor_and_scale, values};

/// `x / sqrt(mean(x²) + eps) * weight`
pub fn rms_norm<T: Copy + Into<f64>>(row: &[T], weight: Option<&[T]>, eps: f64) -> Vec<f64> {
    let (factor, scale) = factor_and_scale(row, eps);
    let product = |(column, x): (usize, f64)| {
        let weight: f64 = weight.map_or(1.0, |weight| weight[column].into());
        let normalised = x * factor * scale;
        if x == 0.0 || normalised.is_normal() {
            return normalised * weight;
        }
        // It may have underflowed, and yet be in range once it is weighted.
        let logarithm = x.abs().ln() + factor.ln() + scale.ln() + weight.abs().ln();
        x.signum() * weight.signum() * logarithm.exp()
    };
    values(row).enumerate().map(product).collect()
}
