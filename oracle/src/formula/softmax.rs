//! `softmax`.

use super::{gap, maximum, values};

/// `(x - max(x)) / temperature`; at temperature zero, 0 at the first maximum and -inf elsewhere.
pub fn tempered_arguments<T: Copy + Into<f64>>(row: &[T], temperature: f64) -> Vec<f64> {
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

/// `exp(a) / sum(exp(a))`
pub fn softmax(arguments: Vec<f64>) -> Vec<f64> {
    let exponentials: Vec<f64> = arguments.into_iter().map(f64::exp).collect();
    let mass: f64 = exponentials.iter().sum();
    exponentials.into_iter().map(|e| e / mass).collect()
}
