//! `log_softmax`.

/// `a - ln(sum(exp(a)))`
pub fn log_softmax(arguments: Vec<f64>) -> Vec<f64> {
    let log_mass = arguments.iter().map(|a| a.exp()).sum::<f64>().ln();
    arguments.into_iter().map(|a| a - log_mass).collect()
}
