//! What rounding to each output type costs.

/// The type in which an output was stored before it was widened to `f32` for checking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// IEEE binary32.
    F32,
    /// IEEE binary16.
    F16,
    /// bfloat16.
    Bf16,
}

impl Storage {
    /// The spacing of values just above one.
    fn epsilon(self) -> f64 {
        match self {
            Self::F32 => f32::EPSILON.into(),
            Self::F16 => 1.0 / 1024.0,
            Self::Bf16 => 1.0 / 128.0,
        }
    }

    pub(crate) fn smallest_normal(self) -> f64 {
        match self {
            Self::F32 | Self::Bf16 => f32::MIN_POSITIVE.into(),
            Self::F16 => 1.0 / 16384.0,
        }
    }

    fn largest_power_of_two(self) -> f64 {
        2.0 / self.smallest_normal()
    }

    /// The spacing of values at `magnitude`. Subnormals are spaced as the smallest normals are.
    pub(crate) fn ulp(self, magnitude: f64) -> f64 {
        let in_range = magnitude.clamp(self.smallest_normal(), self.largest_power_of_two());
        // Infinity's bits are exactly the exponent field.
        let power_of_two = f64::from_bits(in_range.to_bits() & f64::INFINITY.to_bits());
        power_of_two * self.epsilon()
    }

    /// The nearest value of this type, with ties to even.
    pub(crate) fn round(self, value: f64) -> f64 {
        if self.overflows(value.abs()) {
            return f64::INFINITY.copysign(value);
        }
        let ulp = self.ulp(if value.is_nan() { 1.0 } else { value.abs() });
        (value / ulp).round_ties_even() * ulp
    }

    /// Whether `magnitude` rounds to infinity: it is half an ulp or more past the largest value.
    pub(crate) fn overflows(self, magnitude: f64) -> bool {
        magnitude >= self.largest_power_of_two() * (2.0 - self.epsilon() / 2.0)
    }
}
