//! A kernel configuration that a sweep tries, and the pilot's choice among them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A family at one W, T and mask.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Candidate {
    pub family: String,
    pub tile: u32,
    pub threads: u32,
    pub mask: u32,
}

impl fmt::Display for Candidate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} W={} T={}", self.family, self.tile, self.threads)?;
        if self.mask != 0 {
            write!(formatter, " mask={}", self.mask)?;
        }
        Ok(())
    }
}

/// The pilot's choices for one batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub batch: u32,
    /// The best candidate of each family.
    pub winners: Vec<Candidate>,
    pub comparator: Option<Candidate>,
    pub mega_best: Option<Candidate>,
    pub floor: Option<Candidate>,
}
