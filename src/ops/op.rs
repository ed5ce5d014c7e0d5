//! The operations from one matrix to another, as one type.

use super::{NormOptions, Temperature, log_softmax, rms_norm, rms_softmax, softmax};
use crate::error::check_scalar;
use crate::{Call, DType, Error, Layout, Result, Rows, Vector};
use gpu_kernels::ops as kernels;
use widerow_engine::Compiled;

/// An [`Op`] without its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// [`Op::RmsSoftmax`].
    RmsSoftmax,
    /// [`Op::Softmax`].
    Softmax,
    /// [`Op::LogSoftmax`].
    LogSoftmax,
    /// [`Op::RmsNorm`] and [`Op::RmsNormWith`].
    RmsNorm,
}

impl Kind {
    /// Its kernels, for the planner.
    pub const fn compiled(self) -> &'static Compiled {
        match self {
            Self::RmsSoftmax => kernels::rms_softmax::RMS_SOFTMAX.compiled(),
            Self::Softmax => kernels::softmax::SOFTMAX.compiled(),
            Self::LogSoftmax => kernels::log_softmax::LOG_SOFTMAX.compiled(),
            Self::RmsNorm => kernels::rms_norm::RMS_NORM.compiled(),
        }
    }
}

/// What is computed over each row, in `f32` whatever the storage type. Every finite row gets the
/// formula's value, even where its squares or differences are beyond `f32`.
///
/// `V` is a vector beside the data: `&[f32]` on the CPU, and a [`Vector`] on a card.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Op<V> {
    /// `softmax(x / sqrt(mean(x²) + eps))`. A NaN or an infinity gives a row of NaN.
    RmsSoftmax {
        /// Finite and not negative.
        eps: f32,
    },
    /// `softmax(x / temperature)`.
    ///
    /// -inf masks an element. A row that holds NaN or +inf, or only -inf, becomes NaN.
    Softmax {
        /// What divides `x`.
        temperature: Temperature<V>,
    },
    /// The logarithm of [`Op::Softmax`], under the same rules.
    LogSoftmax {
        /// What divides `x`.
        temperature: Temperature<V>,
    },
    /// `x / sqrt(mean(x²) + eps) * weight`.
    RmsNorm {
        /// One factor for each column.
        weight: Option<V>,
        /// Finite and not negative.
        eps: f32,
    },
    /// [`Op::RmsNorm`], with the weight applied as some family of models does it.
    RmsNormWith {
        /// One factor for each column.
        weight: Option<V>,
        /// Finite and not negative.
        eps: f32,
        /// How it is applied.
        options: NormOptions,
    },
}

impl<V> Op<V> {
    /// The operation of that kind. `scalar` is `eps`, or the temperature of all rows unless there
    /// is a `vector`, which is the weight or the temperature of each.
    #[doc(hidden)]
    pub fn from_parameters(kind: Kind, scalar: f32, vector: Option<V>) -> Self {
        let temperature =
            |each: Option<V>| each.map_or(Temperature::All(scalar), Temperature::PerRow);
        match kind {
            Kind::RmsSoftmax => Self::RmsSoftmax { eps: scalar },
            Kind::Softmax => Self::Softmax { temperature: temperature(vector) },
            Kind::LogSoftmax => Self::LogSoftmax { temperature: temperature(vector) },
            Kind::RmsNorm => Self::RmsNorm { weight: vector, eps: scalar },
        }
    }

    /// Which operation this is, without its parameters.
    pub const fn kind(&self) -> Kind {
        match self {
            Self::RmsSoftmax { .. } => Kind::RmsSoftmax,
            Self::Softmax { .. } => Kind::Softmax,
            Self::LogSoftmax { .. } => Kind::LogSoftmax,
            Self::RmsNorm { .. } | Self::RmsNormWith { .. } => Kind::RmsNorm,
        }
    }

    /// Its weight or its temperatures.
    pub fn vector(&self) -> Option<&V> {
        match self {
            Self::RmsSoftmax { .. } => None,
            Self::Softmax { temperature } | Self::LogSoftmax { temperature } => {
                temperature.vector()
            }
            Self::RmsNorm { weight, .. } | Self::RmsNormWith { weight, .. } => weight.as_ref(),
        }
    }

    /// The same operation with its vector in another place.
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> Op<W> {
        match self {
            Self::RmsSoftmax { eps } => Op::RmsSoftmax { eps },
            Self::Softmax { temperature } => Op::Softmax { temperature: temperature.map(convert) },
            Self::LogSoftmax { temperature } => {
                Op::LogSoftmax { temperature: temperature.map(convert) }
            }
            Self::RmsNorm { weight, eps } => Op::RmsNorm { weight: weight.map(convert), eps },
            Self::RmsNormWith { weight, eps, options } => {
                Op::RmsNormWith { weight: weight.map(convert), eps, options }
            }
        }
    }
}

impl Op<usize> {
    /// Checks the parameters, with the length of the vector in its place, against the rows.
    pub(crate) fn check(self, layout: Layout) -> Result<()> {
        match self {
            Self::RmsSoftmax { eps } => check_scalar("eps", eps),
            Self::Softmax { temperature } | Self::LogSoftmax { temperature } => {
                temperature.check(layout.rows)
            }
            Self::RmsNorm { weight, eps } => NormOptions::PLAIN.check(weight, eps, layout.cols),
            Self::RmsNormWith { weight, eps, options } => options.check(weight, eps, layout.cols),
        }
    }
}

impl Op<&[f32]> {
    /// Replaces the row of that index, which was stored as `input`, with its result.
    #[inline(always)]
    pub(crate) fn apply(self, index: usize, input: DType, row: &mut [f32]) {
        match self {
            Self::RmsSoftmax { eps } => rms_softmax::apply(eps, row),
            Self::Softmax { temperature } => softmax::apply(temperature.of_row(index), row),
            Self::LogSoftmax { temperature } => log_softmax::apply(temperature.of_row(index), row),
            Self::RmsNorm { weight, eps } => {
                rms_norm::apply(weight, eps, NormOptions::PLAIN, input, row)
            }
            Self::RmsNormWith { weight, eps, options } => {
                rms_norm::apply(weight, eps, options, input, row)
            }
        }
    }
}

impl Op<Vector<'_>> {
    /// The call from `x` to `y`.
    pub fn call(self, x: Rows, y: Rows) -> Call {
        match self {
            Self::RmsSoftmax { eps } => rms_softmax::call(eps, x, y),
            Self::Softmax { temperature } => softmax::call(temperature, x, y),
            Self::LogSoftmax { temperature } => log_softmax::call(temperature, x, y),
            Self::RmsNorm { weight, eps } => rms_norm::call(weight, eps, NormOptions::PLAIN, x, y),
            Self::RmsNormWith { weight, eps, options } => {
                rms_norm::call(weight, eps, options, x, y)
            }
        }
    }

    /// Checks what its [`Call`] cannot show.
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub(crate) fn check_on_card(self, layout: Layout) -> Result<()> {
        self.map(|vector| vector.len).check(layout)?;
        match self.vector() {
            Some(&Vector { address: 0, len: 1.., .. }) => {
                Err(Error::InvalidArgument("the vector's address is null".into()))
            }
            Some(&Vector { dtype, .. }) if self.kind() != Kind::RmsNorm && dtype != DType::F32 => {
                Err(Error::InvalidArgument(format!("the temperatures must be f32, not {dtype}")))
            }
            _ => Ok(()),
        }
    }
}
