//! The steps of each operation that need `f64`: the arguments of a softmax, or the whole norm.
//! Their results can be rounded to `f32`. No step overflows or underflows if the result is in
//! range.

/// Independent accumulators, so that the compiler can vectorise a reduction.
const ACCUMULATORS: usize = 8;

/// `(x - max(x)) / temperature`; at temperature zero, 0 at the first maximum and -inf elsewhere.
/// A bad row is left with a NaN, which its softmax then spreads.
pub fn tempered_arguments(x: &[f64], temperature: f64, arguments: &mut [f32]) {
    let maximum = greatest(x, |x| x);
    if temperature == 0.0 {
        fill(arguments, x, |x| if (x - maximum).is_nan() { f64::NAN } else { f64::NEG_INFINITY });
        if let Some(first) = x.iter().position(|&x| x == maximum && x.is_finite()) {
            arguments[first] = 0.0;
        }
    } else if maximum > 1.0 {
        // `x - maximum` could overflow, but the difference of their halves cannot. Halving loses
        // only subnormal bits, which do not matter beside a maximum above 1.
        fill(arguments, x, |x| (0.5 * x - 0.5 * maximum) / temperature * 2.0);
    } else {
        fill(arguments, x, |x| (x - maximum) / temperature);
    }
}

/// `(x - max(x)) / sqrt(mean(x²) + eps)`
pub fn rms_arguments(x: &[f64], eps: f64, arguments: &mut [f32]) {
    let (factor, scale) = factor_and_scale(x, eps);
    let maximum = greatest(x, |x| x) * factor;
    fill(arguments, x, |x| (x * factor - maximum) * scale);
}

/// `x / sqrt(mean(x²) + eps) * weight`
pub fn rms_norm(x: &[f64], weight: Option<&[f64]>, eps: f64, y: &mut [f32]) {
    let (factor, scale) = factor_and_scale(x, eps);
    let Some(weight) = weight else { return fill(y, x, |x| x * factor * scale) };
    for ((y, &x), &weight) in y.iter_mut().zip(x).zip(weight) {
        // If `x * factor` underflows, apply the weight first: a huge one can bring the product back
        // into range.
        let underflows = (x * factor).abs() < f64::MIN_POSITIVE;
        let (first, last) = if underflows { (weight, 1.0) } else { (1.0, weight) };
        *y = (x * first * factor * scale * last) as f32;
    }
}

/// `1 / sqrt(mean(x²) + eps)` as a product. The factor is a power of two that brings the row, or
/// the root of `eps` if that is larger, near enough to 1 to be squared.
fn factor_and_scale(x: &[f64], eps: f64) -> (f64, f64) {
    let size =
        greatest(x, f64::abs).max(eps.sqrt()).clamp(f64::MIN_POSITIVE, f64::MIN_POSITIVE.recip());
    // Infinity's bits are exactly the exponent field.
    let factor = f64::from_bits(size.to_bits() & f64::INFINITY.to_bits()).recip();
    let energy: f64 = fold_unrolled(x, 0.0, |sum, x| sum + (x * factor).powi(2)).iter().sum();
    (factor, (energy / x.len() as f64 + eps * factor * factor).sqrt().recip())
}

/// Skips NaN.
fn greatest(x: &[f64], measure: impl Fn(f64) -> f64) -> f64 {
    let larger = |best: f64, x: f64| if x > best { x } else { best };
    let partials = fold_unrolled(x, f64::NEG_INFINITY, |best, x| larger(best, measure(x)));
    partials.into_iter().fold(f64::NEG_INFINITY, larger)
}

fn fold_unrolled(x: &[f64], start: f64, step: impl Fn(f64, f64) -> f64) -> [f64; ACCUMULATORS] {
    let mut partials = [start; ACCUMULATORS];
    let (vectors, tail) = x.as_chunks::<ACCUMULATORS>();
    for vector in vectors {
        partials.iter_mut().zip(vector).for_each(|(partial, &x)| *partial = step(*partial, x));
    }
    partials.iter_mut().zip(tail).for_each(|(partial, &x)| *partial = step(*partial, x));
    partials
}

fn fill(y: &mut [f32], x: &[f64], function: impl Fn(f64) -> f64) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y = function(x) as f32);
}
