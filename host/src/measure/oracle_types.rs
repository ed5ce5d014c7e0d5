//! The library's operations and types, as the oracle names them.

use oracle::{Operation, Storage};
use widerow::{DType, Kind};

/// `scalar` is `eps` or the temperature. Only the norm takes the weight.
pub fn operation<T>(kind: Kind, scalar: f64, weight: Option<&[T]>) -> Operation<'_, T> {
    match kind {
        Kind::RmsSoftmax => Operation::RmsSoftmax { eps: scalar },
        Kind::Softmax => Operation::Softmax { temperature: scalar },
        Kind::LogSoftmax => Operation::LogSoftmax { temperature: scalar },
        Kind::RmsNorm => Operation::RmsNorm { weight, eps: scalar },
    }
}

pub fn storage(dtype: DType) -> Storage {
    match dtype {
        DType::F16 => Storage::F16,
        DType::Bf16 => Storage::Bf16,
        _ => Storage::F32,
    }
}
