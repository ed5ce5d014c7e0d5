//! Which file a path means, however it is spelt or linked.

use anyhow::{Result, bail};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

/// The file that `path` leads to, which need not exist yet. A link is written through, not replaced.
pub(super) fn through_links(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        // A loop of links is another error, so this ends.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let path = path::absolute(path)?;
            match (fs::read_link(&path), path.parent().zip(path.file_name())) {
                (Ok(target), _) => through_links(&path.with_file_name(target)),
                (Err(_), Some((folder, name))) => Ok(through_links(folder)?.join(name)),
                (Err(_), None) => Err(error),
            }
        }
        resolved => resolved,
    }
}

/// Whether two paths lead to one file, or would once it is written.
pub fn same_file(first: &Path, second: &Path) -> bool {
    match (fs::metadata(first), fs::metadata(second)) {
        (Ok(first), Ok(second)) => (first.dev(), first.ino()) == (second.dev(), second.ino()),
        _ => through_links(first).is_ok_and(|it| through_links(second).ok() == Some(it)),
    }
}

/// Fails if an output is one of the inputs, or another output. Each comes with its option.
pub fn require_apart(inputs: &[(&str, &Path)], outputs: &[(&str, &Path)]) -> Result<()> {
    for (index, (option, output)) in outputs.iter().enumerate() {
        let mut others = inputs.iter().chain(&outputs[..index]);
        if let Some((other, path)) = others.find(|(_, path)| same_file(path, output)) {
            bail!(
                "{option} would overwrite {path:?}, a file of {other}; give {option} another name"
            );
        }
    }
    Ok(())
}
