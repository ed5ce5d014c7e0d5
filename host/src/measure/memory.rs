//! Out-of-memory handling. The command ends with a one-line error, and no kernel is marked wrong.
//!
//! Device buffers, thread stacks and mappings fail with an error that [`is_out_of_memory`]
//! recognises. A heap allocation cannot return an error, so the [`Allocator`] exits by itself.

use crate::measure::console::{printable, show};
use crate::measure::output;
use anyhow::Result;
use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Arguments;
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::{io, panic};
use widerow::Error;

/// The start of the error line. A parent process looks for it in its child's output.
const LINE_START: &str = "error: out of memory: ";
const CUDA_ERROR_OUT_OF_MEMORY: i32 = 2;

static ADVICE: OnceLock<String> = OnceLock::new();

/// The system allocator, except that a failure [exits with a message](exit_out_of_memory) and does
/// not abort.
pub struct Allocator;

// SAFETY: every call goes to `System` unchanged, and `exit_if_null` returns its result or never returns.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        exit_if_null(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        exit_if_null(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        exit_if_null(unsafe { System.realloc(start, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}

fn exit_if_null(start: *mut u8, bytes: usize) -> *mut u8 {
    if start.is_null() {
        exit_out_of_memory(format_args!("cannot allocate {bytes} bytes"));
    }
    start
}

/// A new thread maps its signal stack before it runs any of our code, and the standard library
/// panics if that fails. This hook turns that panic into the usual out-of-memory exit.
pub fn catch_failed_thread_starts() {
    let (usual, ending) = (panic::take_hook(), io::Error::from_raw_os_error(libc::ENOMEM));
    let ending = ending.to_string();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(message) if message.ends_with(&ending) => {
            exit_out_of_memory(format_args!("{message}"))
        }
        _ => usual(panic),
    }));
}

/// Sets the advice that follows any later out-of-memory message.
pub fn advise(advice: Arguments) {
    let _ = ADVICE.set(format!("; with more memory, {}", printable(advice)));
}

/// Whether an error comes from lack of memory, on the host or the device.
pub fn is_out_of_memory(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| match cause.downcast_ref() {
        Some(Error::OutOfMemory(_) | Error::Driver { code: CUDA_ERROR_OUT_OF_MEMORY, .. }) => true,
        _ => cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::OutOfMemory),
    })
}

/// Exits if the error [comes from lack of memory](is_out_of_memory).
pub fn exit_if_out_of_memory(error: &anyhow::Error) {
    if is_out_of_memory(error) {
        exit_out_of_memory(format_args!("{}", printable(format_args!("{error:#}"))));
    }
}

/// Removes unfinished outputs, prints the line, and exits with status 1, all without allocating.
/// A record is left as a kill leaves it, and so can be resumed.
fn exit_out_of_memory(cause: Arguments) -> ! {
    static FIRST_THREAD: Mutex<()> = Mutex::new(());
    let _others_wait = FIRST_THREAD.lock();
    output::remove_partials();
    show(format_args!("{LINE_START}{cause}{}\n", ADVICE.get().map_or("", String::as_str)));
    // SAFETY: it only ends the process. Exit handlers could allocate.
    unsafe { libc::_exit(1) }
}

/// Fails if a child process's output, `printed`, says that it ran out of memory.
pub fn check_child(printed: &str) -> widerow::Result<()> {
    match printed.lines().find_map(|line| line.strip_prefix(LINE_START)) {
        Some(cause) => Err(Error::OutOfMemory(cause.into())),
        None => Ok(()),
    }
}

/// Starts rayon's thread pool. Left to start on first use, it would panic if it could not.
pub fn start_workers() -> Result<()> {
    Ok(rayon::ThreadPoolBuilder::new().build_global().map_err(no_thread)?)
}

/// As [`Scope::spawn`], with an error where that panics.
pub fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    Ok(thread::Builder::new().spawn_scoped(scope, work).map_err(no_thread)?)
}

/// The system returns `EAGAIN` both when a stack does not fit and at the limit on threads.
fn no_thread(error: impl std::error::Error) -> Error {
    Error::OutOfMemory(format!("no room for another thread: {error}"))
}
