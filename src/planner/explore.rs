//! Walks through a problem's designs, for a cost that is predicted or measured.

use super::settings::{Setting, usual};
use super::{Design, Problem, designs};
use crate::device::Properties;

/// How many of the best layouts have their settings varied.
const FINALISTS: usize = 4;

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
    let mut found = Vec::new();
    add(&mut found, usual_designs(properties, problem))?;

    for index in 0..FINALISTS.min(found.len()) {
        let (layout, mut variants) = (found[index].0, vec![found[index]]);
        for setting in Setting::ALL {
            let varied = setting.vary(properties, problem, variants[0].0);
            add(&mut variants, varied)?;
        }
        found.extend(variants.into_iter().filter(|&(design, _)| design != layout));
    }
    add(&mut found, Vec::new())?;
    Ok(found)
}

/// Every layout with every combination of settings: all that [`explore`] could ever try.
pub fn every_design(properties: &Properties, problem: &Problem) -> Vec<Design> {
    Setting::ALL.into_iter().fold(usual_designs(properties, problem), |designs, setting| {
        designs.into_iter().flat_map(|design| setting.vary(properties, problem, design)).collect()
    })
}

fn usual_designs(properties: &Properties, problem: &Problem) -> Vec<Design> {
    let layouts = designs(properties, problem).into_iter();
    layouts.map(|layout| usual(properties, problem, layout)).collect()
}
