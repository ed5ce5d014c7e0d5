//! The list of partial files, so that a process which cannot unwind can still remove them.

use std::collections::LinkedList;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The path of every partial file. Appending to a linked list allocates nothing, so a thread
/// cannot run out of memory while it holds this lock.
static UNFINISHED: Mutex<LinkedList<CString>> = Mutex::new(LinkedList::new());

fn unfinished() -> MutexGuard<'static, LinkedList<CString>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that must end without dropping anything. It allocates nothing.
pub fn remove_partials() {
    for path in unfinished().iter() {
        // SAFETY: the path ends in a zero.
        unsafe { libc::unlink(path.as_ptr()) };
    }
}

/// An entry of [`UNFINISHED`].
pub struct Listed(CString);

impl Listed {
    pub fn new(path: &Path) -> std::io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let mut entry = LinkedList::from([path.clone()]);
        unfinished().append(&mut entry);
        Ok(Self(path))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        unfinished().extract_if(|path| *path == self.0).next();
    }
}
