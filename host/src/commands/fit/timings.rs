//! Reads the timings of searches.

use crate::commands::search::line::{Line, Role};
use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use itertools::Itertools;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use widerow::device::{Device, Emulated, Properties};
use widerow::planner::{self, Design, Traits};

/// The cards that [`HOPPER`] describes.
const CARDS: [&str; 2] = ["NVIDIA H100 80GB HBM3", "NVIDIA H200"];
const HOPPER: emulator::Device = emulator::Device {
    multiprocessors: 132,
    threads_per_multiprocessor: 2048,
    blocks_per_multiprocessor: 32,
    shared_bytes_per_multiprocessor: 227 * 1024,
    max_cluster_blocks: 16,
};

/// A design that was timed.
pub struct Timed {
    pub traits: Traits,
    /// The natural logarithm of its time over that of its problem's best design.
    pub regret: f32,
}

/// The designs of each problem in a folder's files.
pub fn read(folder: &Path) -> Result<Vec<Vec<Timed>>> {
    let card = Emulated::new(HOPPER, emulator::Schedule::default());
    let paths: Vec<_> = fs::read_dir(folder)?.map_ok(|entry| entry.path()).try_collect()?;
    let mut problems = Vec::new();
    for path in paths.iter().filter(|path| path.to_string_lossy().ends_with(".csv.gz")).sorted() {
        let lines = lines(path).with_context(|| path.display().to_string())?;
        for lines in lines.chunk_by(|_, next| next.role != Role::Planned) {
            let name = &*lines[0].card;
            ensure!(
                CARDS.contains(&name),
                "timings come from {}, not {name:?}",
                CARDS.join(" or ")
            );
            problems.push(designs(card.properties(), lines)?);
        }
    }
    problems.retain(|designs| !designs.is_empty());
    Ok(problems)
}

fn lines(path: &Path) -> Result<Vec<Line>> {
    let text = io::read_to_string(GzDecoder::new(File::open(path)?))?;
    Ok(csv::Reader::from_reader(text.as_bytes()).into_deserialize().try_collect()?)
}

/// A layout's time is the one with the planner's prefetch, or failing that its least.
fn designs(properties: &Properties, lines: &[Line]) -> Result<Vec<Timed>> {
    let problem = lines[0].case().problem();
    problem.check()?;
    let total_us = |line: &Line| (line.median_us + line.between_us) as f32;
    let time = |design: Design| {
        let own = lines.iter().filter(|line| line.role == Role::Tried && line.has_layout(&design));
        let least = own.clone().min_by(|a, b| total_us(a).total_cmp(&total_us(b)))?;
        let prefetch = planner::prefetch_eighths(properties, &problem, &design, least.registers);
        let line = own.clone().find(|line| line.prefetch_eighths == prefetch).unwrap_or(least);
        Some((Traits::of(properties, &problem, &design, line.registers)?, total_us(line)))
    };
    let timed = planner::designs(properties, &problem).into_iter().filter_map(time).collect_vec();
    let best_us = timed.iter().fold(f32::INFINITY, |best, &(_, us)| best.min(us));
    ensure!(best_us > 0.0, "a time of {best_us} us is not positive");
    Ok(timed
        .into_iter()
        .map(|(traits, us)| Timed { traits, regret: (us / best_us).ln() })
        .collect())
}
