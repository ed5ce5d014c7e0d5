//! `widerow window`: runs the encoder block on one image, checks it against the oracle and times it.

pub mod case;
mod files;
mod options;
mod picture;
mod report;
pub mod scalars;
pub mod stages;
pub mod suite;

pub use options::Options;

use crate::backend::Backend;
use crate::console::notice;
use anyhow::{Result, ensure};
use case::Case;
use oracle::window::{Image, Weights};
use report::Report;
use std::io::Write;

const GPU_SIZE: [usize; 2] = [1920, 1080];
const EMULATOR_SIZE: [usize; 2] = [46, 34];
/// The emulator takes some seconds for this many.
const SLOW_WINDOWS: u32 = 256;

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let backend = Backend::open(options.device)?;
    let (device, on_card) = (backend.device(), backend.card().is_some());
    let case = load(options, if on_card { GPU_SIZE } else { EMULATOR_SIZE })?;
    let folder = options.out.as_deref().map(files::Folder::create).transpose()?;
    let loaded = case.upload(device)?;
    let windows = case.shape()?.windows();
    if !on_card && windows > SLOW_WINDOWS {
        notice!("note: the emulator takes about 20 ms a window, and this image has {windows}");
    }

    let mut report = Report::start(out, device, &case)?;
    let outputs = loaded.run()?;
    if !options.no_check {
        let (tables, differences) = scalars::check(device)?;
        report.add("every f16 input", differences)?;
        report.add("each stage alone", stages::check(device, &tables)?)?;
        report.add(&case.name, case.compare(&tables, &outputs))?;
        if options.thorough {
            for case in suite::cases(options.seed, on_card) {
                report.add(&case.name, case.check(device, &tables)?)?;
            }
        }
    }
    if let Some(card) = backend.card().filter(|_| report.passed() && options.rounds > 0) {
        report.add_times(loaded.samples_us(card, options.rounds)?)?;
    }
    if let Some(path) = &options.record {
        report.save(path)?;
    }
    ensure!(report.passed(), "the kernel differs from the oracle");
    if let Some(folder) = folder {
        folder.write(&case.image, &outputs, options.png)?;
    }
    report.finish()
}

fn load(options: &Options, default_size: [usize; 2]) -> Result<Case> {
    let Options { seed, shift, .. } = *options;
    let (weights, source) = match &options.weights {
        Some(path) => (files::read_weights(path)?, "your"),
        None => (Weights::seeded(seed), "seeded"),
    };
    let (image, kind) = match options.features.as_ref().zip(options.colour.as_ref()) {
        Some((features, colour)) => (files::read_image(features, colour, shift)?, "your"),
        None => {
            let [width, height] = options.size.unwrap_or(default_size);
            widerow::window::Shape::new(width, height, shift)?;
            (Image::seeded(width, height, seed), "seeded")
        }
    };
    Ok(Case::new(&format!("{kind} image, {source} weights"), weights, image, shift))
}
