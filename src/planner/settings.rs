//! The values that each of a design's settings can take.

use super::occupancy::Occupancy;
use super::{Design, Form, Problem, Route};
use crate::DType;
use crate::device::Properties;

const STAGGER_CYCLES: [u32; 5] = [0, 500, 1000, 2000, 4000];
const PACE_CYCLES: [u32; 3] = [0, 100, 250];
const SETTLE_CYCLES: [u32; 4] = [100, 200, 300, 450];
const PREFETCH_EIGHTHS: [Option<u32>; 4] = [None, Some(1), Some(2), Some(4)];
/// An X up to this size is fetched while the previous kernel ends. If it is in L2 already, that
/// costs about 1% at this size, and 4% at 8 MiB.
const MAX_SELF_FETCHED_BYTES: u64 = 1 << 20;
/// Below this size of X, L2 has room for Y too, which the next kernel will want.
const MIN_EVICTING_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(super) enum Setting {
    /// `spread` and `admits_early`, whose best values depend on each other.
    Placement,
    Prefetch,
    Eviction,
    Stagger,
    Pace,
    Settling,
}

impl Setting {
    pub const ALL: [Self; 6] = [
        Self::Placement,
        Self::Prefetch,
        Self::Eviction,
        Self::Stagger,
        Self::Pace,
        Self::Settling,
    ];

    /// `base` with each value of this setting, or as it is if the setting does not apply.
    pub fn vary(self, properties: &Properties, problem: &Problem, base: Design) -> Vec<Design> {
        let narrow = matches!(base.form, Form::Narrow(_));
        match self {
            Self::Placement => [(true, true), (true, false), (false, true), (false, false)]
                .map(|(spread, admits_early)| Design { spread, admits_early, ..base })
                .into(),
            Self::Prefetch if runs_in_waves(properties, problem, &base) => {
                PREFETCH_EIGHTHS.map(|prefetch_eighths| Design { prefetch_eighths, ..base }).into()
            }
            Self::Eviction if narrow && problem.input_bytes() >= MIN_EVICTING_BYTES => {
                [false, true].map(|evicts_output| Design { evicts_output, ..base }).into()
            }
            Self::Stagger if problem.rows > 1 => {
                STAGGER_CYCLES.map(|stagger_cycles| Design { stagger_cycles, ..base }).into()
            }
            Self::Pace if problem.output == DType::F32 => {
                PACE_CYCLES.map(|pace_cycles| Design { pace_cycles, ..base }).into()
            }
            Self::Settling if base.route == Route::Mailbox => {
                SETTLE_CYCLES.map(|settle_cycles| Design { settle_cycles, ..base }).into()
            }
            _ => vec![base],
        }
    }
}

/// The layout with the settings that suit most problems.
pub(super) fn usual(properties: &Properties, problem: &Problem, layout: Design) -> Design {
    let blocks = problem.rows * u64::from(layout.blocks_per_row);
    let prefetch_eighths = if runs_in_waves(properties, problem, &layout) {
        PREFETCH_EIGHTHS[2]
    } else {
        (problem.input_bytes() <= MAX_SELF_FETCHED_BYTES).then_some(0)
    };
    Design {
        spread: true,
        admits_early: 2 * blocks <= properties.multiprocessors.into(),
        settle_cycles: SETTLE_CYCLES[2],
        prefetch_eighths,
        ..layout
    }
}

/// Blocks that use mailboxes are all resident at once.
fn runs_in_waves(properties: &Properties, problem: &Problem, layout: &Design) -> bool {
    layout.route != Route::Mailbox
        && layout.form != Form::Streamed
        && Occupancy::of(properties, problem, layout).waves > 1.0
}
