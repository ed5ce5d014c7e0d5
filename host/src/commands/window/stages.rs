//! The block's functions of rows and tiles, each on inputs that the oracle gets too.

use anyhow::Result;
use fastrand::Rng;
use gpu_kernels::window::probe::{STAGE_SHARED_BYTES, STAGES, Stage, Stages};
use oracle::window::{Difference, Half, Matrix, Tables, filter, normalise, softmax};
use std::array;
use std::ops::Range;
use widerow::device::{Buffer, Device, Geometry, Launch};
use widerow::engine::WARP_LANES;

const CASES: usize = 256;
const ROWS: usize = 64;
const COLS: usize = 32;

/// A stage's inputs, which become its results. [`Stage`] says what lies where.
type Rows = [[Half; COLS]; ROWS];

pub fn check(device: &dyn Device, tables: &Tables) -> Result<Vec<Difference>> {
    let norm = |rows: &mut Rows| {
        let gain = rows[16];
        rows[..16].iter_mut().for_each(|row| normalise(row, &gain, tables));
    };
    let soft = |rows: &mut Rows| {
        for row in 0..16 {
            let mut scores = [rows[row], rows[row + 16], rows[row + 32]];
            softmax(scores.as_flattened_mut(), tables);
            [rows[row], rows[row + 16], rows[row + 32]] = scores;
        }
    };
    Ok(vec![
        compare(device, "mm", Stage::Multiply, 0..16 * COLS, operands, multiply)?,
        compare(device, "wide mm", Stage::Multiply, 0..16 * COLS, wide_operands, multiply)?,
        compare(device, "norm", Stage::Normalise, 0..16 * COLS, rows_and_gain, norm)?,
        compare(device, "soft", Stage::Softmax, 0..48 * COLS, rows_and_gain, soft)?,
        compare(device, "filter", Stage::Filter, 0..ROWS * COLS, pixels, filter_pixels)?
            .with_head_tolerance(1.0),
    ])
}

/// Runs a stage on the cases that `make` draws, and compares the `results` of each with `model`'s.
fn compare(
    device: &dyn Device,
    name: &'static str,
    stage: Stage,
    results: Range<usize>,
    make: fn(&mut Rng) -> Rows,
    model: impl Fn(&mut Rows),
) -> Result<Difference> {
    let bits = |cases: &[Rows]| -> Vec<u16> {
        cases.as_flattened().as_flattened().iter().map(|value| value.to_bits()).collect()
    };
    let mut random = Rng::with_seed(stage as u64);
    let mut cases: Vec<Rows> = (0..CASES).map(|_| make(&mut random)).collect();
    let mut actual = bits(&cases);
    let buffer = Buffer::upload(device, &actual)?;
    let mut geometry = Geometry::new(CASES as u32, WARP_LANES);
    geometry.shared_bytes = STAGE_SHARED_BYTES;
    let args = Stages { cases: buffer.global(), stage };
    // SAFETY: there is a block of one warp for each case in the buffer.
    unsafe { device.run(&[Launch::new(STAGES, geometry, args)])? };
    buffer.read(0, &mut actual)?;

    cases.iter_mut().for_each(model);
    // The filter leaves its eight results at the start of each pair of rows.
    let is_result = |place: usize| {
        results.contains(&(place % (ROWS * COLS))) && (stage != Stage::Filter || place % 64 < 8)
    };
    let [expected, actual] = [bits(&cases), actual].map(|all| -> Vec<u16> {
        (0..all.len()).filter(|&place| is_result(place)).map(|place| all[place]).collect()
    });
    Ok(Difference::between(name, &expected, &actual, COLS))
}

fn within(random: &mut Rng, limit: f64) -> Half {
    Half::round(limit * (random.f64() - random.f64()))
}

/// e4m3 operands as large as the block's usually are, and f16 addends.
fn operands(random: &mut Rng) -> Rows {
    array::from_fn(|row| {
        array::from_fn(|_| within(random, 3.0)).map(|x| if row < 48 { x.quantise() } else { x })
    })
}

/// Operands of every magnitude. Two large products cancel, which exposes the bits that the
/// accumulator dropped from the smaller ones.
fn wide_operands(random: &mut Rng) -> Rows {
    let mut rows = operands(random);
    let (ceiling, first) = (random.u8(8..0x7F), random.usize(..COLS - 1));
    for (index, row) in rows[..48].iter_mut().enumerate() {
        row.fill_with(|| Half::from_e4m3(random.u8(..=ceiling) | random.u8(..) & 0x80));
        let large = Half::from_e4m3(random.u8(0x38..0x7F));
        [row[first], row[first + 1]] = [large, if index < 16 { large } else { -large }];
    }
    rows[48..].fill([Half::ZERO; COLS]);
    rows
}

fn multiply(rows: &mut Rows) {
    let matrix = |rows: &[[Half; COLS]]| Matrix { cols: COLS, values: rows.concat() };
    let right = matrix(&rows[16..48]).transposed();
    let product = matrix(&rows[..16]).multiply(&right, &matrix(&rows[48..]));
    rows[..16].as_flattened_mut().copy_from_slice(&product.values);
}

/// Rows of one size, from subnormal squares to sums that overflow, and one infinity and one NaN.
fn rows_and_gain(random: &mut Rng) -> Rows {
    let limit = 2f64.powi(random.i32(-12..10));
    let mut rows: Rows = array::from_fn(|_| array::from_fn(|_| within(random, limit)));
    rows[16..24].fill(array::from_fn(|_| within(random, 8.0)));
    rows[0][random.usize(..COLS)] = Half::round(f64::INFINITY);
    rows[1][random.usize(..COLS)] = Half::round(f64::NAN);
    rows
}

/// Logits up to 16, and colours up to 1.
fn pixels(random: &mut Rng) -> Rows {
    let logits = 2f64.powi(random.i32(0..=4));
    array::from_fn(|row| {
        array::from_fn(|col| within(random, if row % 2 == 0 && col < 12 { logits } else { 1.0 }))
    })
}

fn filter_pixels(rows: &mut Rows) {
    for pixel in rows.as_flattened_mut().chunks_mut(2 * COLS) {
        let taps = array::from_fn(|tap| array::from_fn(|channel| pixel[12 + 4 * tap + channel]));
        let colours = filter(&pixel[..12], &taps).map(|[r, g, b]| [r, g, b, Half::ZERO]);
        pixel[..8].copy_from_slice(colours.as_flattened());
    }
}
