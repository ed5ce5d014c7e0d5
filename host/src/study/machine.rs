//! Identifies the machine that this process runs on.

use crate::measure::backend;
use crate::measure::checksum::sha256;
use std::fs;

/// None without `/proc`. The `procfs` crate has no call for this file.
pub fn hostname() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/hostname").ok()?.trim().to_owned())
}

/// A hash that stays the same for as long as one card serves one boot of one host. Records store
/// it to tell grants apart, so the hashed text is part of their format.
pub fn fingerprint() -> String {
    let lines = [hostname(), boot_id()].into_iter().flatten().map(|line| line + "\n");
    sha256(lines.chain(backend::card_uuid()).collect::<String>())[..16].to_owned()
}

#[cfg(target_os = "linux")]
fn boot_id() -> Option<String> {
    procfs::sys::kernel::random::boot_id().ok()
}

#[cfg(not(target_os = "linux"))]
fn boot_id() -> Option<String> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprint_hashes_the_kernels_files_with_their_newlines() {
        let read = |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
        let parts = [read("hostname"), read("random/boot_id"), backend::card_uuid()];
        assert_eq!(fingerprint(), sha256(parts.map(Option::unwrap_or_default).concat())[..16]);
    }
}
