//! The barriers' additions, from `cuda_std`. It misspells the scope of its loads, so those are the
//! engine's.
//!
//! SAFETY: addresses are valid by the launch's promise.

#[allow(warnings)]
mod cuda_std {
    macro_rules! asm {
        ($($tokens:tt)*) => { core::arch::asm!($($tokens)*) };
    }
    include!(env!("WIDEROW_CUDA_STD_ATOMICS"));
}

#[inline(always)]
pub fn add_acquire(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_acquire_u32_device(address as *mut u32, amount) }
}

#[inline(always)]
pub fn add_release(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_release_u32_device(address as *mut u32, amount) }
}
