//! One entry point for each operation, pair of types and form.

use super::held::Held;
use super::rms_norm::RmsNorm;
use super::rms_softmax::RmsSoftmax;
use super::share::Share;
use super::softmax::Softmax;
use super::storage::{Bf16, F16, F32, Stored};
#[cfg(not(sm_90))]
use super::streamed::Streamed;
use super::{Args, Operation, narrow, run};
use crate::Kernel;

/// An operation on rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The protocol's operation.
    RmsSoftmax,
    /// Softmax with a temperature.
    Softmax,
    /// Its logarithm.
    LogSoftmax,
    /// RMS scaling with a weight.
    RmsNorm,
}

/// Where a kernel keeps its row between passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// In registers, at most this many vectors to a thread.
    Held(u32),
    /// Nowhere: each pass reads it again.
    Streamed,
    /// As `Held`, for [`Kind::RmsNorm`] on [`Route::Block`](super::Route) alone. X, Y and the weight
    /// have one type, and their rows start and end on 16-byte boundaries.
    Narrow(u32),
}

impl Form {
    /// Whether a mailbox group goes on to further rows. The loop costs registers and latency, so
    /// the smallest and largest held forms do without.
    pub const fn takes_further_rows(self) -> bool {
        matches!(self, Self::Held(8) | Self::Streamed)
    }

    /// The kernel's registers for each thread. ptxas spills none at this limit, and a lower one
    /// lets a multiprocessor hold more of X.
    pub const fn registers(self, kind: Kind, output: Stored) -> u32 {
        let packed = !matches!(output, Stored::F32);
        let [held4, held8, held16, streamed] = match (kind, packed) {
            (Kind::RmsNorm, false) => [56, 96, 128, 96],
            (Kind::RmsNorm, true) => [80, 96, 96, 96],
            (_, false) => [56, 80, 96, 80],
            (Kind::RmsSoftmax, true) => [64, 72, 96, 96],
            (_, true) => [56, 72, 96, 96],
        };
        match self {
            Self::Narrow(_) => 64,
            Self::Held(4) => held4,
            Self::Held(16) => held16,
            Self::Held(_) => held8,
            Self::Streamed => streamed,
        }
    }
}

/// A kernel, and what it is for.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Its operation.
    pub kind: Kind,
    /// The type of Y. X has the same type, or any if this is `F32`.
    pub output: Stored,
    /// Its form.
    pub form: Form,
    /// The kernel.
    pub kernel: Kernel<Args>,
}

macro_rules! entry {
    ($operation:ty, $type:ident, $share:ty, $($name:literal),*) => {{
        kernel! { KERNEL: Args = concat!("fast" $(, "_", $name)*), run::<$operation, $share> }
        Entry { kind: <$operation>::KIND, output: Stored::$type, form: <$share>::FORM, kernel: KERNEL }
    }};
}

/// To keep `ptx/` small, cards before sm_90 get one held form, and all cards share one streamed
/// form, which therefore cannot be launched programmatically.
macro_rules! forms {
    ($op:ty, $name:literal, $type:ident, $suffix:literal) => {
        &[
            #[cfg(any(sm_90, not(target_arch = "nvptx64")))]
            entry!($op, $type, Held<$type, 4>, $name, $suffix, "held4"),
            entry!($op, $type, Held<$type, 8>, $name, $suffix, "held8"),
            #[cfg(any(sm_90, not(target_arch = "nvptx64")))]
            entry!($op, $type, Held<$type, 16>, $name, $suffix, "held16"),
            #[cfg(not(sm_90))]
            entry!($op, $type, Streamed<$type, 4>, $name, $suffix, "streamed"),
        ]
    };
}

macro_rules! narrow {
    ($type:ident, $suffix:literal, $($steps:literal)*) => {
        &[$({
            kernel! {
                KERNEL: Args = concat!("narrow_rms_norm_", $suffix, "_", $steps),
                narrow::rms_norm::<$type, $steps>
            }
            let form = Form::Narrow($steps);
            Entry { kind: Kind::RmsNorm, output: Stored::$type, form, kernel: KERNEL }
        }),*]
    };
}

macro_rules! operations {
    ($($operation:ty, $name:literal;)*) => {
        &[$(
            forms!($operation, $name, F32, "f32"),
            forms!($operation, $name, F16, "f16"),
            forms!($operation, $name, Bf16, "bf16"),
        )*
            narrow!(F32, "f32", 1 2 4),
            narrow!(F16, "f16", 1 2 4),
            narrow!(Bf16, "bf16", 1 2 4),
        ]
    };
}

/// The forms of each operation and output type.
pub const KERNELS: &[&[Entry]] = operations! {
    RmsSoftmax, "rms_softmax";
    Softmax<false>, "softmax";
    Softmax<true>, "log_softmax";
    RmsNorm, "rms_norm";
};
