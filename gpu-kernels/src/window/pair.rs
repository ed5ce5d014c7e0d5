//! Two f16 values in one register.

use core::ops::{Add, Mul, Neg, Sub};
use widerow_engine::arch::{self, matrix};

/// Two f16 values, the first in the low half. Each operation is rounded and never contracted.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair(pub u32);

impl Pair {
    pub const ZERO: Self = Self(0);

    /// The value with these bits, twice.
    #[inline(always)]
    pub const fn splat(bits: u16) -> Self {
        Self(bits as u32 * 0x1_0001)
    }

    #[inline(always)]
    pub fn narrow(values: [f32; 2]) -> Self {
        Self(arch::narrow_to_f16_pair(values))
    }

    #[inline(always)]
    pub fn widen(self) -> [f32; 2] {
        arch::widen_f16_pair(self.0)
    }

    /// Applies an `f32` function to both values.
    #[inline(always)]
    pub fn map(self, function: impl Fn(f32) -> f32) -> Self {
        let [first, second] = self.widen();
        Self::narrow([function(first), function(second)])
    }

    /// Both pairs' first values, and both pairs' second values.
    #[inline(always)]
    pub fn transpose(self, other: Self) -> [Self; 2] {
        [
            Self(matrix::join(matrix::low(self.0), matrix::low(other.0))),
            Self(matrix::join(matrix::high(self.0), matrix::high(other.0))),
        ]
    }

    /// Each value twice.
    #[inline(always)]
    pub fn spread(self) -> [Self; 2] {
        self.transpose(self)
    }

    /// The first value and +0.
    #[inline(always)]
    pub fn first_only(self) -> Self {
        Self(self.0 & 0xFFFF)
    }

    #[inline(always)]
    pub fn fma(self, factor: Self, addend: Self) -> Self {
        Self(matrix::fma(self.0, factor.0, addend.0))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(matrix::absolute(self.0))
    }

    /// A NaN yields the other operand.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(matrix::maximum(self.0, other.0))
    }

    /// Clamps to `±limit` in one instruction. A NaN that arithmetic made yields `+limit`.
    #[inline(always)]
    pub fn within(self, limit: Self) -> Self {
        Self(matrix::least_magnitude(self.0, limit.0))
    }

    /// The pair of lane `lane() ^ lane_mask`. The whole warp must call it.
    #[inline(always)]
    pub fn shuffle_xor(self, lane_mask: u32) -> Self {
        Self(arch::shuffle_xor(f32::from_bits(self.0), lane_mask).to_bits())
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $instruction:ident),*) => {$(
        impl $operator for Pair {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(matrix::$instruction(self.0, other.0))
            }
        }
    )*};
}
operators!(Add add add, Sub sub subtract, Mul mul multiply);

impl Neg for Pair {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(matrix::negate(self.0))
    }
}
