//! Fits a table by gradient descent, with Adam's steps.
//!
//! A softmax of the negated costs makes the choice of a design differentiable. The first half of the
//! steps draws it towards a softmax of the measured times, which is a convex problem. The second
//! half lessens the expected regret itself.

use super::timings::Timed;
use std::iter::zip;
use widerow::planner::Table;

const STEPS: i32 = 300;
const STEP_SIZE: f32 = 0.15;
const WEIGHT_DECAY: f32 = 2e-6;
/// A design with this much regret is preferred 1/e as much as the best.
const REGRET_SCALE: f32 = 0.03;

/// The regret of the design that a table chooses.
pub fn regret(designs: &[Timed], table: &Table) -> f32 {
    let costs = designs.iter().map(|design| (design.traits.cost_by(table), design.regret));
    costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, regret)| regret)
}

pub fn fit(problems: &[&[Timed]]) -> Table {
    let [mut table, mut means, mut squares] = [Table::default(); 3];
    for step in 1..=STEPS {
        let mut gradient = Table::default();
        for designs in problems {
            add_gradient(&mut gradient, designs, &table, step >= STEPS / 2);
        }
        let moments = zip(means.as_flattened_mut(), squares.as_flattened_mut());
        let costs = zip(table.as_flattened_mut(), gradient.as_flattened());
        for ((cost, sum), (mean, square)) in zip(costs, moments) {
            let slope = sum / problems.len() as f32 + WEIGHT_DECAY * *cost;
            *mean += 0.1 * (slope - *mean);
            *square += 0.01 * (slope * slope - *square);
            *cost -= STEP_SIZE * *mean / ((*square / (1.0 - 0.99f32.powi(step))).sqrt() + 1e-9);
        }
    }
    table
}

fn add_gradient(gradient: &mut Table, designs: &[Timed], table: &Table, is_late: bool) {
    let chosen = softmin(designs.iter().map(|design| design.traits.cost_by(table)).collect());
    let ideal = softmin(designs.iter().map(|design| design.regret / REGRET_SCALE).collect());
    let expected: f32 = zip(designs, &chosen).map(|(design, share)| design.regret * share).sum();
    for (design, (chosen, ideal)) in zip(designs, zip(chosen, ideal)) {
        let imitation = REGRET_SCALE * (ideal - chosen);
        let slope =
            if is_late { 0.1 * imitation + chosen * (expected - design.regret) } else { imitation };
        for (sums, (_, amount)) in zip(&mut *gradient, design.traits.amounts) {
            zip(sums, design.traits.nearness).for_each(|(sum, near)| *sum += slope * amount * near);
        }
    }
}

/// Shares that sum to one, of which the least value has the greatest.
fn softmin(mut values: Vec<f32>) -> Vec<f32> {
    let least = values.iter().copied().fold(f32::INFINITY, f32::min);
    // The cap keeps shares from being subnormal, which is slow.
    values.iter_mut().for_each(|value| *value = (least - *value).max(-40.0).exp());
    let sum: f32 = values.iter().sum();
    values.into_iter().map(|value| value / sum).collect()
}
