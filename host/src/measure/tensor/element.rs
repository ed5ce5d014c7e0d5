//! The element types that files store, and those that their values are read as.

/// How a file stores an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    E4m3,
    F16,
    Bf16,
    F32,
    F64,
}

impl Stored {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::E4m3 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// What elements are read as.
pub trait Real: Copy + Send + Sync + From<f32> + Into<f64> {
    fn round(value: f64) -> Self;
}

impl Real for f32 {
    fn round(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    fn round(value: f64) -> Self {
        value
    }
}
