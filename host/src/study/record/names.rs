//! The names of a record's files. A phase's name stands for `NAME.json`.

pub const RUN: &str = "run";
pub const LEDGER: &str = "ledger";
pub const CLOSING: &str = "closing";
pub const VALIDATION: &str = "validation";
pub const PILOT: &str = "pilot";
pub const SELECTION: &str = "selection";
/// The report's two files.
pub const PAGE: &str = "report.html";
pub const SUMMARY: &str = "summary.md";

/// Holds the attempt in progress and its number. If the process is killed, the next writer charges
/// that attempt to the ledger.
pub(super) const RUNNING: &str = "running";
pub(super) const RAW: &str = "raw/";
/// In the format of `sha256sum`.
pub(super) const CHECKSUMS: &str = "SHA256SUMS";
pub(super) const PARTIAL: &str = ".partial";
pub(super) const INPUTS: &str = "inputs/";
