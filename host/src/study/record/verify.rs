//! Checking a record against its checksums, and copying it without its bulk.

use super::archive;
use super::names::{INPUTS, LEDGER, PARTIAL, RAW, RUN, RUNNING};
use super::run::Run;
use super::store::{self, Folder, Named};
use super::study::Study;
use anyhow::{Result, ensure};
use rayon::prelude::*;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, clap::Args)]
pub struct VerifyOptions {
    /// The record's folder
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
}

/// `widerow verify`.
pub fn verify(options: &VerifyOptions, out: &mut dyn Write) -> Result<()> {
    let folder = Folder::open(&options.folder)?;
    let differences = folder.differences()?;
    for (difference, name) in &differences {
        writeln!(out, "{difference}: {}", name.escape_debug())?;
    }
    let unsettled = differences.iter().any(|(_, name)| name == RUNNING || name.ends_with(PARTIAL));
    let hint =
        if unsettled { "; a run is writing to it, or was killed and not resumed" } else { "" };
    let path = folder.path().display();
    ensure!(differences.is_empty(), "{path} does not match its checksums{hint}");
    folder.read::<Run>(RUN)?;
    let count = folder.names().len();
    Ok(writeln!(out, "All {count} files match their checksums; {}.", folder.ledger()?)?)
}

impl Folder {
    /// The files that are `changed`, `missing` or `added`.
    fn differences(&self) -> Result<Vec<(&'static str, String)>> {
        let on_disk = self.names_on_disk()?;
        let difference = |name: String| match self.path().join(&name) {
            path if !path.is_file() => Some(Ok(("missing", name))),
            _ => match self.read_unchecked(&name) {
                Ok(bytes) => self.check(&name, &bytes).is_err().then_some(Ok(("changed", name))),
                Err(error) => Some(Err(error)),
            },
        };
        let listed: Vec<_> = self.names().into_par_iter().filter_map(difference).collect();
        let added = on_disk.into_iter().filter(|name| !self.holds(name));
        listed.into_iter().chain(added.map(|name| Ok(("added", name)))).collect()
    }

    /// Fails if any file but the inputs and those `excepted` is missing or changed.
    pub fn require_whole(&self, excepted: &[&str]) -> Result<()> {
        let matters = |name: &String| !name.starts_with(INPUTS) && !excepted.contains(&&**name);
        self.names().into_iter().filter(matters).try_for_each(|it| self.read_bytes(&it).map(drop))
    }

    /// Whether the input bytes are there, as they are not in a copy.
    pub fn has_inputs(&self) -> bool {
        self.names().iter().any(|name| name.starts_with(INPUTS))
    }

    /// Copies the record to a new or empty folder, without its inputs and with the tools' output
    /// in one archive.
    pub fn copy_to(&self, path: &Path) -> Result<Study> {
        let (ledger, mut files, mut raw) = (self.ledger()?, Vec::<Named>::new(), Vec::new());
        let ledger_file = store::json(LEDGER, &ledger)?;
        for name in self.names() {
            if !name.starts_with(INPUTS) && name != ledger_file.0 {
                let bytes = self.read_bytes(&name)?;
                if name.starts_with(RAW) { &mut raw } else { &mut files }.push((name, bytes));
            }
        }
        if !raw.is_empty() {
            let packed = archive::pack(raw.iter().map(|(name, it)| (name.as_str(), &it[..])))?;
            files.push((format!("raw-{:03}.tar.gz", ledger.attempts.len()), packed));
        }
        files.push(ledger_file);
        Study::create_with(path, &files)
    }
}
