//! Standard error, which may be a terminal or pipe that has closed.

use std::fmt::Arguments;
use std::io::{self, Write};

/// Drops text that cannot be written, where `eprint!` would panic, so that the work goes on.
pub fn show(text: Arguments) {
    let _ = io::stderr().write_fmt(text);
}

/// [`show`]s a line.
macro_rules! notice {
    ($($text:tt)*) => {
        $crate::console::show(format_args!("{}\n", format_args!($($text)*)))
    };
}
pub(crate) use notice;
