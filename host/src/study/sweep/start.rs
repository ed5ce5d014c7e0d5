//! The record that a sweep works on, new or continued, and the device that goes with it.

use super::options::{Options, Scale};
use crate::measure::backend::{Backend, Card, Choice};
use crate::measure::checksum::sha256;
use crate::study::family::Family;
use crate::study::nvml;
use crate::study::record::{self, CardModel, Folder, Outcome, Run, Study, Validation};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use widerow::device::{Device, Ptx};

pub fn open(options: &Options, families: &[Family]) -> Result<(Backend, Study)> {
    let out = || options.out.clone().unwrap_or_else(new_folder);
    if let Some(path) = &options.resume {
        let study = Study::open(path)?;
        return Ok((same_device(&study)?, study));
    }
    if let Some(path) = &options.frozen {
        let folder = Folder::open(path)?;
        require_measured(&folder)?;
        let backend = same_device(&folder)?;
        let in_place = options.out.is_none() && folder.has_inputs();
        return Ok((backend, if in_place { Study::open(path)? } else { folder.copy_to(&out())? }));
    }

    let parent = options.parent.as_deref().map(Folder::open).transpose();
    let parent = parent.context("cannot charge the parent")?;
    let backend = Backend::open(options.device)?;
    let card = backend.card().map(card_model);
    let run = Run {
        widerow_version: env!("CARGO_PKG_VERSION").to_owned(),
        started_utc: record::now_utc(),
        settings: options.settings(families, Scale::of(&backend))?,
        ptx_sha256: card.as_ref().map(|card| ptx_hashes(card.capability)).unwrap_or_default(),
        card,
    };
    Ok((backend, Study::create(&out(), &run, parent.as_ref())?))
}

fn require_measured(folder: &Folder) -> Result<()> {
    let Run { card, settings, .. } = folder.read(record::RUN)?;
    let path = folder.path().display();
    ensure!(
        card.is_some() && !settings.quick,
        "{path} has no frozen selection, which only a sweep on a GPU without --quick makes"
    );
    ensure!(
        folder.measurements()?.len() >= super::MEASUREMENTS as usize,
        "the sweep in {path} is unfinished; run `widerow sweep --resume {path}` first"
    );
    Ok(())
}

/// Opens the kind of device that a record was made on, provided that this build has the record's
/// kernels and the card is of its model.
pub fn same_device(folder: &Folder) -> Result<Backend> {
    let run: Run = folder.read(record::RUN)?;
    let Some(model) = &run.card else { return Backend::open(Choice::Cpu) };

    // Once it is known which kernels the study launches, the others are free to change.
    let validation: Option<Validation> = folder.find(record::VALIDATION)?;
    let used: BTreeSet<&String> = match &validation {
        Some(validation) => (validation.entries.iter())
            .flat_map(|entry| match &entry.outcome {
                Outcome::Passed { launches, .. } => &launches[..],
                _ => &[],
            })
            .map(|launch| &launch.kernel)
            .collect(),
        None => run.ptx_sha256.keys().collect(),
    };
    let now = ptx_hashes(model.capability);
    let changed = used.into_iter().filter(|&it| now.get(it) != run.ptx_sha256.get(it)).join(", ");
    ensure!(
        changed.is_empty(),
        "these kernels have changed since {} was made: {changed}; start a new sweep",
        folder.path().display()
    );

    let card = Card::open()?;
    model.require_same(&card_model(&card))?;
    Ok(Backend::Gpu(card))
}

fn ptx_hashes(capability: u32) -> BTreeMap<String, String> {
    let loaded = Ptx::all().iter().filter_map(|ptx| Ptx::select(ptx.kernel, capability));
    loaded.map(|ptx| (ptx.kernel.to_owned(), sha256(ptx.text))).collect()
}

pub fn card_model(card: &Card) -> CardModel {
    let properties = card.gpu.properties();
    CardModel {
        name: properties.name.clone(),
        capability: properties.capability,
        multiprocessors: properties.multiprocessors,
        shared_bytes_per_block: properties.shared_bytes_per_block,
        l2_bytes: properties.l2_bytes,
        driver_cuda_version: card.gpu.driver_version(),
        driver_release: nvml::driver_release(),
    }
}

fn new_folder() -> PathBuf {
    let time = record::now_utc().replace(['-', ':'], "");
    Path::new("runs").join(format!("{time}-{}", std::process::id()))
}
