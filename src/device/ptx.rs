//! Embedded PTX, and the text of one kernel in it.

use crate::{Error, Result};
use flate2::read::GzDecoder;
use std::io;
use widerow_engine::Ptx;

const ENTRY: &str = ".visible .entry ";

static LIBRARY: &[Ptx] = widerow_engine::include_ptx!();

/// The library's PTX, and any that a program has added.
#[derive(Clone, Copy, Debug, Default)]
pub struct Modules {
    added: &'static [Ptx],
}

impl Modules {
    /// Adds what `include_ptx!` gives in another crate.
    pub const fn with(added: &'static [Ptx]) -> Self {
        Self { added }
    }

    /// Fails if an added kernel has the name of one of the library's, for which it could be taken.
    pub fn check(self) -> Result<()> {
        let mut added = self.added.iter().flat_map(|ptx| ptx.kernels);
        match added.find(|name| LIBRARY.iter().any(|ptx| ptx.kernels.contains(name))) {
            Some(name) => Err(Error::InvalidArgument(format!(
                "widerow has a kernel called {name}; rename yours"
            ))),
            None => Ok(()),
        }
    }

    /// Every module, for every generation of cards.
    pub fn iter(self) -> impl Iterator<Item = &'static Ptx> {
        self.added.iter().chain(LIBRARY)
    }

    /// A PTX module that holds only the newest form of `kernel` that a card of that capability runs.
    pub fn text(self, kernel: &str, capability: u32) -> Option<String> {
        let usable = |ptx: &&Ptx| ptx.capability <= capability && ptx.kernels.contains(&kernel);
        let module = self.iter().filter(usable).max_by_key(|ptx| ptx.capability)?;
        split(module).into_iter().find(|(name, _)| *name == kernel).map(|(_, text)| text)
    }
}

/// Each kernel of a module, as a name and a module of its own.
pub fn split(module: &'static Ptx) -> Vec<(&'static str, String)> {
    let text = io::read_to_string(GzDecoder::new(module.gzip)).expect("the builder made this");
    let mut parts = text.split(ENTRY);
    let header = parts.next().unwrap_or_default();
    let named = |entry: &str| {
        let name = module.kernels.iter().find(|name| entry.split('(').next() == Some(name))?;
        Some((*name, format!("{header}{ENTRY}{entry}")))
    };
    parts.filter_map(named).collect()
}
