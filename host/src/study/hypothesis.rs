//! The verdict on the protocol's hypothesis, for the sweep's output and for the report.

use super::family::{Family, Role};
use super::record::{Measurement, Selection, Settings};
use super::scale::Scale;
use itertools::Itertools;

/// The batch at which the hypothesis is judged.
pub const PRIMARY_BATCH: u32 = 16;
/// The least speed-up that the hypothesis claims.
pub const CLAIMED_SPEED_UP: f64 = 1.25;

/// The verdict on the hypothesis.
#[derive(Clone, Debug, PartialEq)]
pub struct Hypothesis {
    /// One for each measurement.
    pub speed_ups: Vec<f64>,
    /// Whether every measurement reaches the claim.
    pub holds: bool,
    /// Whether all measurements come from one grant of a machine.
    pub provisional: bool,
}

impl Hypothesis {
    /// None unless every measurement timed both sides at the primary batch.
    pub fn judge(selections: &[Selection], measurements: &[Measurement]) -> Option<Self> {
        let selection = selections.iter().find(|selection| selection.batch == PRIMARY_BATCH)?;
        let speed_up = |it: &Measurement| it.batch(PRIMARY_BATCH)?.speed_up(selection);
        let speed_ups: Vec<f64> = measurements.iter().map(speed_up).collect::<Option<_>>()?;
        let first_grant = measurements.first()?.grant;
        Some(Self {
            holds: speed_ups.iter().all(|&speed_up| speed_up >= CLAIMED_SPEED_UP),
            provisional: measurements.iter().all(|measurement| measurement.grant == first_grant),
            speed_ups,
        })
    }
}

/// Whether a sweep searched exactly what the protocol fixes.
pub fn is_protocol_search(settings: &Settings, families: &[Family]) -> bool {
    let Scale { width, tiles, threads, .. } = Scale::GPU;
    let mut sides = families.iter().filter(|it| matches!(it.role, Role::Local | Role::Megakernel));
    settings.width == width
        && settings.data.is_none()
        && settings.tiles == [tiles, &[width]].concat()
        && settings.threads == threads
        && sides.all(|family| settings.families.iter().any(|name| name == family.name))
}

/// The verdict, in words.
pub fn verdict(
    selections: &[Selection],
    measurements: &[Measurement],
    is_protocol_search: bool,
) -> String {
    let claim = format!(
        "Hypothesis (mega_best is at least {CLAIMED_SPEED_UP}x as fast as the comparator at batch \
         {PRIMARY_BATCH})"
    );
    let hypothesis = Hypothesis::judge(selections, measurements).filter(|_| is_protocol_search);
    let Some(Hypothesis { speed_ups, holds, provisional }) = hypothesis else {
        return format!(
            "{claim}: not judged; it needs that batch measured on a GPU, with the default N, W, T \
             and families."
        );
    };
    let speed_ups = speed_ups.iter().map(|speed_up| format!("{speed_up:.3}x")).join(" and ");
    let verdict = if holds { "supported" } else { "not supported" };
    let caveat = "\nThis is provisional: every measurement comes from one grant of a machine.";
    format!("{claim}: {verdict}, at {speed_ups}.{}", if provisional { caveat } else { "" })
}
