//! Catches the SIGBUS raised by reading a mapping past the end of a truncated file.

use libc::{c_int, c_void, siginfo_t};
use memmap2::Mmap;
use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{Ordering, compiler_fence};
use std::{mem, ptr};

thread_local! {
    /// The address and length of the mapping that this thread is reading, until a page is lost.
    static READING: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Runs `reader`, and says whether it met a page of `mapping` that could not be loaded. From that
/// moment the whole mapping is zeros. Calls do not nest, and `reader` stays on this thread.
pub fn catch<T>(mapping: &Mmap, reader: impl FnOnce() -> T) -> (T, bool) {
    static HANDLER: Once = Once::new();
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that the flag calls for.
    HANDLER.call_once(|| unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = replace_with_zeros as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &raw const action, ptr::null_mut());
    });
    READING.set(Some((mapping.as_ptr().addr(), mapping.len())));
    compiler_fence(Ordering::SeqCst);
    let result = reader();
    compiler_fence(Ordering::SeqCst);
    (result, READING.take().is_none())
}

/// On its return the read is tried again. Any other SIGBUS ends the process, as it would have.
extern "C" fn replace_with_zeros(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid `info`. The range is one whole mapping of ours, which stays
    // readable, and these calls take no lock.
    unsafe {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let replaced = READING.take().is_some_and(|(start, bytes)| {
            let place = ptr::without_provenance_mut(start);
            (start..start + bytes).contains(&(*info).si_addr().addr())
                && libc::mmap(place, bytes, libc::PROT_READ, flags, -1, 0) == place
        });
        if !replaced {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
