//! Launches each kernel that waits on global memory with one block missing.

use super::harness::{Bench, Job, Trial};
use super::instrumented::Rig;
use crate::measure::mailboxes::Mailboxes;
use crate::study::buffers::Mirror;
use crate::study::family::fast;
use crate::study::record::evidence::{Desertion, Finding};
use anyhow::{Context, Result, ensure};
use gpu_kernels::protocol::Args;
use gpu_kernels::protocol::retained::{RETAINED, ROW_RETAINED};
use std::time::{Duration, Instant};
use widerow::device::{Buffer, Launch};
use widerow::planner::{Route, Schedule, WORKSPACE_BYTES};

const PATIENCE: Duration = Duration::from_millis(50);
const LATER_CALLS: u32 = 3;

pub fn exercise(bench: &Bench) -> Result<impl Iterator<Item = Finding<Desertion>>> {
    // The hardware starts all of a block, and all of a cluster, or none of it.
    let can_lack_a_block =
        |job: &Job| job.schedule.is_none_or(|it| it.design().route == Route::Mailbox);
    let jobs = bench.waiters()?.into_iter().filter(can_lack_a_block).collect();
    let run = |trial: &Trial| match &trial.job.schedule {
        Some(schedule) => mailbox(trial, schedule),
        None => megakernel(trial),
    };
    Ok(bench.each(jobs, run, |_| Ok(())))
}

/// A grid barrier counts the blocks launched, so a twin's last block leaves without arriving.
fn megakernel(trial: &Trial) -> Result<Desertion> {
    let rig = Rig::new(trial)?;
    let timed = |name: &str| {
        let kernel = [RETAINED, ROW_RETAINED].into_iter().find(|kernel| kernel.name == name);
        kernel.with_context(|| format!("{name} is no megakernel"))
    };
    let whole = rig.launches(timed, |first_row| Args { first_row, ..rig.args.args })?;
    let mut short = rig.args;
    short.absent_tile = rig.tiles - 1;
    short.args.watchdog.patience_ns = PATIENCE.as_nanos() as u64;
    desert(trial, (&rig.workspace, 0), &whole, &rig.twins(short)?)
}

fn mailbox(trial: &Trial, schedule: &Schedule) -> Result<Desertion> {
    let mailboxes = Mailboxes::new(trial.bench.device())?;
    let (kernel, mut geometry, mut args) =
        schedule.parts(&fast::operands(trial.buffers), mailboxes.workspace());
    let whole = Launch::new(kernel, geometry, args);
    geometry.blocks -= 1;
    args.watchdog.patience_ns = PATIENCE.as_nanos() as u64;
    desert(trial, (&mailboxes.0, WORKSPACE_BYTES), &[whole], &[Launch::new(kernel, geometry, args)])
}

/// `whole` is a call, and `short` one that lacks a block. They share the workspace, which comes
/// with the offset of its status word.
fn desert(
    trial: &Trial,
    (workspace, status): (&Buffer, usize),
    whole: &[Launch],
    short: &[Launch],
) -> Result<Desertion> {
    let reports_error = |launches| -> Result<bool> {
        // SAFETY: the launches cover at most the trial's buffers, and the workspace is theirs.
        unsafe { trial.bench.device().run(launches)? };
        let mut word = [0u32];
        workspace.read(status, &mut word)?;
        Ok(word != [0])
    };
    let succeeds = || {
        ensure!(!reports_error(whole)?, "a whole call timed out");
        Ok(())
    };
    let elements = trial.buffers.shape.elements();
    // The output starts as zeros, so that a NaN in it is the kernel's.
    let nans_of_failure = |launches| -> Result<usize> {
        trial.buffers.y.write(&vec![0.0; elements])?;
        ensure!(reports_error(launches)?, "no error was reported");
        let mut y = Mirror::default();
        trial.buffers.y.read(&mut y)?;
        Ok(y.values().iter().filter(|value| value.is_nan()).count())
    };

    trial.check(0, succeeds).context("before the failure")?;
    let start = Instant::now();
    let nans = nans_of_failure(short).context("with a block missing")?;
    let elapsed_ms = start.elapsed().as_millis() as u64;
    ensure!(nans > 0, "the blocks that gave up wrote no NaN");
    for _ in 0..LATER_CALLS {
        let numbers = elements - nans_of_failure(whole).context("after the failure")?;
        ensure!(numbers == 0, "a call made {numbers} numbers from a half-used barrier");
    }
    workspace.fill(0, workspace.bytes(), 0)?;
    trial.check(1, succeeds).context("after zeroing the workspace")?;
    Ok(Desertion { patience_ms: PATIENCE.as_millis() as u64, elapsed_ms, later_calls: LATER_CALLS })
}
