//! Checks that hold on any device.

use crate::case::{Case, KINDS, Placement, TYPES, bits, problem, workspace};
use fastrand::Rng;
use oracle::Fixture;
use widerow::DType;
use widerow::device::{Device, Launch};
use widerow::planner::{
    Design, Form, Kind, Problem, Route, Schedule, WORKSPACE_BYTES, choose, designs,
};

/// One design for each route and form, all of which cover [`COLS`].
pub fn one_of_each() -> Vec<Design> {
    let forms = [Form::Held(4), Form::Held(8), Form::Held(16), Form::Streamed];
    let layouts = [(Route::Block, 1, 6), (Route::Cluster, 3, 2), (Route::Mailbox, 3, 2)];
    let of_form =
        |form| layouts.map(|(route, blocks, warps)| Design::new(form, route, blocks, warps));
    let exists = |design: &Design| (design.form, design.route) != (Form::Streamed, Route::Cluster);
    forms.into_iter().flat_map(of_form).filter(exists).collect()
}
pub const COLS: u32 = 3001;

pub fn fitted(device: &dyn Device, problem: Problem, design: Design) -> Schedule {
    Schedule::new(device, problem, design).unwrap().expect("the design fits")
}

fn random_weight(random: &mut Rng, cols: u32) -> Vec<f32> {
    (0..cols).map(|_| 4.0 * random.f32() - 2.0).collect()
}

/// Every operation, pair of types, route and form but the narrow ones, on rows that reach a
/// thread's last vector.
pub fn every_kernel_on_every_route(device: &dyn Device) {
    let (_memory, workspace) = workspace(device);
    let mut random = Rng::with_seed(13);
    for design in one_of_each() {
        let steps = if let Form::Held(steps) = design.form { steps } else { 9 };
        let row_bytes = design.blocks_per_row * design.warps * 32 * steps * 16;
        for (kind, types) in KINDS.into_iter().flat_map(|kind| TYPES.map(|types| (kind, types))) {
            let cols = row_bytes / types.1.bytes() as u32 - 5;
            let mut case = Case::new(problem(kind, types, 2, cols), Fixture::Random, 13);
            let schedule = fitted(device, case.problem, design);
            case.check(device, &schedule, workspace);
            if kind == Kind::RmsNorm {
                for dtype in [types.0, DType::F32] {
                    case.side = Some((dtype, random_weight(&mut random, cols)));
                    case.check(device, &schedule, workspace);
                }
            }
        }
    }
}

/// Draws operations, types, shapes, placements and designs. All share one workspace, so every
/// geometry meets the mailboxes as others left them.
pub fn random_cases(device: &dyn Device, seed: u64, count: usize, widest: u32) {
    let (mut random, (_memory, workspace)) = (Rng::with_seed(seed), workspace(device));
    let mut done = 0;
    while done < count {
        let cols = (random.u32(1..=widest) >> random.choice([0, 0, 0, 2, 5, 10]).unwrap()).max(1);
        let (kind, types) = (random.choice(KINDS).unwrap(), random.choice(TYPES).unwrap());
        let mut problem = problem(kind, types, random.u64(1..=4), cols);
        problem.batch_invariant = random.u8(..4) == 0;
        let design = random.choice(designs(device.properties(), &problem)).unwrap();
        let design = Design {
            spread: random.bool(),
            stagger_cycles: random.u32(..2) * 500,
            pace_cycles: random.u32(..2) * 100,
            prefetch_eighths: random.bool().then_some(0),
            ..design
        };
        let Some(schedule) = Schedule::new(device, problem, design).unwrap() else { continue };

        let mut case = Case::new(problem, random.choice(Fixture::ALL).unwrap(), random.u64(..));
        let mut place = || Placement { offset: random.usize(..9), padding: random.usize(..3) };
        (case.x, case.y) = (place(), Some(place()));
        if types.0 == types.1 && random.u8(..4) == 0 {
            case.y = None;
        }
        case.side = match kind {
            _ if random.bool() => None,
            Kind::RmsSoftmax => None,
            Kind::RmsNorm => {
                let dtype = random.choice([DType::F32, types.0]).unwrap();
                Some((dtype, random_weight(&mut random, cols)))
            }
            _ => {
                let temperature = |_| random.choice([0.0, 0.05, 1.0, 1.7]).unwrap();
                Some((DType::F32, (0..problem.rows).map(temperature).collect()))
            }
        };
        case.check(device, &schedule, workspace);
        done += 1;
    }
}

