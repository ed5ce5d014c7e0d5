//! Why a run stopped.

use std::panic::Location;
use std::ptr;

use thiserror::Error;

/// The first error of a run. A launch that cannot start names block 0, thread 0.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[error("kernel {kernel}, block {block}, thread {thread}: {cause}")]
pub struct Fault {
    pub kernel: String,
    pub block: u32,
    pub thread: u32,
    pub cause: Cause,
}

/// What the thread named by a [`Fault`] did.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum Cause {
    #[error("launch refused: {0}")]
    Refused(String),
    /// The host's fault, and not the kernel's.
    #[error("no memory for the stacks of {threads} emulated threads")]
    NoStacks { threads: usize },
    #[error("{bytes}-byte access to {space} memory at {address:#x} is out of bounds")]
    OutOfBounds { space: Space, address: usize, bytes: usize },
    /// [`Cause::OutOfBounds`] for global memory, with the line of source that made the access.
    #[error("{bytes}-byte access at {site} to global memory at {address:#x} is out of bounds")]
    OutsideBuffers { site: &'static Location<'static>, address: usize, bytes: usize },
    #[error("{bytes}-byte access to {space} memory at {address:#x} is misaligned")]
    Misaligned { space: Space, address: usize, bytes: usize },
    #[error("race with thread {other_thread} on shared memory at {offset:#x}: no barrier between")]
    SharedRace { offset: u32, other_thread: u32 },
    /// `other` is where part of the block or warp went instead; `None` means that it exited.
    #[error("divergence: some threads wait for {wait} while others {}", instead(.other))]
    Divergent { wait: Wait, other: Option<Wait> },
    #[error("deadlock: waiting for {0}")]
    Deadlock(Wait),
    /// An operation used in a way that the hardware rejects or leaves undefined.
    #[error("{0}")]
    Misuse(String),
    #[error("panicked: {0}")]
    Panic(String),
}

fn instead(other: &Option<Wait>) -> String {
    other.map_or("have exited".into(), |wait| format!("wait for {wait}"))
}

/// An address space.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub enum Space {
    #[error("global")]
    Global,
    #[error("shared")]
    Shared,
}

/// What a parked thread waits for.
///
/// Causes sort before their effects: a block usually sits at its barrier because one thread polls.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    #[error("a change to global memory in the polling loop at {0}")]
    Poll(&'static Location<'static>),
    #[error("the phase of parity {parity} of the mbarrier at {offset:#x}")]
    Mbarrier { offset: u32, parity: u32 },
    #[error("the cluster barrier")]
    ClusterBarrier,
    #[error("the {words}-word shuffle at {site}")]
    Shuffle { site: &'static Location<'static>, words: u32 },
    #[error("the block barrier at {0}")]
    BlockBarrier(&'static Location<'static>),
}

impl Wait {
    /// Equality, sparing the comparison of file names when both sites are one object.
    #[inline(always)]
    pub(crate) fn is(self, other: Self) -> bool {
        let identical = match (self, other) {
            (Self::BlockBarrier(site), Self::BlockBarrier(other)) => ptr::eq(site, other),
            (Self::Shuffle { site, words }, Self::Shuffle { site: other, words: other_words }) => {
                ptr::eq(site, other) && words == other_words
            }
            _ => false,
        };
        identical || self == other
    }
}

/// The cause is boxed so that the hot paths return in registers.
pub(crate) type Checked<T = ()> = Result<T, Box<Cause>>;

#[cold]
pub(crate) fn misuse<T>(message: impl Into<String>) -> Checked<T> {
    Err(Cause::Misuse(message.into()).into())
}

/// Checks one access of a `T`, given whether it lies inside the memory that it may touch.
#[inline(always)]
pub(crate) fn check_access<T>(space: Space, address: usize, in_bounds: bool) -> Checked {
    let bytes = size_of::<T>();
    if !bytes.is_power_of_two() || bytes > 16 {
        misuse(format!("an access is 1, 2, 4, 8 or 16 bytes, not {bytes}"))
    } else if !in_bounds {
        Err(Box::new(Cause::OutOfBounds { space, address, bytes }))
    } else if !address.is_multiple_of(bytes) {
        Err(Box::new(Cause::Misaligned { space, address, bytes }))
    } else {
        Ok(())
    }
}
