//! The calls over slices.

use crate::rows::{Float, Runner, check_shape, oracle_of};
use crate::{Card, logits};
use oracle::{Fixture, PROTOCOL_EPS, Reference, Storage};
use widerow::{Error, Layout, Op, Temperature, cpu, f16};

struct Cpu;

impl Runner for Cpu {
    fn run<X: Float, Y: Float>(&self, op: Op<&[f32]>, rows: Layout, x: Option<&[X]>, y: &mut [Y]) {
        match x {
            Some(x) => cpu::run(op, rows, x, y).unwrap(),
            None => cpu::run_in_place(op, rows, y).unwrap(),
        }
    }
}

struct Anywhere;

impl Runner for Anywhere {
    fn run<X: Float, Y: Float>(&self, op: Op<&[f32]>, rows: Layout, x: Option<&[X]>, y: &mut [Y]) {
        let copy = y.to_vec();
        widerow::run(op, rows, x.unwrap_or_else(|| bytemuck::cast_slice(&copy)), y).unwrap();
    }
}

#[test]
fn the_cpu_matches_the_oracle() {
    // Either side of a vector and of a run of them; the last is shared among threads.
    for (rows, cols) in [(0, 5), (3, 0), (8, 1), (8, 15), (8, 17), (8, 128), (8, 129), (9, 32003)] {
        check_shape(&Cpu, rows, cols);
    }
}

#[test]
fn the_cpu_passes_the_protocols_fixtures() {
    let (rows, cols) = (2, 131072);
    for fixture in Fixture::ALL {
        let x = fixture.generate(rows, cols, 1);
        let (op, mut y) = (Op::RmsSoftmax { eps: PROTOCOL_EPS as f32 }, vec![0.0; rows * cols]);
        cpu::run(op, Layout::new(rows, cols), x.values(), &mut y).unwrap();
        let verdict = Reference::new(x, PROTOCOL_EPS).unwrap().check_output(&y);
        verdict.unwrap_or_else(|why| panic!("{fixture}: {why}"));
    }
}

#[test]
fn slices_run_on_whatever_there_is_and_whatever_the_batch() {
    let _card = widerow::cust::init(widerow::cust::CudaFlags::empty()).map(|()| Card::take());
    for (rows, cols) in [(0, 5), (3, 0), (8, 1), (8, 1001)] {
        check_shape(&Anywhere, rows, cols);
    }
    let (op, cols) = (Op::Softmax { temperature: Temperature::All(0.7) }, 50257);
    let x = logits(40 * cols, 1);
    let (mut batch, mut alone) = (vec![0.0f32; x.len()], vec![0.0f32; cols]);
    widerow::run(op, Layout::new(40, cols), &x, &mut batch).unwrap();
    widerow::run(op, Layout::new(1, cols), &x[39 * cols..], &mut alone).unwrap();
    assert!(batch[39 * cols..] == alone);
}

#[test]
fn rows_whose_squares_leave_f32_get_the_formulas_value_on_the_cpu() {
    for size in [1e25, 1e-25, 1e37, 1e-40] {
        let x: Vec<_> = logits(133, 1).iter().map(|x| x * size).collect();
        for op in [Op::RmsNorm { weight: None, eps: 0.0 }, Op::RmsSoftmax { eps: 0.0 }] {
            let mut y = vec![0.0f32; x.len()];
            cpu::run(op, Layout::new(1, x.len()), &x, &mut y).unwrap();
            let verdict = oracle_of(op, 0).reference(&x).unwrap().check(0, &y, Storage::F32);
            verdict.unwrap_or_else(|why| panic!("{op:?} near {size:e}: {why}"));
        }
    }
    // The root mean square is half of the last value's size, so the arguments are 0, 0, 0 and -2.
    let mut row = [1.0, 2.0, 3.0, f32::MIN];
    cpu::run_in_place(Op::RmsSoftmax { eps: 1e-5 }, Layout::new(1, 4), &mut row).unwrap();
    assert_eq!(row.map(|y| (1e5 * y).round()), [31895.0, 31895.0, 31895.0, 4316.0]);
}

#[test]
fn a_bad_temperature_spoils_only_its_own_row() {
    let temperature = Temperature::PerRow(&[-1.0, 1.0, f32::INFINITY, f32::NAN][..]);
    let mut x = [0.0f32; 4];
    cpu::run_in_place(Op::Softmax { temperature }, Layout::new(4, 1), &mut x).unwrap();
    assert_eq!(x.map(f32::is_nan), [true, false, true, true]);
}

#[test]
fn bad_arguments_are_refused_and_nothing_is_written() {
    let (x, mut y, rows) = ([1.0f32; 6], [0.0f32; 6], Layout::new(2, 3));
    let plain = Op::RmsSoftmax { eps: 0.0 };
    let softmax = |temperature| Op::Softmax { temperature };
    let norm = Op::RmsNorm { weight: Some(&x[..2]), eps: 0.0 };
    let mut run = |op, layout| cpu::run(op, layout, &x, &mut y);
    for (outcome, words) in [
        (run(plain, Layout::new(2, 4)), "the input has 6 elements, too few"),
        (run(plain, Layout::new(usize::MAX, 2)), "too few"),
        (run(plain, rows.strides(3, 4)), "the output has 6 elements"),
        (run(plain, rows.strides(2, 3)), "less than its width"),
        (run(Op::RmsSoftmax { eps: -1.0 }, rows), "eps must be"),
        (run(softmax(Temperature::All(f32::NAN)), rows), "temperature must be"),
        (run(softmax(Temperature::PerRow(&x[..3])), rows), "3 temperatures for 2 rows"),
        (run(norm, rows), "2 weights for 3 columns"),
        (cpu::run_in_place(plain, rows.strides(3, 4), &mut [0.0; 7]), "strides must be equal"),
        (cpu::run(plain, rows, &x, &mut [f16::ZERO; 6]), "f32 input cannot give f16"),
    ] {
        assert!(
            matches!(&outcome, Err(Error::InvalidArgument(why)) if why.contains(words)),
            "{words}"
        );
    }
    assert_eq!(y, [0.0; 6]);
}
