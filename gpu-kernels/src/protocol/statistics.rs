//! The first phase's reduction.

use widerow_engine::{Maximum, Reduction, Sum, arch, plain};

plain! {
    /// The sum of squares and the maximum, reduced together.
    pub struct Statistics {
        pub energy: f32,
        pub maximum: f32,
    }
}

impl Statistics {
    #[inline(always)]
    pub fn of(x: f32) -> Self {
        Self { energy: x * x, maximum: x }
    }
}

impl Reduction for Statistics {
    const EMPTY: Self = Self { energy: <Sum>::EMPTY.0, maximum: <Maximum>::EMPTY.0 };

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        Self {
            energy: self.energy + other.energy,
            maximum: arch::maximum(self.maximum, other.maximum),
        }
    }
}
