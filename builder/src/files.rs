//! File operations whose errors name the file.

use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Leaves an equal file alone, since Cargo takes a new modification time for a change.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file if there is one.
pub fn remove(path: &Path) -> Result<()> {
    if path.exists() {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// The one spelling of a path, so that prefixes can be compared. An absent path stays as it is.
pub fn canonical(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().into())
}

/// The file of this name in `folder`, or in the nearest folder above it that has one.
pub fn nearest(folder: &Path, name: &str) -> Option<PathBuf> {
    folder.ancestors().map(|above| above.join(name)).find(|path| path.is_file())
}

/// The way from `folder` to `path`, written alike on every system.
pub fn relative(path: &Path, folder: &Path) -> String {
    let way = pathdiff::diff_paths(path, folder).unwrap_or_else(|| path.into());
    way.to_string_lossy().replace('\\', "/")
}
