//! What `widerow evidence` asks of a child process, and the files through which the two talk.

use clap::ValueEnum;
use std::fmt;

/// The file in the child's working folder that holds its configuration.
pub const CONFIG: &str = "config.json";
/// The file in that folder to which the child appends each finding as soon as it has one.
pub const FINDINGS: &str = "findings.json";

/// The work of one child process. Records store these names, in the command line of each check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Task {
    Trace,
    Graph,
    Count,
    Sanitize,
    SanitizePortable,
    Overrun,
    Race,
    #[value(name = "gatecrash")]
    OutsideWarpMask,
    Replay,
    #[value(name = "desert")]
    BarrierTimeout,
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}
