//! Embedded PTX, and the text of one kernel in it.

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
    /// Adds what `include_ptx!` gives in another crate. Its kernels hide the library's of the same name.
    pub const fn with(added: &'static [Ptx]) -> Self {
        Self { added }
    }

    /// Every module, for every generation of cards.
    pub fn iter(self) -> impl Iterator<Item = &'static Ptx> {
        self.added.iter().chain(LIBRARY)
    }

    /// A PTX module that holds only the newest form of `kernel` that a card of that capability runs.
    pub fn text(self, kernel: &str, capability: u32) -> Option<String> {
        let newest = |modules: &'static [Ptx]| {
            let usable = |ptx: &&Ptx| ptx.capability <= capability && ptx.kernels.contains(&kernel);
            modules.iter().filter(usable).max_by_key(|ptx| ptx.capability)
        };
        let module = newest(self.added).or_else(|| newest(LIBRARY))?;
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
