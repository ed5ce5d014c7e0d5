//! The library's operations, a row at a time, for any storage type.

use crate::formula;
use crate::input::{InputError, check_not_negative};
use crate::storage::Storage;
use crate::verdict::{
    Expected, Quantity, Verdict, check_length, check_probabilities, check_values,
};

/// What `f32` arithmetic may lose before the result is stored, in `f32` ulps.
///
/// A rounding costs at most half an ulp. This allows 20 of them on any path through a row's sum
/// (a tree over a million terms), 4 ulps for `exp` and `ln`, and 4 roundings in the formula itself.
/// One long sequential sum does not fit, and is not meant to.
const ARITHMETIC_ULPS: f64 = 16.0;

/// An operation over one row of `f32` or `f64`. Give it the parameters as the code under test
/// received them.
///
/// In `Softmax` and `LogSoftmax`, -inf masks an element, and temperature zero puts all mass on the
/// first maximum. A row that holds NaN or +inf, or only -inf, gives all NaN at any temperature.
/// The other two follow IEEE arithmetic, so any non-finite value makes `RmsSoftmax` all NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each formula explains its fields")]
pub enum Operation<'a, T = f32> {
    /// `softmax(x / sqrt(mean(x²) + eps))`
    RmsSoftmax { eps: f64 },
    /// `softmax(x / temperature)`
    Softmax { temperature: f64 },
    /// `ln(softmax(x / temperature))`
    LogSoftmax { temperature: f64 },
    /// `x / sqrt(mean(x²) + eps) * weight`
    RmsNorm { weight: Option<&'a [T]>, eps: f64 },
}

impl<T: Copy + Into<f64>> Operation<'_, T> {
    /// The float64 answer for `row`, which holds the input exactly.
    pub fn reference(&self, row: &[T]) -> Result<RowReference, InputError> {
        self.check_parameters(row.len())?;
        let (kind, values) = match *self {
            Self::RmsSoftmax { eps } => {
                (Kind::Probability, formula::softmax(formula::rms_arguments(row, eps)))
            }
            Self::Softmax { temperature } => {
                (Kind::Probability, formula::softmax(formula::tempered_arguments(row, temperature)))
            }
            Self::LogSoftmax { temperature } => (
                Kind::LogProbability,
                formula::log_softmax(formula::tempered_arguments(row, temperature)),
            ),
            Self::RmsNorm { weight, eps } => (Kind::Product, formula::rms_norm(row, weight, eps)),
        };
        Ok(RowReference { kind, values, doubts: Vec::new() })
    }

    fn check_parameters(&self, cols: usize) -> Result<(), InputError> {
        match *self {
            Self::RmsNorm { weight: Some(weight), .. } if weight.len() != cols => {
                Err(InputError::WeightLength { weights: weight.len(), cols })
            }
            Self::RmsSoftmax { eps } | Self::RmsNorm { eps, .. } => check_not_negative("eps", eps),
            Self::Softmax { temperature } | Self::LogSoftmax { temperature } => {
                check_not_negative("the temperature", temperature)
            }
        }
    }
}

/// How errors reach an output.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Probability,
    LogProbability,
    Product,
}

impl Kind {
    /// The error allowed in a finite `value` while it is still an `f32`.
    fn arithmetic_error(self, value: f64) -> f64 {
        // In `a - ln(mass)` neither term is larger than the result, so their relative errors carry
        // over. The logarithm also turns the mass's relative error into an absolute one.
        let log_error = |log: f64| ARITHMETIC_ULPS * f64::from(f32::EPSILON) * (1.0 + log.abs());
        match self {
            Self::LogProbability => log_error(value),
            // `exp` turns that back into a relative error, and may flush a subnormal to zero.
            Self::Probability => value * log_error(value.ln()) + Storage::F32.smallest_normal(),
            // The second term is for subnormals, whose spacing does not shrink with them.
            Self::Product => {
                ARITHMETIC_ULPS * (f64::from(f32::EPSILON) * value.abs() + Storage::F32.ulp(0.0))
            }
        }
    }
}

/// The float64 answer for one row of one [`Operation`].
#[derive(Clone, Debug)]
pub struct RowReference {
    kind: Kind,
    values: Vec<f64>,
    /// Empty, or how far each value may be off because an earlier rounding could go either way.
    doubts: Vec<f64>,
}

impl RowReference {
    /// Turns the answer of an `RmsNorm` without a weight into that of one which rounds to `storage`
    /// and only then multiplies by `weight`.
    #[must_use]
    pub fn rounded_then_weighted(self, storage: Storage, weight: &[f32]) -> Self {
        let range = |(&value, &weight): (&f64, &f32)| {
            let error = if value.is_finite() { self.kind.arithmetic_error(value) } else { 0.0 };
            let [low, high] =
                [value - error, value + error].map(|end| storage.round(end) * f64::from(weight));
            ((low + high) / 2.0, (high - low).abs() / 2.0)
        };
        let (values, doubts) = self.values.iter().zip(weight).map(range).unzip();
        Self { kind: self.kind, values, doubts }
    }

    /// The answer.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Judges an output that was stored as `storage`. `row` only labels a mismatch.
    ///
    /// `f32` probabilities are held to the protocol's tolerances. Anything else must be the correct
    /// rounding, subnormals and overflow included, of a value within 16 `f32` ulps of the answer.
    /// Non-finite values must match in class and sign, and a masked probability must be zero.
    pub fn check(&self, row: usize, got: &[f32], storage: Storage) -> Verdict {
        check_length(Quantity::Output, got, self.values.len())?;
        let doubt = |col| self.doubts.get(col).copied().unwrap_or(0.0);
        let expected =
            self.values.iter().enumerate().map(|(col, &y)| self.expected(y, doubt(col), storage));
        // A row of probabilities is NaN everywhere or nowhere.
        let sums_to_one =
            self.kind == Kind::Probability && self.values.first().is_some_and(|y| !y.is_nan());
        if sums_to_one && storage == Storage::F32 {
            check_probabilities(row, got, expected)
        } else {
            check_values(Quantity::Output, row, got, storage, expected)
        }
    }

    fn expected(&self, value: f64, doubt: f64, storage: Storage) -> Expected {
        match (self.kind, storage) {
            _ if !value.is_finite() => Expected::exactly(value),
            (Kind::Probability, _) if value == 0.0 => Expected::exactly(value),
            (Kind::Probability, Storage::F32) => Expected::probability(value),
            (kind, _) => {
                let rounding = storage.ulp(value.abs() + doubt) / 2.0;
                Expected::within(value, kind.arithmetic_error(value) + doubt + rounding)
            }
        }
    }
}
