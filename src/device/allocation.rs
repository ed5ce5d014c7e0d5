//! Memory on a card.

use super::{Gpu, Memory, driver};
use crate::Result;

pub struct Allocation {
    gpu: Gpu,
    address: u64,
}

impl Allocation {
    pub fn zeroed(gpu: &Gpu, bytes: usize) -> Result<Self> {
        let (_current, mut address) = (gpu.enter()?, 0);
        // SAFETY: the call writes one address.
        unsafe { driver::cuMemAlloc_v2(&mut address, bytes.max(1))? };
        let allocation = Self { gpu: gpu.clone(), address };
        allocation.fill(0, bytes, 0)?;
        Ok(allocation)
    }
}

// SAFETY, for each transfer: `Buffer` has checked the range, and the slice outlives the wait.
impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let target = self.address + offset as u64;
        self.gpu.and_wait(|stream| unsafe {
            driver::cuMemcpyHtoDAsync_v2(target, bytes.as_ptr(), bytes.len(), stream)
        })
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let source = self.address + offset as u64;
        self.gpu.and_wait(|stream| unsafe {
            driver::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr(), source, bytes.len(), stream)
        })
    }

    fn fill(&self, offset: usize, len: usize, byte: u8) -> Result<()> {
        let target = self.address + offset as u64;
        self.gpu.and_wait(|stream| unsafe { driver::cuMemsetD8Async(target, byte, len, stream) })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        // SAFETY: this value owns the address.
        let _ = unsafe { driver::cuMemFree_v2(self.address) };
    }
}
