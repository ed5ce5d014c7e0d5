//! The library's operations, in every storage type.

use std::f64::consts::LN_2;

use half::{bf16, f16};
use oracle::{Errors, Fixture, InputError, Mismatch, Operation, Storage};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

const INF: f32 = f32::INFINITY;
const STORAGES: [Storage; 3] = [Storage::F32, Storage::F16, Storage::Bf16];

fn softmaxes(temperature: f64) -> [Operation<'static>; 2] {
    [Operation::Softmax { temperature }, Operation::LogSoftmax { temperature }]
}

fn store(value: f32, storage: Storage) -> f32 {
    match storage {
        Storage::F32 => value,
        Storage::F16 => f16::from_f32(value).to_f32(),
        Storage::Bf16 => bf16::from_f32(value).to_f32(),
    }
}

#[track_caller]
fn assert_answer(operation: Operation, row: &[f32], answer: &[f64]) {
    let reference = operation.reference(row).unwrap();
    let close = |(y, z): (&f64, &f64)| y == z || (y - z).abs() < 1e-15;
    assert_eq!(reference.values().len(), answer.len());
    assert!(reference.values().iter().zip(answer).all(close), "{reference:?}");
}

/// Whether `got` passes as `answer`, which the norm of a lone 1 takes from its weight.
fn passes_as(answer: f32, got: f32, storage: Storage) -> bool {
    let operation = Operation::RmsNorm { weight: Some(&[answer]), eps: 0.0 };
    operation.reference(&[1.0]).unwrap().check(0, &[got], storage).is_ok()
}

#[test]
fn closed_forms() {
    // At this temperature each step of one doubles the probability.
    let [softmax, log_softmax] = softmaxes(1.0 / LN_2);
    let row = [7.0, -INF, 8.0, 7.0];
    assert_answer(softmax, &row, &[0.25, 0.0, 0.5, 0.25]);
    assert_answer(log_softmax, &row, &[0.25, 0.0, 0.5, 0.25].map(f64::ln));

    let norm = |weight| Operation::RmsNorm { weight, eps: 3.0 };
    assert_answer(norm(None), &[1.0, -5.0], &[0.25, -1.25]);
    assert_answer(norm(Some(&[2.0, -4.0])), &[1.0, -5.0], &[0.5, 5.0]);
}

#[test]
fn temperature_zero_picks_the_first_maximum() {
    let [softmax, log_softmax] = softmaxes(0.0);
    let row = [-INF, 3.0, 1.0, 3.0];
    assert_answer(softmax, &row, &[0.0, 1.0, 0.0, 0.0]);
    assert_answer(log_softmax, &row, &[0.0, 1.0, 0.0, 0.0].map(f64::ln));
}

#[test]
fn bad_rows_must_be_all_nan() {
    let operations = [softmaxes(0.7), softmaxes(0.0)].concat();
    for operation in operations.into_iter().chain([Operation::RmsSoftmax { eps: 1e-5 }]) {
        for row in [[1.0, f32::NAN], [1.0, INF], [-INF, -INF]] {
            let reference = operation.reference(&row).unwrap();
            for storage in STORAGES {
                assert_eq!(reference.check(0, &[f32::NAN; 2], storage), Ok(Errors::default()));
                for other in [0.0, INF, -INF] {
                    assert!(reference.check(0, &[other, f32::NAN], storage).is_err());
                }
            }
        }
    }
}

#[test]
fn masked_elements_must_be_exact() {
    let [softmax, log_softmax] =
        softmaxes(1.0).map(|operation| operation.reference(&[2.0, -INF]).unwrap());
    for storage in STORAGES {
        softmax.check(0, &[1.0, 0.0], storage).unwrap();
        assert!(softmax.check(0, &[1.0, 6e-8], storage).is_err());
        log_softmax.check(0, &[0.0, -INF], storage).unwrap();
        for wrong in [INF, f32::NAN, f32::MIN] {
            assert!(log_softmax.check(0, &[0.0, wrong], storage).is_err());
        }
    }
}

#[test]
fn every_half_precision_value_is_told_from_its_neighbour() {
    let f16s: Vec<f32> =
        (0..=f16::MAX.to_bits()).map(|bits| f16::from_bits(bits).to_f32()).collect();
    let bf16s: Vec<f32> =
        (0..=bf16::MAX.to_bits()).map(|bits| bf16::from_bits(bits).to_f32()).collect();
    for (storage, values) in [(Storage::F16, f16s), (Storage::Bf16, bf16s)] {
        for &[low, high] in values.array_windows() {
            let at = |fraction: f32| low + (high - low) * fraction;
            let verdicts = [0.49, 0.5, 0.51]
                .map(|fraction| [low, high].map(|got| passes_as(at(fraction), got, storage)));
            assert_eq!(verdicts, [[true, false], [true, true], [false, true]], "{low:e}");
        }
    }
}

