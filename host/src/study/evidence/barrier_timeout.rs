//! Tests the watchdog. Each kernel that spins on global memory is launched with one block missing,
//! and must time out, report that, and work again once its workspace is zeroed.

use super::harness::{Harness, Job, Trial};
use super::instrumented::InstrumentedCall;
use crate::study::buffers::HostCopy;
use crate::study::family::fast;
use crate::study::record::evidence::{BarrierTimeout, Finding};
use anyhow::{Context, Result, ensure};
use gpu_kernels::protocol::Args;
use gpu_kernels::protocol::retained::{RETAINED, ROW_RETAINED};
use std::time::{Duration, Instant};
use widerow::device::{Buffer, Launch};
use widerow::planner::{Route, Schedule, Workspace};

const TIMEOUT: Duration = Duration::from_millis(50);
const LATER_CALLS: u32 = 3;

pub fn exercise(harness: &Harness) -> Result<impl Iterator<Item = Finding<BarrierTimeout>>> {
    // Only a wait on global memory can lack a block: the hardware schedules a whole block, or a
    // whole thread block cluster, at once.
    let can_lack_a_block =
        |job: &Job| job.schedule.is_none_or(|it| it.design().route == Route::Mailbox);
    let jobs = harness.synchronising_jobs()?.into_iter().filter(can_lack_a_block).collect();
    let run = |trial: &Trial| match &trial.job.schedule {
        Some(schedule) => mailbox(trial, schedule),
        None => megakernel(trial),
    };
    Ok(harness.each(jobs, run, |_| Ok(())))
}

/// A grid barrier counts the blocks that were launched, so a smaller grid would pass it. The
/// instrumented twin's last block therefore exits without arriving.
fn megakernel(trial: &Trial) -> Result<BarrierTimeout> {
    let instrumented = InstrumentedCall::new(trial)?;
    let timed = |name: &str| {
        let kernel = [RETAINED, ROW_RETAINED].into_iter().find(|kernel| kernel.name == name);
        kernel.with_context(|| format!("{name} is no megakernel"))
    };
    let complete =
        instrumented.launches(timed, |first_row| Args { first_row, ..instrumented.args.args })?;
    let mut incomplete = instrumented.args;
    incomplete.absent_tile = instrumented.tiles - 1;
    incomplete.args.watchdog.patience_ns = TIMEOUT.as_nanos() as u64;
    check_timeout(trial, (&instrumented.workspace, 0), &complete, &instrumented.twins(incomplete)?)
}

fn mailbox(trial: &Trial, schedule: &Schedule) -> Result<BarrierTimeout> {
    let workspace = Workspace::new(trial.harness.device())?;
    let (call, mut mailboxes) = (fast::call(trial.buffers), workspace.mailboxes());
    let complete = schedule.launch(&call, mailboxes, false)?;
    mailboxes.watchdog.patience_ns = TIMEOUT.as_nanos() as u64;
    let mut geometry = complete.geometry();
    geometry.blocks -= 1;
    let incomplete = schedule.launch(&call, mailboxes, false)?.with_geometry(geometry);
    check_timeout(trial, (workspace.buffer(), Workspace::STATUS_OFFSET), &[complete], &[incomplete])
}

/// `complete` is a normal call, and `incomplete` lacks one block. Both use `workspace`, whose
/// status word is at byte offset `status`.
fn check_timeout(
    trial: &Trial,
    (workspace, status): (&Buffer, usize),
    complete: &[Launch],
    incomplete: &[Launch],
) -> Result<BarrierTimeout> {
    let reports_error = |launches| -> Result<bool> {
        // SAFETY: the launches cover at most the trial's buffers, and the workspace is theirs.
        unsafe { trial.harness.device().run(launches)? };
        let mut word = [0u32];
        workspace.read(status, &mut word)?;
        Ok(word != [0])
    };
    let succeeds = || {
        ensure!(!reports_error(complete)?, "a whole call timed out");
        Ok(())
    };
    let elements = trial.buffers.shape.elements();
    // The output starts as zeros, so that a NaN in it is the kernel's.
    let nans_after_error = |launches| -> Result<usize> {
        trial.buffers.y.write(&vec![0.0; elements])?;
        ensure!(reports_error(launches)?, "no error was reported");
        let mut y = HostCopy::default();
        trial.buffers.y.read(&mut y)?;
        Ok(y.values().iter().filter(|value| value.is_nan()).count())
    };

    trial.check(0, succeeds).context("before the failure")?;
    let start = Instant::now();
    let nans = nans_after_error(incomplete).context("with a block missing")?;
    let elapsed_ms = start.elapsed().as_millis() as u64;
    ensure!(nans > 0, "the blocks that gave up wrote no NaN");
    for _ in 0..LATER_CALLS {
        let numbers = elements - nans_after_error(complete).context("after the failure")?;
        ensure!(numbers == 0, "a call made {numbers} numbers from a half-used barrier");
    }
    workspace.fill(0, workspace.bytes(), 0)?;
    trial.check(1, succeeds).context("after zeroing the workspace")?;
    Ok(BarrierTimeout {
        timeout_ms: TIMEOUT.as_millis() as u64,
        elapsed_ms,
        later_calls: LATER_CALLS,
    })
}
