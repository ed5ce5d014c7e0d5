//! The arithmetic of one row, in float64.
//!
//! Plain sums suffice: over 2^24 terms of one sign they lose at most a relative 2e-9.

/// A mean square in this range has neither overflowed nor lost anything that counts to underflow.
const SAFE_MEAN_SQUARES: std::ops::Range<f64> = 1e-200..1e200;

/// `sum(x²)`
pub(crate) fn energy(row: &[f32]) -> f64 {
    row.iter().map(|&x| f64::from(x) * f64::from(x)).sum()
}

/// `max(x)`, skipping NaN.
pub(crate) fn maximum<T: Copy + Into<f64>>(row: &[T]) -> f64 {
    values(row).fold(f64::NEG_INFINITY, |maximum, x| if x > maximum { x } else { maximum })
}

/// `1 / sqrt(mean(x²) + eps)`
pub(crate) fn rms_scale(row: &[f32], eps: f64) -> f64 {
    let (factor, scale) = factor_and_scale(row, eps);
    factor * scale
}

/// [`rms_scale`] as a product, since for a row of `f64` it may be out of range itself.
fn factor_and_scale<T: Copy + Into<f64>>(row: &[T], eps: f64) -> (f64, f64) {
    let mean_square = |factor: f64| {
        let energy: f64 = values(row).map(|x| (x * factor).powi(2)).sum();
        energy / row.len() as f64 + eps * factor * factor
    };
    match mean_square(1.0) {
        plain if SAFE_MEAN_SQUARES.contains(&plain) => (1.0, 1.0 / plain.sqrt()),
        _ => {
            let size = values(row).map(f64::abs).fold(eps.sqrt(), f64::max);
            let factor = 1.0 / size.clamp(1e-300, 1e300);
            (factor, 1.0 / mean_square(factor).sqrt())
        }
    }
}

/// `x / sqrt(mean(x²) + eps) * weight`
pub(crate) fn rms_norm<T: Copy + Into<f64>>(row: &[T], weight: Option<&[T]>, eps: f64) -> Vec<f64> {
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

/// `(x - max(x)) * scale`
pub(crate) fn rms_arguments<T: Copy + Into<f64>>(row: &[T], eps: f64) -> Vec<f64> {
    let (maximum, (factor, scale)) = (maximum(row), factor_and_scale(row, eps));
    values(row).map(|x| gap(x, maximum, |it| it * factor * scale)).collect()
}

/// `(x - max(x)) / temperature`; at temperature zero, 0 at the first maximum and -inf elsewhere.
pub(crate) fn tempered_arguments<T: Copy + Into<f64>>(row: &[T], temperature: f64) -> Vec<f64> {
    let maximum = maximum(row);
    if maximum.is_infinite() || values(row).any(f64::is_nan) {
        return vec![f64::NAN; row.len()];
    }
    if temperature == 0.0 {
        let first = values(row).position(|x| x == maximum);
        let greedy = |column| {
            if Some(column) == first { 0.0 } else { f64::NEG_INFINITY }
        };
        return (0..row.len()).map(greedy).collect();
    }
    values(row).map(|x| gap(x, maximum, |it| it / temperature)).collect()
}

/// `scaled(x - maximum)`. The difference of finite values overflows only if their signs differ, and
/// then nothing cancels if each is scaled first.
fn gap(x: f64, maximum: f64, scaled: impl Fn(f64) -> f64) -> f64 {
    let difference = x - maximum;
    if difference.is_infinite() && x.is_finite() && maximum.is_finite() {
        std::hint::cold_path();
        return scaled(x) - scaled(maximum);
    }
    scaled(difference)
}

fn values<T: Copy + Into<f64>>(row: &[T]) -> impl Iterator<Item = f64> {
    row.iter().map(|&x| x.into())
}

/// `exp(a) / sum(exp(a))`
pub(crate) fn softmax(arguments: Vec<f64>) -> Vec<f64> {
    let exponentials: Vec<f64> = arguments.into_iter().map(f64::exp).collect();
    let mass: f64 = exponentials.iter().sum();
    exponentials.into_iter().map(|e| e / mass).collect()
}

/// `a - ln(sum(exp(a)))`
pub(crate) fn log_softmax(arguments: Vec<f64>) -> Vec<f64> {
    let log_mass = arguments.iter().map(|a| a.exp()).sum::<f64>().ln();
    arguments.into_iter().map(|a| a - log_mass).collect()
}