#[test]
fn overflow_must_happen_where_rounding_puts_it() {
    for (storage, largest, below, above) in [
        (Storage::F16, 65504.0, 65519.0, 65521.0),
        (Storage::F16, 65504.0, 65504.0, 65536.0),
        (Storage::Bf16, bf16::MAX.to_f32(), 3.395e38, 3.397e38),
    ] {
        assert!(passes_as(below, largest, storage) && !passes_as(below, INF, storage));
        assert!(passes_as(above, INF, storage) && !passes_as(above, largest, storage));
        assert!(passes_as(-above, -INF, storage) && !passes_as(-above, INF, storage));
    }
    // Within the arithmetic error of the threshold, either rounding is right.
    assert!(passes_as(65519.99, INF, Storage::F16) && passes_as(65520.01, 65504.0, Storage::F16));
}

#[test]
fn f32_results_that_are_slightly_off_fail() {
    let input = Fixture::Random.generate(1, 50257, 2);
    let [softmax, log_softmax] = softmaxes(2.0);
    for (operation, factor) in [
        (softmax, 1.0001),
        (log_softmax, 1.00001),
        (Operation::RmsNorm { weight: None, eps: 1e-5 }, 1.00001),
    ] {
        let reference = operation.reference(input.values()).unwrap();
        let got: Vec<f32> = reference.values().iter().map(|y| (y * factor) as f32).collect();
        let verdict = reference.check(9, &got, Storage::F32);
        assert!(matches!(verdict, Err(Mismatch::Value { row: 9, .. })), "{operation:?}");
    }
}

#[test]
fn bad_parameters_and_lengths_are_errors() {
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        for operation in softmaxes(bad).into_iter().chain([Operation::RmsSoftmax { eps: bad }]) {
            assert!(matches!(operation.reference(&[1.0]), Err(InputError::Parameter { .. })));
        }
    }
    let norm = Operation::RmsNorm { weight: Some(&[1.0]), eps: 0.0 };
    assert_eq!(
        norm.reference(&[1.0; 2]).unwrap_err(),
        InputError::WeightLength { weights: 1, cols: 2 }
    );

    let empty = Operation::Softmax { temperature: 1.0 }.reference(&[0f32; 0]).unwrap();
    assert_eq!(empty.check(0, &[], Storage::F32), Ok(Errors::default()));
    assert!(matches!(empty.check(0, &[1.0], Storage::F32), Err(Mismatch::Length { .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn f32_arithmetic_passes_in_any_storage(
        fixture in select(&Fixture::ALL[..]),
        cols in 1..2000usize,
        temperature in 0.01..4f32,
        seed: u64,
    ) {
        // A rounded float64 sum stands in for a tree.
        let sum = |terms: &mut dyn Iterator<Item = f32>| terms.map(f64::from).sum::<f64>() as f32;
        let weights = Fixture::Random.generate(1, cols, !seed);
        let weight = weights.values();
        let [softmax, log_softmax] = softmaxes(temperature.into());
        let norm = Operation::RmsNorm { weight: Some(weight), eps: 1e-5 };
        for row in fixture.generate(4, cols, seed).values().chunks(cols) {
            let maximum = row.iter().copied().fold(f32::MIN, f32::max);
            let argument = |column: usize| (row[column] - maximum) * temperature.recip();
            let mass = sum(&mut (0..cols).map(|column| argument(column).exp()));
            let scale = 1.0 / (sum(&mut row.iter().map(|x| x * x)) / cols as f32 + 1e-5).sqrt();
            let cases: [(_, &dyn Fn(usize) -> f32); 3] = [
                (softmax, &|column| argument(column).exp() / mass),
                (log_softmax, &|column| argument(column) - mass.ln()),
                (norm, &|column| row[column] * scale * weight[column]),
            ];
            for (operation, output) in cases {
                let reference = operation.reference(row)?;
                for storage in STORAGES {
                    let got: Vec<f32> = (0..cols).map(|column| store(output(column), storage)).collect();
                    reference.check(0, &got, storage)?;
                }
            }
        }
    }
}

#[test]
fn rows_of_f64_have_their_answers_over_the_whole_range() {
    let check = |operation: Operation<f64>, row: &[f64], answer: [f64; 2]| {
        let reference = operation.reference(row).unwrap();
        let close = |(y, z): (&f64, f64)| (y - z).abs() <= 1e-12 * z.abs();
        assert!(reference.values().iter().zip(answer).all(close), "{row:?}: {reference:?}");
    };
    let two_apart = [1.0, -1.0].map(|sign: f64| 1.0 / (1.0 + (-2.0 * sign).exp()));
    for size in [5e-324, 1e-200, 1.0, 1e200, f64::MAX] {
        check(Operation::RmsNorm { weight: None, eps: 0.0 }, &[size, -size], [1.0, -1.0]);
        check(Operation::RmsSoftmax { eps: 0.0 }, &[size, -size], two_apart);
        check(Operation::Softmax { temperature: size }, &[size, -size], two_apart);
    }
    let lifted = Operation::RmsNorm { weight: Some(&[1.0, -1e300][..]), eps: 1.0 };
    check(lifted, &[1e300, 1e-30], [1.0, -1e-30].map(|y| y * 2f64.sqrt()));
}
