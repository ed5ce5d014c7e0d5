//! Tests and times a row operation of your own, a call each. `docs/authoring.md` teaches from them.

mod batch;
mod check;
#[cfg(feature = "gpu")]
mod time;

pub use check::{check, check_with};
#[cfg(feature = "gpu")]
pub use time::{Timing, time};
