//! Chooses each family's winner from the pilot's timings.

use super::family::{Family, Role};
use super::record::{Candidate, Selection, Timings};
use super::statistics::Measure;

/// Chooses each family's winner, and the two sides of the hypothesis.
pub fn select(families: &[Family], pilot: &Timings) -> Selection {
    let best = |wanted: &dyn Fn(&Family) -> bool| -> Option<Candidate> {
        let scored = families.iter().filter(|family| wanted(family)).flat_map(|family| {
            let variants = pilot.variants.iter().filter(|it| it.candidate.family == family.name);
            variants.map(|variant| (variant.median_us(criterion(family.role)), &variant.candidate))
        });
        scored.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate.clone())
    };
    let winner = |family: &Family| best(&|other| other.name == family.name);
    Selection {
        batch: pilot.batch,
        winners: families.iter().filter_map(winner).collect(),
        comparator: best(&|family| family.role == Role::Local),
        mega_best: best(&|family| family.role == Role::Megakernel),
        floor: best(&|family| family.role == Role::Floor),
    }
}

/// What the pilot chooses a family's winner by.
pub fn criterion(role: Role) -> Measure {
    match role {
        Role::Baseline | Role::Local | Role::Megakernel | Role::Library => {
            |sample| sample.batched_completion_ns
        }
        // These kernels can take less time than a graph launch, and then only the time within one
        // graph tells their candidates apart.
        Role::Newer | Role::Floor => |sample| sample.in_graph_ns,
    }
}
