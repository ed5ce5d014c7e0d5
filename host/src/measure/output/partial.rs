//! An output that is written to a temporary file, and renamed once it is complete.

use super::interruption;
use super::places::through_links;
use super::unfinished::Listed;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// An output that is being written. Dropping it leaves any existing file at its path unchanged.
pub struct Partial {
    file: NamedTempFile<(File, Listed)>,
    path: PathBuf,
}

impl Partial {
    /// A new file in the folder that `path` leads to, with the permissions that it has or would get.
    pub fn create(path: &Path) -> Result<Self> {
        let create = || {
            let path = through_links(path)?;
            let file = tempfile::Builder::new()
                .prefix("widerow-")
                .suffix(".partial")
                .make_in(path.parent().unwrap_or(&path), |partial| {
                    Listed::new(partial).and_then(|it| Ok((File::create_new(partial)?, it)))
                })?;
            if let Ok(existing) = fs::metadata(&path) {
                ensure!(existing.is_file(), "it is not a regular file");
                ensure!(!existing.permissions().readonly(), "it is read-only");
                file.as_file().0.set_permissions(existing.permissions())?;
            }
            Ok(Self { file, path })
        };
        create().with_context(|| cannot_write(path))
    }

    /// Creates the file, writes `bytes` to it and [syncs](Self::sync) it.
    pub fn holding(path: &Path, bytes: &[u8]) -> Result<Self> {
        let partial = Self::create(path)?;
        partial.append(bytes)?;
        partial.sync().map(|()| partial)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        interruption::check()?;
        (&self.file.as_file().0).write_all(bytes).with_context(|| cannot_write(&self.path))
    }

    /// Starts writing back what has been appended, so that [`Self::sync`] has less to wait for.
    pub fn start_sync(&self) {
        #[cfg(target_os = "linux")]
        // SAFETY: the file is open. A failure shows again when it is synced.
        unsafe {
            use std::os::fd::AsRawFd;
            let file = self.file.as_file().0.as_raw_fd();
            libc::sync_file_range(file, 0, 0, libc::SYNC_FILE_RANGE_WRITE);
        }
    }

    /// Waits for the disk. Some file systems report that it is full only now.
    pub fn sync(&self) -> Result<()> {
        self.file.as_file().0.sync_all().with_context(|| cannot_write(&self.path))?;
        interruption::check()
    }

    /// Renames the file to its final path. Call [`Self::sync`] first.
    pub fn put_in_place(self) -> Result<()> {
        let placed = self.file.persist(&self.path).map(drop).map_err(|refusal| refusal.error);
        placed.with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}")
}
