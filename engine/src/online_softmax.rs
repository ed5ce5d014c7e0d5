//! A row's maximum and the sum of its exponentials, in one round. Each warp sums from its own
//! maximum, and the round rebases the sums on the row's.

use crate::exchange::Rule;
use crate::math::ScaledExp;
use crate::reduce::{self, Lanes};
use crate::{Maximum, Reduction, Sum};

/// A maximum, and the sum of exponentials measured from it.
pub type Mass = (Maximum, Sum);

/// What to subtract from elements with that maximum. If all are masked, any finite base gives them
/// no mass.
pub fn base_of(maximum: f32) -> f32 {
    if maximum == f32::NEG_INFINITY { 0.0 } else { maximum }
}

/// Merges masses.
#[derive(Clone, Copy)]
pub struct Rebased(pub ScaledExp);

impl Rebased {
    /// What turns exponentials measured from one maximum into those of a greater one.
    fn factor(self, from: f32, to: f32) -> f32 {
        // Both may be -inf.
        if from.to_bits() == to.to_bits() { 1.0 } else { self.0.of(from - to) }
    }

    /// A part's sum, measured from the maximum of the whole.
    pub fn sum_from(self, Maximum(whole): Maximum, (Maximum(own), Sum(sum)): Mass) -> Sum {
        Sum(sum * self.factor(own, whole))
    }
}

impl Rule<Mass> for Rebased {
    fn combine<const PARTS: usize>(self, parts: [Mass; PARTS], lanes: impl Lanes) -> Mass {
        let maximum = reduce::tree(parts.map(|part| part.0)).across(lanes);
        (maximum, reduce::tree(parts.map(|part| self.sum_from(maximum, part))).across(lanes))
    }
}

/// What [`Row::online_softmax`](crate::Row::online_softmax) has found.
#[derive(Clone, Copy)]
pub struct OnlineSoftmax {
    /// The greatest logit, or NaN if there is one.
    pub maximum: f32,
    /// The sum of `e^(rate·(logit - maximum))`. It is NaN if a logit is NaN or +inf, or all are -inf.
    pub mass: f32,
    exp: ScaledExp,
    base: f32,
    scale: f32,
}

impl OnlineSoftmax {
    /// `kept` is the maximum of the exponentials that the thread still holds, if it does.
    pub(crate) fn new(
        exp: ScaledExp,
        (Maximum(maximum), Sum(sum)): Mass,
        kept: Option<f32>,
    ) -> Self {
        let mass = if sum > 0.0 { sum } else { f32::NAN };
        let (base, factor) = match kept {
            Some(own) => (base_of(own), Rebased(exp).factor(own, maximum)),
            None => (maximum, 1.0),
        };
        Self { maximum, mass, exp, base, scale: factor * (1.0 / mass) }
    }

    /// The probability of a logit that a closure of this thread was given. Where there is room, its
    /// exponential has stayed in a register, and this is one multiplication.
    pub fn probability(&self, logit: f32) -> f32 {
        self.exp.of(logit - self.base) * self.scale
    }
}