pub fn masks_and_bad_rows(device: &dyn Device) {
    let (_memory, workspace) = workspace(device);
    for design in one_of_each() {
        for (kind, types) in
            [(Kind::Softmax, TYPES[0]), (Kind::Softmax, TYPES[2]), (Kind::LogSoftmax, TYPES[3])]
        {
            let mut case = Case::new(problem(kind, types, 7, COLS), Fixture::Random, 1);
            case.row_mut(0)[..2500].fill(f32::NEG_INFINITY);
            case.row_mut(1).fill(f32::NEG_INFINITY);
            case.row_mut(2)[2999] = -f32::NAN;
            case.row_mut(3)[17] = f32::INFINITY;
            case.row_mut(4)[1..].fill(f32::NEG_INFINITY);
            for tie in [2900, 700, 701] {
                case.row_mut(5)[tie] = 64.0;
            }
            let schedule = fitted(device, case.problem, design);
            for temperature in [0.7, 0.0] {
                case.scalar = temperature;
                case.check(device, &schedule, workspace);
            }

            case.values = Case::new(case.problem, Fixture::Random, 2).values;
            case.side =
                Some((DType::F32, vec![1.0, -1.0, f32::NAN, f32::INFINITY, -0.0, 1e-42, 3e38]));
            let output = case.run(device, &schedule, workspace).unwrap();
            assert!(output[COLS as usize..4 * COLS as usize].iter().all(|y| y.is_nan()));
            for row in [0, 4] {
                case.judge_row(&output, row).unwrap();
            }
            assert!(output[5 * COLS as usize..].iter().all(|y| !y.is_nan()));
        }
    }
}

pub fn rms_softmax_outside_its_domain(device: &dyn Device) {
    let (_memory, workspace) = workspace(device);
    for (design, types) in one_of_each().into_iter().zip(TYPES.into_iter().cycle()) {
        let mut case = Case::new(problem(Kind::RmsSoftmax, types, 4, COLS), Fixture::Random, 1);
        for (row, bad) in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().enumerate() {
            case.row_mut(row)[1234] = bad;
        }
        let output = case.run(device, &fitted(device, case.problem, design), workspace).unwrap();
        assert!(output[..3 * COLS as usize].iter().all(|y| y.is_nan()), "{design:?}");
        case.judge_row(&output, 3).unwrap();
    }
}

/// An outlier of 90 deviations makes the other results subnormal.
pub fn subnormal_results_survive(device: &dyn Device) {
    let mut case = Case::new(problem(Kind::RmsSoftmax, TYPES[0], 1, 8100), Fixture::Zero, 0);
    case.row_mut(0)[5] = 1000.0;
    let (_memory, workspace) = workspace(device);
    let output = case.check(device, &choose(device, case.problem).unwrap(), workspace);
    assert!((f64::from(output[0]) / (-90f64).exp() - 1.0).abs() < 1e-4, "{:e}", output[0]);
}

pub fn results_repeat(device: &dyn Device) {
    let (_memory, workspace) = workspace(device);
    for (design, kind) in one_of_each().into_iter().zip(KINDS.into_iter().cycle()) {
        let case = Case::new(problem(kind, TYPES[0], 3, COLS), Fixture::Random, 3);
        let schedule = fitted(device, case.problem, design);
        let first = bits(&case.check(device, &schedule, workspace));
        for _ in 0..4 {
            assert!(first == bits(&case.run(device, &schedule, workspace).unwrap()), "{design:?}");
        }
    }
}

pub fn a_row_is_the_same_in_any_batch(device: &dyn Device, cols: u32, rows: u64) {
    let (_memory, workspace) = workspace(device);
    for (kind, types) in KINDS.into_iter().flat_map(|kind| [(kind, TYPES[0]), (kind, TYPES[2])]) {
        let run =
            |case: &Case| case.check(device, &choose(device, case.problem).unwrap(), workspace);
        let invariant =
            |rows| Problem { batch_invariant: true, ..problem(kind, types, rows, cols) };
        let mut batch = Case::new(invariant(rows), Fixture::Random, 4);
        let mut alone = Case::new(invariant(1), Fixture::Random, 0);
        alone.values = batch.row_mut(3).to_vec();
        assert!(bits(&run(&alone)) == bits(&run(&batch)[3 * cols as usize..][..cols as usize]));
    }
}

