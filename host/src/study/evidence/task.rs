//! What `widerow evidence` asks of a child process, and the files through which the two talk.

use clap::ValueEnum;
use std::fmt;

/// The file in the working folder that it reads its [`Brief`] from.
pub const BRIEF: &str = "brief.json";
/// The file there that it adds each [`Finding`] to, as soon as it is known.
pub const FINDINGS: &str = "findings.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Task {
    Trace,
    Graph,
    Count,
    Sanitize,
    SanitizePortable,
    Overrun,
    Race,
    Gatecrash,
    Replay,
    Desert,
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}
