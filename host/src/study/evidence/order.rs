//! Checks the order of the phases in a trace. It compares tickets from one atomic counter, because
//! two readings of the clock can tie.

use crate::study::record::evidence::{Order, TileTrace, Trace};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;

/// Fails unless every tile stamped every phase in turn, and none started a phase before all the
/// tiles that it depends on had ended the one before.
pub fn check(trace: &Trace) -> Result<()> {
    let phases = trace.phases.chars().collect_vec();
    let per_row = trace.tiles_per_row.max(1) as usize;
    let name = |tile: usize| format!("tile {} of row {}", tile % per_row, tile / per_row);
    let tickets = |tile: &TileTrace| tile.spans.iter().flat_map(|span| span.tickets).collect_vec();
    ensure!(phases.len() > 1 && !trace.tiles.is_empty(), "the trace has no dependency");
    for (number, tile) in trace.tiles.iter().enumerate() {
        let (name, own) = (name(number), tickets(tile));
        ensure!(own.len() == 2 * phases.len() && !own.contains(&0), "{name} lacks a stamp");
        ensure!(own.is_sorted(), "{name} ran its phases out of turn: tickets {own:?}");
    }
    ensure!(trace.tiles.iter().flat_map(tickets).all_unique(), "a ticket was given out twice");
    if let Some(OrderViolation { phase, early, late }) = violations(trace, trace.order).first() {
        let (early, late, next, before) =
            (name(*early), name(*late), phases[phase + 1], phases[*phase]);
        bail!("{early} started phase {next} before {late} had ended phase {before}");
    }
    Ok(())
}

/// How many rows went on without waiting for the rest of their grid.
pub fn rows_ahead(trace: &Trace) -> u32 {
    let row = |violation: &OrderViolation| violation.early / trace.tiles_per_row as usize;
    violations(trace, Order::Grid).iter().map(row).unique().count() as u32
}

/// Tile `early` started the phase after `phase` before tile `late` had ended that.
struct OrderViolation {
    phase: usize,
    early: usize,
    late: usize,
}

fn violations(trace: &Trace, order: Order) -> Vec<OrderViolation> {
    let group = |tile: usize| match order {
        Order::Grid => trace.tiles[tile].slab as usize,
        Order::Row => tile / trace.tiles_per_row.max(1) as usize,
    };
    let mut found = Vec::new();
    for phase in 0..trace.phases.chars().count().saturating_sub(1) {
        let mut last_ends = BTreeMap::new();
        for (number, tile) in trace.tiles.iter().enumerate() {
            let last = last_ends.entry(group(number)).or_insert((0, number));
            *last = (*last).max((tile.spans[phase].tickets[1], number));
        }
        for (early, tile) in trace.tiles.iter().enumerate() {
            let (end, late) = last_ends[&group(early)];
            if tile.spans[phase + 1].tickets[0] < end {
                found.push(OrderViolation { phase, early, late });
            }
        }
    }
    found
}
