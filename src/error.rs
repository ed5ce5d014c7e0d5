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
    /// A block gave up waiting for the others of its row, and wrote NaN.
    #[error(
        "a kernel timed out waiting for the rest of its row and wrote NaN; reset the card's workspaces with `reset`"
    )]
    TimedOut,
}
