//! What the planner chooses, on an emulated card of an H100's size.

use crate::case::{KINDS, TYPES, problem};
use std::collections::HashSet;
use widerow::device::{Device, Emulated};
use widerow::planner::{
    Form, Kind, MAX_COLS, MAX_ROWS, Problem, Route, choose, designs, every_design, explore,
    features,
};
use widerow::{DType, Error};

fn hopper() -> Emulated {
    let model = emulator::Device {
        multiprocessors: 132,
        threads_per_multiprocessor: 2048,
        blocks_per_multiprocessor: 32,
        shared_bytes_per_multiprocessor: 232_448,
        max_cluster_blocks: 16,
    };
    Emulated::new(model, emulator::Schedule::default())
}

#[test]
fn each_part_is_chosen_where_it_wins() {
    let design = |kind, types, rows, cols| {
        choose(&hopper(), problem(kind, types, rows, cols)).unwrap().design()
    };
    let softmax = |rows, cols| design(Kind::Softmax, TYPES[0], rows, cols);
    assert_eq!(softmax(8192, 1000).route, Route::Block);
    assert_eq!(softmax(1024, 131_072).route, Route::Cluster);
    assert_eq!(softmax(1, 131_072).route, Route::Mailbox);
    assert_eq!(softmax(4, 1 << 24).form, Form::Streamed);
    assert!(matches!(design(Kind::RmsNorm, TYPES[2], 16, 4096).form, Form::Narrow(_)));
}

#[test]
fn an_exhaustive_search_has_once_each_design_that_a_walk_can_reach() {
    let (device, mut random) = (hopper(), fastrand::Rng::with_seed(0));
    for (kind, rows, cols) in
        [(Kind::RmsSoftmax, 16, 131_072), (Kind::Softmax, 1024, 50257), (Kind::RmsNorm, 1024, 8192)]
    {
        let problem = problem(kind, TYPES[0], rows, cols);
        let every = every_design(device.properties(), &problem);
        let distinct: HashSet<_> = every.iter().collect();
        assert_eq!(distinct.len(), every.len());
        for _ in 0..20 {
            let cost = |_| Ok::<_, Error>(Some(random.f64()));
            for (design, _) in explore(device.properties(), &problem, cost).unwrap() {
                assert!(distinct.contains(&design), "{design:?}");
            }
        }
    }
}

#[test]
fn a_batch_of_many_waves_is_not_staggered() {
    for (kind, types, batch_invariant) in
        [(Kind::Softmax, TYPES[2], false), (Kind::RmsSoftmax, TYPES[0], true)]
    {
        let problem = Problem { batch_invariant, ..problem(kind, types, 2048, 128_256) };
        assert_eq!(choose(&hopper(), problem).unwrap().design().stagger_cycles, 0);
    }
}

#[test]
fn a_batch_invariant_plan_prefetches_for_its_real_batch() {
    let eighths = |rows, cols| {
        let problem = problem(Kind::Softmax, TYPES[0], rows, cols);
        let invariant = Problem { batch_invariant: true, ..problem };
        choose(&hopper(), invariant).unwrap().design().prefetch_eighths
    };
    assert_eq!(eighths(1, 131_072), Some(0));
    assert_eq!(eighths(8, 131_072), None);
    assert!(eighths(65536, 4096) > Some(0));
}

#[test]
fn only_a_large_output_is_evicted() {
    let evicts = |rows| {
        let problem = problem(Kind::RmsNorm, TYPES[2], rows, 8192);
        choose(&hopper(), problem).unwrap().design().evicts_output
    };
    assert_eq!([1, 16, 64, 1024].map(evicts), [false, false, false, true]);
}

#[test]
fn the_model_is_never_far_from_what_it_was_fitted_on() {
    let device = hopper();
    let shapes =
        [1, 7, 1000, MAX_ROWS.into()].map(|rows| [1, 33, 50257, 1 << 21].map(|cols| (rows, cols)));
    for (index, (rows, cols)) in shapes.concat().into_iter().enumerate() {
        let problem = problem(KINDS[index % 3], TYPES[index % 5], rows, cols);
        let mut held = designs(device.properties(), &problem);
        held.retain(|design| design.form != Form::Streamed);
        assert!(!held.is_empty());
        for design in held {
            let features = features(device.properties(), &problem, &design);
            assert!(features.iter().all(|value| value.abs() <= 8.0), "{design:?}: {features:?}");
        }
    }
}

#[test]
fn it_covers_its_limits_and_refuses_what_is_past_them() {
    let device = Emulated::default();
    let plan = |types, rows, cols| choose(&device, problem(Kind::Softmax, types, rows, cols));
    for rows in [1, 1000, MAX_ROWS.into()] {
        for cols in [1, 50257, 1 << 22, MAX_COLS] {
            plan(TYPES[0], rows, cols).unwrap();
        }
    }
    for refused in [
        plan(TYPES[0], 0, 1),
        plan(TYPES[0], u64::from(MAX_ROWS) + 1, 1),
        plan(TYPES[0], 1, MAX_COLS + 1),
        plan((DType::F32, DType::F16), 1, 1),
    ] {
        assert!(matches!(refused, Err(Error::InvalidArgument(_))));
    }
}