/// A group that lacks a block must give NaN and set the status, and spoil later launches until
/// the workspace is zeroed.
pub fn a_missing_peer_is_reported(device: &dyn Device) {
    for kind in KINDS {
        let (memory, workspace) = workspace(device);
        // In place, so that an unwritten element is not NaN.
        let case =
            Case { y: None, ..Case::new(problem(kind, TYPES[0], 2, COLS), Fixture::Random, 5) };
        let schedule =
            fitted(device, case.problem, Design::new(Form::Held(8), Route::Mailbox, 3, 1));
        let loaded = case.load(device);
        let (kernel, mut geometry, mut args) = schedule.parts(&loaded.operands, workspace);
        (geometry.blocks, args.watchdog.patience_ns) = (geometry.blocks - 1, 20_000_000);
        // SAFETY: the launch covers less than the buffers.
        unsafe { device.run(&[Launch::new(kernel, geometry, args)]).unwrap() };
        let output = loaded.output();
        case.judge_row(&output, 0).unwrap();
        assert!(output[COLS as usize + 40..][..1900].iter().all(|y| y.is_nan()));
        let mut status = [0u32];
        memory.read(WORKSPACE_BYTES, &mut status).unwrap();
        assert_eq!(status, [1]);

        assert!(case.run(device, &schedule, workspace).unwrap().iter().all(|y| y.is_nan()));
        memory.fill(0, memory.bytes(), 0).unwrap();
        case.check(device, &schedule, workspace);
    }
}

/// The narrow form runs when every operand is regular, and the general one when any is not.
pub fn narrow_form_and_its_stand_in(device: &dyn Device) {
    let (mut random, (_memory, workspace)) = (Rng::with_seed(3), workspace(device));
    for (types, steps) in TYPES[..3].iter().flat_map(|&types| [1, 2, 4].map(|steps| (types, steps)))
    {
        let cols = 8 * random.u32(1..=256);
        let problem = problem(Kind::RmsNorm, types, 3, cols);
        let mut designs = designs(device.properties(), &problem).into_iter();
        let design = designs.find(|design| design.form == Form::Narrow(steps)).unwrap();
        let design = Design { admits_early: true, evicts_output: random.bool(), ..design };
        let schedule = fitted(device, problem, design);

        let mut regular = Case::new(problem, Fixture::Random, 9);
        let weight = random_weight(&mut random, cols);
        regular.side = Some((types.0, weight.clone()));
        let place = |offset, padding| Placement { offset, padding };
        let cases = [
            (true, Case { x: place(8, 16), ..regular.clone() }),
            (true, Case { y: None, ..regular.clone() }),
            (false, Case { x: place(1, 0), ..regular.clone() }),
            (false, Case { y: Some(place(0, 1)), ..regular.clone() }),
            (false, Case { side: None, ..regular.clone() }),
            (types.0 == DType::F32, Case { side: Some((DType::F32, weight)), ..regular }),
        ];
        for (narrow, case) in cases {
            let (kernel, ..) = schedule.parts(&case.load(device).operands, workspace);
            assert_eq!(kernel.name.starts_with("narrow"), narrow);
            case.check(device, &schedule, workspace);
        }
    }
}

/// Every step of every form has a vector, and the odd width puts the weight out of step with Y.
pub fn each_column_gets_its_own_weight(device: &dyn Device) {
    let (mut random, (_memory, workspace)) = (Rng::with_seed(12), workspace(device));
    for types in TYPES {
        for (form, steps) in
            [(Form::Held(4), 4), (Form::Held(8), 8), (Form::Held(16), 16), (Form::Streamed, 12)]
        {
            let cols = steps * 32 * 16 / types.1.bytes() as u32 + 1;
            let mut case = Case::new(problem(Kind::RmsNorm, types, 3, cols), Fixture::Random, 12);
            let schedule = fitted(device, case.problem, Design::new(form, Route::Block, 1, 1));
            for dtype in [types.0, DType::F32] {
                case.side = Some((dtype, random_weight(&mut random, cols)));
                case.check(device, &schedule, workspace);
            }
        }
    }
}

/// The emulator faults on a prefetch that is misaligned or outside the buffers.
pub fn prefetching_later_rows_changes_no_bit(device: &dyn Device, rows: u64) {
    let (_memory, workspace) = workspace(device);
    for (design, types, cols, x) in [
        (Design::new(Form::Held(16), Route::Block, 1, 16), TYPES[0], 1001, (1, 2)),
        (Design::new(Form::Held(8), Route::Cluster, 2, 8), TYPES[4], 1003, (3, 0)),
        (Design::new(Form::Narrow(1), Route::Block, 1, 16), TYPES[2], 1000, (8, 16)),
    ] {
        let mut case = Case::new(problem(Kind::RmsNorm, types, rows, cols), Fixture::Random, 10);
        case.x = Placement { offset: x.0, padding: x.1 };
        case.side = Some((types.0, vec![1.5; cols as usize]));
        let fetching = fitted(device, case.problem, Design { prefetch_eighths: Some(2), ..design });
        let (_, _, args) = fetching.parts(&case.load(device).operands, workspace);
        assert!((1..args.rows).contains(&args.prefetch.rows));
        let plain = case.run(device, &fitted(device, case.problem, design), workspace).unwrap();
        assert!(bits(&case.check(device, &fetching, workspace)) == bits(&plain), "{design:?}");
    }
}
