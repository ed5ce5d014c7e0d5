//! Operations that exist to test the engine. They use what the library's own do not.

use widerow_engine::{
    ArgMax, Minimum, PerColumn, PerRow, Row, RowOp, Rows, Sum, operands, row_kernel,
};

operands! {
    /// The inputs of [`Census`].
    pub struct Inputs {
        /// A matrix.
        a: Rows,
        /// Another.
        b: Rows,
        /// A column. A row whose target is a multiple of 5 is not read.
        target: PerRow<i64>,
        /// Any integers.
        labels: PerColumn<u32>,
    }
}

operands! {
    /// Its outputs, for `d = a - b`.
    pub struct Outputs {
        /// The sum of `d`, of either sign.
        total: PerRow<f32>,
        /// The first column at which `a` is greatest.
        top: PerRow<u32>,
        /// Minus 2³² times the sum of the labels of the columns in which `a > b`.
        tally: PerRow<i64>,
        /// The least of `b`, and of `d` at the target.
        least: PerRow<f32>,
    }
}

/// One round of six words, of floats and integers.
pub struct Census;

impl RowOp for Census {
    type Params = ();
    type Inputs = Inputs;
    type Outputs = Outputs;
    const EXTRA_REGISTERS: u32 = 72;

    fn apply(_: &(), mut row: impl Row<Self>) {
        let target = row.get(row.inputs().target).and_then(|target| row.at(target as u32));
        let at_target = target.map_or(f32::INFINITY, |(a, b)| a - b);
        let label = row.column(row.inputs().labels);
        let (Sum(total), top, Sum(tally), Minimum(least)) = row.all_reduce(|(a, b), col| {
            let counted = if a > b { label(col).unwrap_or(0) } else { 0 };
            let tally = -(i64::from(counted) << 32);
            (Sum(a - b), ArgMax::new(a, col), Sum(tally), Minimum(b.min(at_target)))
        });
        let outputs = row.outputs();
        row.set(outputs.total, total);
        row.set(outputs.top, top.col());
        row.set(outputs.tally, tally);
        row.set(outputs.least, least);
    }

    fn reads(_: &(), inputs: &Inputs, row: u32) -> bool {
        inputs.target.of_row(row).is_none_or(|target| target % 5 != 0)
    }
}

row_kernel!(
    /// Its kernels.
    pub TRIAL_CENSUS = Census, [F32]
);

/// Subtracts a median, which it finds between -8 and 8 by bisection. Its parameter is the rounds.
pub struct Bisection;

impl RowOp for Bisection {
    type Params = u32;
    type Inputs = Rows;
    type Outputs = Rows;
    const EXTRA_REGISTERS: u32 = 72;

    fn apply(&rounds: &u32, mut row: impl Row<Self>) {
        let (mut median, mut step) = (0.0, 4.0);
        for _ in 0..rounds {
            let Sum(excess) = row.all_reduce(|x, _| Sum::<i32>(if x > median { 1 } else { -1 }));
            median += if excess > 0 { step } else { -step };
            step *= 0.5;
        }
        row.store(|x, _| x - median);
    }
}

row_kernel!(
    /// Its kernels.
    pub TRIAL_BISECTION = Bisection, [F32]
);
