//! The bound on a wait for other blocks.

use crate::arch;
use crate::memory::Global;

/// Bounds every poll of global memory. A trap would end the caller's whole context, so a block
/// whose patience runs out raises both flags and writes NaN instead.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Watchdog {
    /// A word of the workspace. While it is set the barriers' state is in doubt, and later
    /// launches write NaN without waiting. Zeroing the workspace clears it.
    pub poisoned: Global<u32>,
    /// A word for the host to read, which may be mapped host memory or `poisoned` again.
    pub status: Global<u32>,
    /// How long one wait may take.
    pub patience_ns: u64,
}

impl Watchdog {
    /// Long enough for a block to be descheduled or to run under a sanitizer.
    pub const PATIENCE_NS: u64 = 20_000_000_000;
    /// Polls between looks at the clock, which keeps it out of ordinary waits.
    const POLLS_PER_CHECK: u32 = if cfg!(target_arch = "nvptx64") { 1024 } else { 1 };

    /// Whether a wait on this workspace has timed out.
    #[inline(always)]
    pub fn is_poisoned(&self) -> bool {
        arch::load_relaxed(self.poisoned.address()) != 0
    }

    /// For one wait. Call the result after each vain poll, and give up when it returns false.
    #[inline(always)]
    pub fn timer(&self) -> impl FnMut() -> bool {
        let (mut polls, mut start) = (0u32, 0);
        move || {
            polls = polls.wrapping_add(1);
            if polls.is_multiple_of(Self::POLLS_PER_CHECK) {
                // Ticks of about a millisecond fit one register.
                let ticks = |ns: u64| (ns >> 20) as u32;
                let now = ticks(arch::clock_ns());
                if polls == Self::POLLS_PER_CHECK {
                    start = now;
                } else if now.wrapping_sub(start) > ticks(self.patience_ns) || self.is_poisoned() {
                    arch::store_system(self.poisoned.address(), 1);
                    arch::store_system(self.status.address(), 1);
                    return false;
                }
            }
            arch::pause();
            true
        }
    }
}
