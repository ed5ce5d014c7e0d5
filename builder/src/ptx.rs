//! Reads and checks the PTX that the builder writes. A project can build stricter tests on it.
//!
//! ```
//! use widerow_builder::ptx::{self, Rule};
//!
//! let module = ".version 8.1\n.visible .entry stop()\n{\ntrap;\n}\n";
//! for (name, text) in ptx::kernels(module) {
//!     assert_eq!(ptx::check(name, &text)[0].rule, Rule::Trap);
//! }
//! ```

mod kernel;
mod rules;
pub(crate) mod tidy;

pub use kernel::{Instruction, Kernel};
pub use rules::{Finding, Rule, check};

const ENTRY: &str = ".visible .entry ";

/// The name of each kernel in a module, and PTX that holds that kernel alone: the module's header,
/// then the kernel's entry.
pub fn kernels(module: &str) -> impl Iterator<Item = (&str, String)> {
    let header = header(module);
    entries(module).map(move |(name, entry)| (name, format!("{header}{ENTRY}{entry}")))
}

fn header(module: &str) -> &str {
    module.split_once(ENTRY).map_or(module, |(header, _)| header)
}

/// Each kernel's name, and its text from that name on.
pub(crate) fn entries(module: &str) -> impl Iterator<Item = (&str, &str)> {
    let entries = module.split(ENTRY).skip(1);
    entries.map(|entry| (entry.split_once('(').map_or(entry, |(name, _)| name), entry))
}
