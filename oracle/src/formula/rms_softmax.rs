//! `rms_softmax`, as the arguments of a softmax.

use super::{factor_and_scale, gap, maximum, values};

/// `(x - max(x)) * scale`
pub fn rms_arguments<T: Copy + Into<f64>>(row: &[T], eps: f64) -> Vec<f64> {
    let (maximum, (factor, scale)) = (maximum(row), factor_and_scale(row, eps));
    values(row).map(|x| gap(x, maximum, |it| it * factor * scale)).collect()
}
