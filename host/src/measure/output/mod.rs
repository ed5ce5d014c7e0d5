//! The files that a user names for results. Each appears whole or not at all, and never in the
//! place of something that the command reads.

pub mod interruption;
mod partial;
mod places;

pub use partial::{Partial, remove_partials};
pub use places::{require_apart, same_file};
