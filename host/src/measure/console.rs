//! Standard output and error. Either may be a pipe that has closed, or a terminal that obeys the
//! control characters in a file's text.

use std::fmt::{Arguments, Display};
use std::io::{self, ErrorKind, Write};

/// Writes to standard error. A failed write is ignored, where `eprint!` would panic.
pub fn show(text: Arguments) {
    let _ = io::stderr().write_fmt(text);
}

/// Writes one line to standard error, with its control characters escaped.
pub fn show_line(text: Arguments) {
    show(format_args!("{}\n", printable(text)));
}

/// [`show_line`], with the arguments of `format!`.
macro_rules! notice {
    ($($text:tt)*) => {
        $crate::measure::console::show_line(format_args!($($text)*))
    };
}
pub(crate) use notice;

/// Whether a character moves the cursor, starts an escape sequence or reorders the text around it.
pub fn is_control(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with each control character spelt as in Rust: `\n`, `\u{1b}`.
pub fn printable(text: impl Display) -> String {
    let mut spelt = String::new();
    for letter in text.to_string().chars() {
        if is_control(letter) { spelt.extend(letter.escape_default()) } else { spelt.push(letter) }
    }
    spelt
}

/// Standard output, on which the only control character is the end of a line. The variants say
/// what happens once its reader has gone, as `head` does.
pub enum Stdout {
    /// Drop the text and carry on, because the output files and the exit status still matter.
    ContinueIfClosed,
    /// Exit with status 0, because the text is the command's only result.
    ExitIfClosed,
}

impl Stdout {
    fn handle_closed_pipe(&self, outcome: io::Result<()>) -> io::Result<()> {
        match (outcome, self) {
            (Err(error), _) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            (Err(_), Self::ExitIfClosed) => std::process::exit(0),
            _ => Ok(()),
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let lines: Vec<_> = String::from_utf8_lossy(bytes).split('\n').map(printable).collect();
        self.handle_closed_pipe(io::stdout().write_all(lines.join("\n").as_bytes()))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.handle_closed_pipe(io::stdout().flush())
    }
}
