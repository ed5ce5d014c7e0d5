//! What the planner chooses, on an emulated card of an H100's size.

use crate::case::{TYPES, problem};
use widerow::device::Emulated;
use widerow::planner::{Form, MAX_COLS, MAX_ROWS, Problem, Route, choose};
use widerow::{DType, Error, Kind};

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
