//! A sweep's progress messages, on standard error.

use crate::measure::console::notice;
use std::fmt::Arguments;
use std::sync::LazyLock;
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn start_clock() {
    LazyLock::force(&START);
}

/// Prints the message after the seconds since [`start_clock`].
pub fn progress(message: Arguments) {
    notice!("[{:5.1} s] {message}", START.elapsed().as_secs_f64());
}
