//! The barriers' additions, from `cuda_std`. It misspells the scope of its loads and fences, so the
//! loads are the engine's, and the fence is written out.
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
pub fn add_relaxed(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_relaxed_u32_device(address as *mut u32, amount) }
}

#[cfg(not(sm_90))]
#[inline(always)]
pub fn add_acquire(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_acquire_u32_device(address as *mut u32, amount) }
}

#[inline(always)]
pub fn add_release(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_release_u32_device(address as *mut u32, amount) }
}

#[inline(always)]
pub fn fence() {
    unsafe { core::arch::asm!("fence.acq_rel.gpu;") }
}
