//! The barriers' atomics on loom's memory model, with one ordering optionally weakened.

use gpu_kernels::protocol::barrier::Atomic;
use loom::sync::atomic::{AtomicU32, fence};
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

/// What a word is to its barrier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Arrivals,
    Epoch,
    Grid,
}

/// The operations of [`Atomic`] that order memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    AddRelease,
    LoadAcquire,
    FenceAcquire,
    FenceRelease,
}

/// One release or acquire in a barrier's source.
pub type Site = (Role, Operation);

/// Every site. A barrier that uses another fails, so none can escape the mutation tests.
pub const SITES: [Site; 6] = [
    (Role::Arrivals, Operation::AddRelease),
    (Role::Epoch, Operation::FenceAcquire),
    (Role::Epoch, Operation::FenceRelease),
    (Role::Epoch, Operation::LoadAcquire),
    (Role::Grid, Operation::AddRelease),
    (Role::Grid, Operation::LoadAcquire),
];

pub struct Word {
    value: AtomicU32,
    role: Role,
    weakened: Option<Site>,
}

impl Word {
    pub fn new(value: u32, role: Role, weakened: Option<Site>) -> Self {
        Self { value: AtomicU32::new(value), role, weakened }
    }

    fn ordering(&self, operation: Operation, intended: Ordering) -> Ordering {
        let site = (self.role, operation);
        assert!(SITES.contains(&site), "{site:?} is missing from SITES");
        if self.weakened == Some(site) { Relaxed } else { intended }
    }
}

impl Atomic for Word {
    fn load_relaxed(&self) -> u32 {
        self.value.load(Relaxed)
    }
    fn load_acquire(&self) -> u32 {
        self.value.load(self.ordering(Operation::LoadAcquire, Acquire))
    }
    fn add_relaxed(&self, amount: u32) -> u32 {
        self.value.fetch_add(amount, Relaxed)
    }
    fn add_release(&self, amount: u32) -> u32 {
        self.value.fetch_add(amount, self.ordering(Operation::AddRelease, Release))
    }
    fn fence(&self) {
        let acquire = self.ordering(Operation::FenceAcquire, Acquire);
        let release = self.ordering(Operation::FenceRelease, Release);
        fence(match (acquire, release) {
            (Relaxed, half) | (half, Relaxed) => half,
            _ => AcqRel,
        });
    }
}
