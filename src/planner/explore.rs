//! One walk through a problem's designs, for a cost that is predicted or measured.

use super::occupancy::Occupancy;
use super::{Design, Form, Problem, Route, designs};
use crate::DType;
use crate::device::Properties;

/// How many of the best layouts have their settings varied.
const FINALISTS: usize = 4;
const STAGGER_CYCLES: [u32; 5] = [0, 500, 1000, 2000, 4000];
const PACE_CYCLES: [u32; 3] = [0, 100, 250];
const SETTLE_CYCLES: [u32; 4] = [100, 200, 300, 450];
const PREFETCH_EIGHTHS: [Option<u32>; 4] = [None, Some(1), Some(2), Some(4)];
/// An X up to this size is fetched while the previous kernel ends. If it is in L2 already, that
/// costs about 1% at this size, and 4% at 8 MiB.
const MAX_SELF_FETCHED_BYTES: u64 = 1 << 20;
/// Below this size of X, L2 has room for Y too, which the next kernel will want.
const MIN_EVICTING_BYTES: u64 = 16 << 20;

/// Tries every layout, and then one setting at a time on the best few. `cost` gives `None` for a
/// design that cannot run. The result has every other design that was tried, the cheapest first.
pub fn explore<E>(
    properties: &Properties,
    problem: &Problem,
    mut cost: impl FnMut(Design) -> Result<Option<f64>, E>,
) -> Result<Vec<(Design, f64)>, E> {
    let mut add = |found: &mut Vec<(Design, f64)>, designs: Vec<Design>| {
        for design in designs {
            if found.iter().all(|&(other, _)| other != design) {
                found.extend(cost(design)?.map(|cost| (design, cost)));
            }
        }
        found.sort_by(|a, b| a.1.total_cmp(&b.1));
        Ok(())
    };

    let usual = |layout: Design| {
        let blocks = problem.rows * u64::from(layout.blocks_per_row);
        let admits_early = 2 * blocks <= properties.multiprocessors.into();
        let prefetch_eighths = usual_prefetch(properties, problem, &layout);
        let settle_cycles = SETTLE_CYCLES[2];
        Design { spread: true, admits_early, settle_cycles, prefetch_eighths, ..layout }
    };
    let mut found = Vec::new();
    add(&mut found, designs(properties, problem).into_iter().map(usual).collect())?;

    for index in 0..FINALISTS.min(found.len()) {
        let (layout, mut variants) = (found[index].0, vec![found[index]]);
        let admitting =
            |spread| [true, false].map(|admits_early| Design { spread, admits_early, ..layout });
        add(&mut variants, [admitting(true), admitting(false)].concat())?;
        if runs_in_waves(properties, problem, &layout) {
            let fetching = PREFETCH_EIGHTHS
                .map(|prefetch_eighths| Design { prefetch_eighths, ..variants[0].0 });
            add(&mut variants, fetching.into())?;
        }
        if matches!(layout.form, Form::Narrow(_)) && problem.input_bytes() >= MIN_EVICTING_BYTES {
            let evicting = Design { evicts_output: true, ..variants[0].0 };
            add(&mut variants, vec![evicting])?;
        }
        if problem.rows > 1 {
            let staggered =
                STAGGER_CYCLES.map(|stagger_cycles| Design { stagger_cycles, ..variants[0].0 });
            add(&mut variants, staggered.into())?;
        }
        if problem.output == DType::F32 {
            let paced = PACE_CYCLES.map(|pace_cycles| Design { pace_cycles, ..variants[0].0 });
            add(&mut variants, paced.into())?;
        }
        if layout.route == Route::Mailbox {
            let settled =
                SETTLE_CYCLES.map(|settle_cycles| Design { settle_cycles, ..variants[0].0 });
            add(&mut variants, settled.into())?;
        }
        found.extend(variants.into_iter().filter(|&(design, _)| design != layout));
    }
    add(&mut found, Vec::new())?;
    Ok(found)
}

/// The distance that suits most problems.
pub(super) fn usual_prefetch(
    properties: &Properties,
    problem: &Problem,
    layout: &Design,
) -> Option<u32> {
    if runs_in_waves(properties, problem, layout) {
        PREFETCH_EIGHTHS[2]
    } else {
        (problem.input_bytes() <= MAX_SELF_FETCHED_BYTES).then_some(0)
    }
}

/// Blocks that use mailboxes are all resident at once.
fn runs_in_waves(properties: &Properties, problem: &Problem, layout: &Design) -> bool {
    layout.route != Route::Mailbox
        && layout.form != Form::Streamed
        && Occupancy::of(properties, problem, layout).waves > 1.0
}
