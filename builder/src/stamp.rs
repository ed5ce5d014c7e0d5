//! The record of what a module was compiled from, and what came out.
//!
//! A line is a hash, two spaces and a subject. A subject is a path relative to the kernel crate,
//! `<settings>`, `<locked PACKAGE>` or `<ptx TARGET>`.

use crate::files;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

/// Hashes, by what they are hashes of.
type Hashes = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamp {
    settings: String,
    sources: Hashes,
    /// Dependencies from a registry or git, whose version stands for their source.
    locked: Hashes,
    /// The text of each target that has any.
    pub outputs: Hashes,
}

impl Stamp {
    /// Records the present state of the inputs of the kernel crate in `folder`.
    pub fn new(folder: &Path, settings: String, sources: &[PathBuf], locked: &[&str]) -> Self {
        let source = |path: &PathBuf| (files::relative(path, folder), hash_file(path));
        let lock_file = read_lock_file(folder).unwrap_or_default();
        let package = |name: &&str| (name.to_string(), hash_locked(&lock_file, name));
        Self {
            settings,
            sources: sources.iter().map(source).collect(),
            locked: locked.iter().map(package).collect(),
            outputs: Hashes::new(),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut stamp = Self::default();
        for line in text.lines() {
            let (hash, subject) = line.split_once("  ")?;
            let tagged = |tag| subject.strip_prefix(tag)?.strip_suffix('>');
            if subject == "<settings>" {
                stamp.settings = hash.into();
            } else if let Some(package) = tagged("<locked ") {
                stamp.locked.insert(package.into(), hash.into());
            } else if let Some(target) = tagged("<ptx ") {
                stamp.outputs.insert(target.into(), hash.into());
            } else {
                stamp.sources.insert(subject.into(), hash.into());
            }
        }
        // The settings come last, so a file that was cut short has none.
        (!stamp.settings.is_empty()).then_some(stamp)
    }

    /// Whether every input is as recorded. With no lock file, any version of a dependency will do.
    pub fn holds(&self, folder: &Path, settings: &str) -> bool {
        self.settings == settings
            && self.sources.iter().all(|(path, hash)| *hash == hash_file(&folder.join(path)))
            && read_lock_file(folder).is_none_or(|lock_file| {
                self.locked.iter().all(|(name, hash)| *hash == hash_locked(&lock_file, name))
            })
    }

    /// The files whose change can decide whether the stamp holds.
    pub fn inputs(&self, folder: &Path) -> Vec<PathBuf> {
        let lock_file = files::nearest(folder, "Cargo.lock").filter(|_| !self.locked.is_empty());
        self.sources.keys().map(|path| folder.join(path)).chain(lock_file).collect()
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.sources.iter().try_for_each(|(path, hash)| writeln!(out, "{hash}  {path}"))?;
        self.locked.iter().try_for_each(|(name, hash)| writeln!(out, "{hash}  <locked {name}>"))?;
        self.outputs.iter().try_for_each(|(name, hash)| writeln!(out, "{hash}  <ptx {name}>"))?;
        writeln!(out, "{}  <settings>", self.settings)
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Text is hashed with Unix line endings, because git may change them on checkout.
fn hash_file(path: &Path) -> String {
    match fs::read(path).map(String::from_utf8) {
        Ok(Ok(text)) => sha256(text.replace("\r\n", "\n").as_bytes()),
        Ok(Err(binary)) => sha256(binary.as_bytes()),
        Err(_) => "unreadable".into(),
    }
}

fn read_lock_file(folder: &Path) -> Option<String> {
    fs::read_to_string(files::nearest(folder, "Cargo.lock")?).ok()
}

/// Hashes a package's version and source. Its list of dependencies is left out, since that varies
/// with features that the rest of the workspace asks for.
fn hash_locked(lock_file: &str, name: &str) -> String {
    let heading = format!("name = \"{name}\"");
    let lines: Vec<_> = lock_file.lines().collect();
    let entries = lines.windows(3).filter(|entry| entry[0] == heading);
    sha256(entries.collect::<Vec<_>>().concat().join("\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK_FILE: &str = "[[package]]\nname = \"used\"\nversion = \"1.0.0\"\nsource = \"a\"\n\n\
                             [[package]]\nname = \"other\"\nversion = \"2.0.0\"\nsource = \"a\"\n";

    /// Whether a stamp, written out and read back, survives an edit of one file.
    fn survives(edited: &str, contents: Option<&str>, settings: &str) -> bool {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("kernels");
        let sources = ["kernels/lib.rs", "engine/lib.rs"].map(|path| root.path().join(path));
        sources.iter().for_each(|path| files::write(path, "one\ntwo\n").unwrap());
        files::write(&root.path().join("Cargo.lock"), LOCK_FILE).unwrap();
        let text = Stamp::new(&folder, "flags".into(), &sources, &["used"]).to_string();
        assert!(text.contains("  ../engine/lib.rs\n"), "{text}");

        let path = root.path().join(edited);
        contents.map_or_else(|| files::remove(&path), |new| files::write(&path, new)).unwrap();
        Stamp::parse(&text.replace('\n', "\r\n")).unwrap().holds(&folder, settings)
    }

    #[test]
    fn a_changed_input_breaks_it() {
        assert!(!survives("kernels/lib.rs", Some("one\nthree\n"), "flags"));
        assert!(!survives("engine/lib.rs", None, "flags"));
        assert!(!survives("Cargo.lock", Some(&LOCK_FILE.replace("1.0.0", "1.0.1")), "flags"));
        assert!(!survives("unread.rs", None, "other flags"));
    }

    #[test]
    fn other_changes_do_not() {
        assert!(survives("kernels/lib.rs", Some("one\r\ntwo\r\n"), "flags"));
        assert!(survives("kernels/unread.rs", Some("new"), "flags"));
        assert!(survives("Cargo.lock", Some(&LOCK_FILE.replace("2.0.0", "2.0.1")), "flags"));
        assert!(survives("Cargo.lock", None, "flags"));
    }

    #[test]
    fn damaged_text_is_no_stamp() {
        for text in ["", "abc  lib.rs\n", "<<<<<<< HEAD\nabc  <settings>\n"] {
            assert_eq!(Stamp::parse(text), None, "{text}");
        }
    }
}
