//! The second phase: a short timing of every valid candidate, from which the winners are chosen.

use super::cases::Case;
use super::progress;
use crate::measure::backend::Card;
use crate::study::buffers::Buffers;
use crate::study::family::{Family, Role};
use crate::study::record::{Candidate, Inputs, Selection, Settings, Study, Timings, Validation};
use crate::study::statistics::Measure;
use crate::study::timing::{self, Graphs};
use anyhow::Result;

pub fn run(
    card: &Card,
    families: &[Family],
    settings: &Settings,
    validation: &Validation,
    study: &Study,
) -> Result<Vec<Timings>> {
    let mut inputs = Inputs { study, saved: validation.inputs.clone() };
    let mut batches = Vec::new();
    for &batch in &settings.batches {
        let candidates = validation.passed(batch);
        let Some(narrowest) = candidates.iter().map(|it| it.tile).min() else { continue };
        progress(format_args!("piloting {} candidates at batch {batch}", candidates.len()));
        let input = Case::timed(settings, batch).first;
        let buffers = Buffers::new(&card.gpu, input.shape(), narrowest)?;
        buffers.x.write(inputs.load(input)?.values())?;
        let mut graphs = Vec::new();
        for candidate in candidates {
            let family = Family::find(families, &candidate.family)?;
            let plan = family.plan(&card.gpu, &buffers, candidate, settings.programmatic)?;
            graphs.push(Graphs::capture(card, candidate, plan.ready()?, timing::PILOT)?);
        }
        batches.push(timing::take_turns(batch, timing::PILOT, settings.seed, &graphs)?);
    }
    Ok(batches)
}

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
        // These can be shorter than a graph launch, and then only this measure tells them apart.
        Role::Newer | Role::Floor => |sample| sample.in_graph_ns,
    }
}
