//! The files that a user names for results. Each appears whole or not at all, and never in the
//! place of something that the command reads.

pub mod interruption;
mod partial;
mod places;
mod unfinished;

pub use partial::Partial;
pub use places::{require_apart, same_file};
pub use unfinished::remove_partials;
