//! The global memory through which the fast kernel's blocks exchange partial results.

use anyhow::{Result, ensure};
use widerow::device::{Buffer, Device};
use widerow::planner::{self, WORKSPACE_BYTES};

/// The fast kernel's workspace, and then its status word.
pub struct Mailboxes(pub Buffer);

impl Mailboxes {
    pub fn new(device: &dyn Device) -> Result<Self> {
        Ok(Self(device.allocate(WORKSPACE_BYTES + size_of::<u32>())?))
    }

    pub fn workspace(&self) -> planner::Workspace {
        let address = self.0.address();
        planner::Workspace { address, status: address + WORKSPACE_BYTES as u64 }
    }

    /// Fails if a launch has timed out. No launch may be in flight.
    pub fn check(&self) -> Result<()> {
        let mut status = [0u32];
        self.0.read(WORKSPACE_BYTES, &mut status)?;
        ensure!(status == [0], "a block timed out at its mailbox");
        Ok(())
    }
}
