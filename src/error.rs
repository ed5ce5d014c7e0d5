/// The result of a call into this library.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no GPU that widerow can use.
    #[error("no usable GPU: {0}")]
    NoGpu(String),
    /// An argument is out of range, or does not fit the others.
    #[error("{0}")]
    InvalidArgument(String),
    /// The device cannot run what was asked.
    #[error("{0}")]
    Unsupported(String),
    /// The host has no memory for what the call needs.
    #[error("{0}")]
    OutOfMemory(String),
    /// A call to the CUDA driver failed.
    #[error("{call} failed: {message} (CUDA error {code})")]
    Driver {
        /// The driver function.
        call: &'static str,
        /// Its `CUresult`.
        code: i32,
        /// The driver's words for that.
        message: String,
    },
    /// A kernel broke a rule of the emulator; the message names kernel, block and thread.
    #[error("{0}")]
    Emulation(String),
    /// A kernel's result differs from the formula that it was checked against.
    #[error("{0}")]
    Mismatch(String),
    /// A block gave up waiting for the others of its row, and wrote NaN.
    #[error(
        "a kernel timed out waiting for the rest of its row and wrote NaN; reset the card's workspaces with `reset`"
    )]
    TimedOut,
}

/// Whether a value can be an `eps` or a temperature.
pub(crate) fn is_valid_scalar(value: f32) -> bool {
    (0.0..f32::INFINITY).contains(&value)
}

pub(crate) fn check_scalar(name: &str, value: f32) -> Result<()> {
    if is_valid_scalar(value) {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!("{name} must be finite and not negative, not {value}")))
}

/// Checks that there are as many of one thing as of another.
pub(crate) fn check_len((len, name): (usize, &str), (wanted, unit): (usize, &str)) -> Result<()> {
    if len == wanted {
        return Ok(());
    }
    Err(Error::InvalidArgument(format!("there are {len} {name} for {wanted} {unit}")))
}
