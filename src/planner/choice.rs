//! Picks a design without running any.

use super::settings::usual;
use super::{Design, Form, Problem, Route, Schedule, designs, explore, model};
use crate::device::Device;
use crate::{Error, Result};
use std::cmp::Reverse;

/// The batch that a batch-invariant schedule is chosen for, whatever the real one.
const NOMINAL_ROWS: u64 = 64;

/// The schedule that is expected to be fastest.
pub fn choose(device: &dyn Device, problem: Problem) -> Result<Schedule> {
    problem.check()?;
    let properties = device.properties();
    let nominal =
        if problem.batch_invariant { Problem { rows: NOMINAL_ROWS, ..problem } } else { problem };
    let suits_any_batch = |design: &Design| {
        design.stagger_cycles == 0
            && (design.route != Route::Mailbox || design.form.takes_further_rows())
    };
    let held = explore(properties, &nominal, |design| {
        let allowed = !problem.batch_invariant || suits_any_batch(&design);
        Ok::<_, Error>(model::cost(properties, &nominal, &design).filter(|_| allowed))
    })?;

    // Streaming is the last resort. With many blocks on few rows, L2 serves the later passes.
    let mut streamed = designs(properties, &nominal);
    streamed.retain(|design| design.form == Form::Streamed);
    streamed.sort_by_key(|design| Reverse((design.blocks_per_row, design.warps)));

    for mut design in held.into_iter().map(|(design, _)| design).chain(streamed) {
        if problem.batch_invariant {
            // It changes no bit, so it can follow the real batch.
            design.prefetch_eighths = usual(properties, &problem, design).prefetch_eighths;
        }
        if let Some(schedule) = Schedule::new(device, problem, design)? {
            return Ok(schedule);
        }
    }
    let Problem { rows, cols, .. } = problem;
    Err(Error::Unsupported(format!("{} cannot run {rows} rows of {cols}", properties.name)))
}
