//! The block over memory that is already on a card.

use super::{Buffers, Schedule, Shape};
use crate::Result;
use crate::device::CUstream;
use crate::gpu::card::Card;
#[cfg(feature = "cust")]
use cust::{memory::DeviceSlice, stream::Stream};
use std::fmt;

/// The block at one shape on one card, for any number of calls from any threads and streams.
///
/// A call queues one kernel and returns. It can be captured in a graph, and it neither allocates
/// nor synchronises. Buffers are aligned to 16 bytes, and no output overlaps another buffer.
#[derive(Clone, Copy)]
pub struct Plan {
    card: &'static Card,
    schedule: Schedule,
}

impl Plan {
    /// Loads the kernel on the card with that ordinal, which is Hopper or later.
    pub fn new(card: u32, shape: Shape) -> Result<Self> {
        let card = Card::open(card)?;
        let _setup = card.enter_relaxed()?;
        Ok(Self { card, schedule: Schedule::new(&card.gpu, shape)? })
    }

    /// Queues the block over buffers of the sizes that [`Shape::bytes`] gives.
    ///
    /// It refuses a slice of a buffer that has been freed, or that is on another card.
    #[cfg(feature = "cust")]
    pub fn run(&self, buffers: Buffers<DeviceSlice<u8>>, stream: &Stream) -> Result<()> {
        self.schedule.shape.check_bytes(buffers.map(|slice| slice.len()))?;
        let addresses = buffers.map(|slice| slice.as_device_ptr().as_raw());
        for (name, slice) in buffers.named() {
            self.card.check_allocated(name, slice.as_device_ptr().as_raw(), slice.len())?;
        }
        // SAFETY: the buffers are live and of the right sizes, and freeing a `cust` buffer waits for the card.
        unsafe { self.run_raw(addresses, stream.as_inner()) }
    }

    /// Queues the block over memory and a stream that `cust` does not own.
    ///
    /// # Safety
    /// - `stream` is a live stream of the card, or a default stream.
    /// - Whenever the call runs, the card can read the inputs and write the outputs at those
    ///   addresses, and no host reference to them exists.
    pub unsafe fn run_raw(&self, addresses: Buffers<u64>, stream: CUstream) -> Result<()> {
        // SAFETY: `launch` checks alignment and overlap, and the caller promises the rest.
        unsafe { self.card.gpu.enqueue(&self.schedule.launch(addresses)?, stream) }
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Plan").field("shape", &self.schedule.shape).finish_non_exhaustive()
    }
}
