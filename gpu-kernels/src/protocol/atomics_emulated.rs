//! The additions of `atomics_ptx.rs`, on the emulator. Its memory is sequentially consistent, so
//! their orderings are the model checker's to test.

pub fn add_release(address: u64, amount: u32) -> u32 {
    emulator::thread::atomic(address as usize, |old: u32| old.wrapping_add(amount))
}

pub use {add_release as add_acquire, add_release as add_relaxed};

pub fn fence() {}
