//! A card's mailboxes, and the word in which its kernels report a time-out.
//!
//! Every launch is given the same mailboxes, and claims its part of them as it runs. So it does not
//! matter here which stream or graph a launch is in.

use crate::device::context::{Context, RelaxedCapture};
use crate::device::{Gpu, Queue, driver};
use crate::planner::{self, MAILBOX_BYTES};
use crate::{Error, Result};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use widerow_engine::launch::Mailboxes;

pub struct Workspace {
    gpu: Gpu,
    /// Host memory, which under unified addressing has the same address on the card.
    status: &'static AtomicU32,
    /// Zero until a plan needs them. They are never freed.
    mailboxes: AtomicU64,
}

impl Workspace {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        const PORTABLE_AND_MAPPED: u32 = 1 | 2;
        let (_current, _relaxed, mut status) =
            (gpu.enter()?, RelaxedCapture::enter()?, ptr::null_mut());
        // SAFETY: the call gives an aligned word, which is never freed.
        let status = unsafe {
            driver::cuMemHostAlloc(&mut status, size_of::<u32>(), PORTABLE_AND_MAPPED)?;
            status.write(0);
            AtomicU32::from_ptr(status)
        };
        Ok(Self { gpu: gpu.clone(), status, mailboxes: AtomicU64::new(0) })
    }

    /// Makes the mailboxes, unless they exist. The thread's capture mode is relaxed.
    pub fn allocate_mailboxes(&self) -> Result<()> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        if self.mailboxes.load(Ordering::Acquire) == 0 {
            let (_current, mut address) = (self.gpu.enter()?, 0);
            // SAFETY: the call writes one address.
            unsafe { driver::cuMemAlloc_v2(&mut address, MAILBOX_BYTES)? };
            self.zero(address)?;
            self.mailboxes.store(address, Ordering::Release);
        }
        Ok(())
    }

    /// What a launch in that context is given.
    pub fn mailboxes(&self, context: Context) -> Mailboxes {
        /// Odd, and large enough to keep the grid ids of any two contexts far apart.
        const SALT_STEP: u32 = 0x9e37_79b1;
        let mailboxes =
            planner::mailboxes(self.mailboxes.load(Ordering::Acquire), self.status.as_ptr() as u64);
        Mailboxes { salt: (context.id as u32).wrapping_mul(SALT_STEP), ..mailboxes }
    }

    pub fn check_status(&self) -> Result<()> {
        if self.status.load(Ordering::Acquire) == 0 { Ok(()) } else { Err(Error::TimedOut) }
    }

    /// Waits for the card, and clears what a timed-out kernel left.
    pub fn reset(&self) -> Result<()> {
        let _current = self.gpu.enter()?;
        // SAFETY: the call takes no arguments.
        unsafe { driver::cuCtxSynchronize()? };
        match self.mailboxes.load(Ordering::Acquire) {
            0 => {}
            address => self.zero(address)?,
        }
        self.status.store(0, Ordering::Release);
        Ok(())
    }

    /// Uses a stream of its own, which is in no capture and waits for no other.
    fn zero(&self, address: u64) -> Result<()> {
        let queue = Queue::new(&self.gpu)?;
        // SAFETY: no launch is using the mailboxes.
        unsafe { driver::cuMemsetD8Async(address, 0, MAILBOX_BYTES, queue.stream())? };
        queue.wait()
    }
}
