//! The whole images of `--thorough`.

use super::case::Case;
use oracle::window::{Half, Image, Weights};

const SMALL_EXTENTS: [[usize; 2]; 5] = [[2, 2], [2, 18], [18, 2], [8, 8], [46, 34]];
/// Too slow for the emulator.
const LARGE_EXTENTS: [[usize; 2]; 4] = [[16384, 2], [2, 16384], [642, 358], [3840, 2160]];

/// Made one at a time, as the largest takes much memory.
pub fn cases(seed: u64, on_card: bool) -> impl Iterator<Item = Case> {
    let large = LARGE_EXTENTS.into_iter().filter(move |_| on_card);
    let size = if on_card { [70, 50] } else { [10, 6] };
    (shifts(seed, size).chain(changed_tensors(seed)).chain(extremes(seed)))
        .chain(SMALL_EXTENTS.into_iter().chain(large).map(move |size| seeded(seed, size, [0, 0])))
}

fn seeded(seed: u64, [width, height]: [usize; 2], shift: [usize; 2]) -> Case {
    Case::new("seeded", Weights::seeded(seed), Image::seeded(width, height, seed), shift)
}

fn shifts(seed: u64, size: [usize; 2]) -> impl Iterator<Item = Case> {
    (0..16).map(move |index| seeded(seed, size, [index % 4 * 2, index / 4 * 2]))
}

/// Each tensor in turn comes from another seed.
pub fn changed_tensors(seed: u64) -> impl Iterator<Item = Case> {
    let (weights, image) = (Weights::seeded(seed), Image::seeded(8, 8, seed));
    Weights::seeded(!seed).tensors.into_iter().enumerate().map(move |(index, tensor)| {
        let (what, mut weights) = (format!("another {}", tensor.name), weights.clone());
        weights.tensors[index] = tensor;
        Case::new(&what, weights, image.clone(), [0, 0])
    })
}

/// Each tensor in turn is huge, and some hold a NaN. Of the image's three windows, the first has a
/// NaN and an infinity, and the second has saturated features.
fn extremes(seed: u64) -> impl Iterator<Item = Case> {
    let (weights, mut image) = (Weights::seeded(seed), Image::seeded(24, 8, seed));
    image.features[32 * 5] = 0x7F;
    image.features[32 * 12..32 * 14].fill(0x7E);
    image.colour[4 * 26] = 0x7C00;
    (0..weights.tensors.len()).map(move |index| {
        let mut weights = weights.clone();
        let tensor = &mut weights.tensors[index];
        tensor.matrix = tensor.matrix.clone().map(|x| (x * Half::round(2048.0)).quantise());
        if index % 5 == 4 {
            tensor.matrix.values[3] = Half::round(f64::NAN);
        }
        Case::new(&format!("huge {}", tensor.name), weights, image.clone(), [0, 0])
    })
}
