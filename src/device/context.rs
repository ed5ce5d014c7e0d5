//! The driver's contexts: which one a stream belongs to, and what of the card it has.

use super::CUstream;
use super::driver::{self, Handle, LEGACY_STREAM, PER_THREAD_STREAM, Resource};
use crate::{Error, Result};
use std::marker::PhantomData;

/// A live context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    handle: Handle,
    /// Unlike a handle, it is never reused.
    pub id: u64,
}

/// Keeps a context current on this thread until dropped.
pub struct Current {
    /// The context that this guard pushed, or null if it was current already.
    pushed: Handle,
    not_send: PhantomData<*const ()>,
}

// SAFETY, for every driver call below: the context is live, and results are written through references.
impl Context {
    /// Takes a reference to a card's primary context.
    pub fn retain_primary(device: i32) -> Result<Self> {
        let mut handle = Handle::NULL;
        unsafe { driver::cuDevicePrimaryCtxRetain(&mut handle, device)? };
        Self::new(handle)
    }

    fn new(handle: Handle) -> Result<Self> {
        let mut id = 0;
        unsafe { driver::cuCtxGetId(handle, &mut id)? };
        Ok(Self { handle, id })
    }

    /// The context in which work on `stream` is ordered with the caller's. Every context has its own
    /// default streams, so for those it is the current one, if that is on `device`.
    ///
    /// # Safety
    /// `stream` is live, or a default stream.
    pub unsafe fn of_stream(stream: CUstream, device: i32, primary: Self) -> Result<Self> {
        let is_default = stream.is_null() || stream == LEGACY_STREAM || stream == PER_THREAD_STREAM;
        let mut handle = Handle::NULL;
        if is_default {
            unsafe { driver::cuCtxGetCurrent(&mut handle)? };
        } else {
            unsafe { driver::cuStreamGetCtx(stream, &mut handle)? };
        }
        if handle == primary.handle || handle == Handle::NULL {
            return Ok(primary);
        }
        let (context, mut found) = (Self::new(handle)?, 0);
        let _current = context.enter()?;
        unsafe { driver::cuCtxGetDevice(&mut found)? };
        match found == device {
            true => Ok(context),
            false if is_default => Ok(primary),
            false => Err(Error::InvalidArgument(format!(
                "the stream is on card {found}, not card {device}"
            ))),
        }
    }

    pub fn enter(self) -> Result<Current> {
        let mut current = Handle::NULL;
        unsafe { driver::cuCtxGetCurrent(&mut current)? };
        if current == self.handle {
            return Ok(Current { pushed: Handle::NULL, not_send: PhantomData });
        }
        unsafe { driver::cuCtxPushCurrent_v2(self.handle)? };
        Ok(Current { pushed: self.handle, not_send: PhantomData })
    }

    /// How many of the card's multiprocessors it may use. A green context knows its own, and MPS
    /// limits a context through its affinity. A query fails where its mechanism is not in use.
    pub fn multiprocessors(self, of_card: u32) -> Result<u32> {
        const RESOURCE_TYPE_SM: i32 = 1;
        const AFFINITY_TYPE_SM_COUNT: i32 = 0;
        let _current = self.enter()?;
        let (mut resource, mut affinity) = (Resource::EMPTY, [0; 2]);
        let limits = unsafe {
            [
                driver::cuCtxGetDevResource(self.handle, &mut resource, RESOURCE_TYPE_SM)
                    .map(|()| resource.multiprocessors),
                driver::cuCtxGetExecAffinity(&mut affinity, AFFINITY_TYPE_SM_COUNT)
                    .map(|()| affinity[1]),
            ]
        };
        Ok(limits.into_iter().flatten().filter(|&limit| limit > 0).fold(of_card, u32::min))
    }

    /// Whether it is a green context, which shares the memory of the primary one. Drivers before
    /// CUDA 12.4 have neither those nor the query. A green context has no per-thread stream.
    pub fn is_green(self) -> Result<bool> {
        let (_current, mut green) = (self.enter()?, Handle::NULL);
        Ok(unsafe { driver::cuStreamGetGreenCtx(LEGACY_STREAM, &mut green) }.is_ok()
            && green != Handle::NULL)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        if self.pushed != Handle::NULL {
            // SAFETY: this undoes the push of `enter`, on the same thread.
            let _ = unsafe { driver::cuCtxPopCurrent_v2(&mut self.pushed) };
        }
    }
}

/// Lets this thread allocate and load without spoiling a capture, its own or another thread's.
pub struct RelaxedCapture {
    /// The thread's own mode, which is put back on drop.
    mode: i32,
}

impl RelaxedCapture {
    pub fn enter() -> Result<Self> {
        const RELAXED: i32 = 2;
        let mut mode = RELAXED;
        // SAFETY: the call swaps one value.
        unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode)? };
        Ok(Self { mode })
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        // SAFETY: the call swaps one value.
        let _ = unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut self.mode) };
    }
}
