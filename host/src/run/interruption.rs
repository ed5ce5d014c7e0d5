//! Turns the signals that end a run into a flag, so that the partial output is removed.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{io, mem, ptr};

/// The flag that Ctrl-C, `kill` or a closed terminal sets. A second Ctrl-C or `kill` ends the process.
pub fn catch() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, interrupted.clone())?;
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    // One closed terminal can send two of these: the shell's and the kernel's.
    if !ignores_hangups() {
        signal_hook::flag::register(SIGHUP, interrupted.clone())?;
    }
    // Once this is caught, a write past the limit on file size fails as on a full disk.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(interrupted)
}

/// True under `nohup`, whose setting a handler would replace.
fn ignores_hangups() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and given no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(SIGHUP, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
