//! A compiled module, and its files in a folder: `NAME.sha256` and `TARGET/NAME.ptx.gz`.

use crate::nvptx::{TARGETS, Target};
use crate::stamp::{Stamp, sha256};
use crate::{files, ptx};
use anyhow::Result;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

#[derive(Debug, PartialEq)]
pub struct Module {
    pub name: String,
    pub stamp: Stamp,
    /// One for each target that has a kernel.
    pub parts: Vec<Part>,
}

#[derive(Debug, PartialEq)]
pub struct Part {
    pub target: Target,
    pub text: String,
    pub gzip: Vec<u8>,
}

impl Module {
    /// Takes the tidied text of every target, and adds its hashes to the stamp.
    pub fn new(name: &str, mut stamp: Stamp, texts: Vec<String>) -> Result<Self> {
        let mut parts = Vec::new();
        for (target, text) in TARGETS.into_iter().zip(texts) {
            if ptx::entries(&text).next().is_some() {
                stamp.outputs.insert(target.to_string(), sha256(text.as_bytes()));
                // The encoder writes no time and no system, so equal text gives equal bytes.
                let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
                encoder.write_all(text.as_bytes())?;
                parts.push(Part { target, text, gzip: encoder.finish()? });
            }
        }
        Ok(Self { name: name.into(), stamp, parts })
    }

    /// Reads a module if its stamp is `wanted`, and its files are the ones that the stamp lists.
    pub fn load(folder: &Path, name: &str, wanted: impl FnOnce(&Stamp) -> bool) -> Option<Self> {
        let text = fs::read_to_string(stamp_path(folder, name)).ok()?;
        let stamp = Stamp::parse(&text).filter(wanted)?;
        let mut parts = Vec::new();
        for target in TARGETS {
            if let Some(hash) = stamp.outputs.get(&target.to_string()) {
                let gzip = fs::read(part_path(folder, name, target)).ok()?;
                let text = io::read_to_string(GzDecoder::new(&gzip[..])).ok();
                let text = text.filter(|text| sha256(text.as_bytes()) == *hash)?;
                parts.push(Part { target, text, gzip });
            }
        }
        Some(Self { name: name.into(), stamp, parts })
    }

    /// Whether the folder has this very stamp and text, however it is compressed.
    pub fn is_in(&self, folder: &Path) -> bool {
        Self::load(folder, &self.name, |stamp| *stamp == self.stamp).is_some()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        for target in TARGETS {
            let path = part_path(folder, &self.name, target);
            match self.parts.iter().find(|part| part.target == target) {
                Some(part) => files::write(&path, &part.gzip)?,
                None => files::remove(&path)?,
            }
        }
        files::write(&stamp_path(folder, &self.name), self.stamp.to_string())
    }
}

/// The modules that have a stamp in the folder.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let name = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(STAMP)?.into());
    entries.filter_map(name).collect()
}

/// Every file that a module can have in the folder.
pub fn paths(folder: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    iter::once(stamp_path(folder, name)).chain(TARGETS.map(|to| part_path(folder, name, to)))
}

const STAMP: &str = ".sha256";

fn stamp_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}{STAMP}"))
}

fn part_path(folder: &Path, name: &str, target: Target) -> PathBuf {
    folder.join(format!("{target}/{name}.ptx.gz"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: &str = ".version 8.1\n.visible .entry k()\n{\nret;\n}\n";
    const NO_KERNEL: &str = ".version 8.1\n";

    fn saved(folder: &Path, name: &str, texts: [&str; 2]) -> Module {
        let stamp = Stamp::new(folder, "flags".into(), &[], &[]);
        let module = Module::new(name, stamp, texts.map(String::from).into()).unwrap();
        module.save(folder).unwrap();
        module
    }

    #[test]
    fn saving_drops_a_target_without_kernels_and_spares_other_modules() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let neighbour = saved(folder, "b", [KERNEL, KERNEL]);
        let old = saved(folder, "a", [KERNEL, KERNEL]);
        let new = saved(folder, "a", [NO_KERNEL, KERNEL]);
        assert!(!folder.join("sm_80/a.ptx.gz").exists());
        assert!(neighbour.is_in(folder) && !old.is_in(folder));
        assert_eq!(Module::load(folder, "a", |_| true), Some(new));
    }

    #[test]
    fn a_file_that_is_not_the_stamped_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let module = saved(folder, "a", [KERNEL, NO_KERNEL]);
        let other = saved(folder, "b", [&KERNEL.replace("ret", "exit"), NO_KERNEL]);
        let path = folder.join("sm_80/a.ptx.gz");
        for bytes in [&other.parts[0].gzip, &module.parts[0].gzip[..20]] {
            files::write(&path, bytes).unwrap();
            assert!(!module.is_in(folder));
        }
        files::remove(&path).unwrap();
        assert!(!module.is_in(folder));
    }
}
