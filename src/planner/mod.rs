//! Chooses how the fast kernel runs a problem, from its shape and the device alone.
//!
//! Public for the `widerow` command's sake; programs should use a plan.

mod choice;
mod design;
mod explore;
mod model;
mod occupancy;
mod schedule;
mod settings;

pub use choice::choose;
pub use design::{Design, designs};
pub use explore::{every_design, explore};
pub use gpu_kernels::fast::{Form, Kind, MAX_COLS, MAX_ROWS, Route};
pub use model::features;
pub use schedule::Schedule;

use crate::DType;
use gpu_kernels::fast::mailbox;

/// The size of a [`Workspace`], whatever the problem: the mailboxes and a line for the watchdog.
pub const WORKSPACE_BYTES: usize = 8 * mailbox::WORDS as usize + 128;
const _: () = assert!(WORKSPACE_BYTES < 1 << 20);

/// All that a schedule depends on, beside the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    /// The operation.
    pub kind: Kind,
    /// The type of X.
    pub input: DType,
    /// The type of Y: that of X, or `F32`.
    pub output: DType,
    /// From 1 to [`MAX_ROWS`].
    pub rows: u64,
    /// From 1 to [`MAX_COLS`].
    pub cols: u32,
    /// Whether a row's bits must not depend on `rows`, or on where the row lies.
    pub batch_invariant: bool,
}

impl Problem {
    /// Whole 16-byte vectors in a row of Y.
    fn vectors(&self) -> u32 {
        self.cols / (16 / self.output.bytes() as u32)
    }

    fn input_bytes(&self) -> u64 {
        self.rows * u64::from(self.cols) * self.input.bytes() as u64
    }

    fn has_whole_vectors(&self) -> bool {
        (self.cols as usize * self.output.bytes()).is_multiple_of(16)
    }

    /// Whether [`Form::Narrow`] serves, given suitable operands.
    fn may_be_narrow(&self) -> bool {
        self.has_whole_vectors() && self.input == self.output && !self.batch_invariant
    }
}

/// What differs from call to call. Addresses are aligned to their elements.
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    /// The address of X.
    pub x: u64,
    /// The address of Y, which is X or does not overlap it.
    pub y: u64,
    /// Elements between rows of X.
    pub x_stride: u64,
    /// Elements between rows of Y.
    pub y_stride: u64,
    /// `eps`, or the temperature.
    pub scalar: f32,
    /// Zero, or the address of an `f32` temperature for each row, or of the weight.
    pub side: u64,
    /// The weight's type: that of X, or `F32`.
    pub side_dtype: DType,
}

/// Device memory for one running launch at a time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workspace {
    /// [`WORKSPACE_BYTES`], zeroed when made and after a time-out.
    pub address: u64,
    /// A `u32` that a kernel sets when a wait times out.
    pub status: u64,
}
