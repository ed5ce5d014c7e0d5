//! The mean of the losses, and its scale.

use crate::rows::uniform;
use crate::runner::Runner;
use fastrand::Rng;
use widerow::DType;
use widerow::training::Scorer;

const CLASSES: usize = 11;
const IGNORED: i64 = 3;

pub fn against_float64(runner: Runner, counts: &[usize]) {
    let random = &mut Rng::with_seed(5);
    let options = [(false, false), (true, false), (false, true), (true, true)];
    for (&rows, (is_i64, is_weighted)) in counts.iter().flat_map(|it| options.map(|own| (it, own)))
    {
        let mut positive = |len| -> Vec<f64> {
            uniform(random, len, 4.0, DType::F32).into_iter().map(f64::abs).collect()
        };
        let (losses, weights) = (positive(rows), positive(CLASSES));
        // Some are out of range on either side.
        let targets: Vec<_> = (0..rows).map(|_| random.i64(-2..CLASSES as i64 + 2)).collect();
        let share = |&target: &i64| match target {
            IGNORED => 0.0,
            _ if is_weighted => weights[target.clamp(0, CLASSES as i64 - 1) as usize],
            _ => 1.0,
        };
        let divisor = targets.iter().map(share).fold(0.0, |sum, share| sum + share);

        let (targets, weights) = (runner.integers(&targets, is_i64), runner.f32s(&weights));
        let mut scorer = Scorer::new(targets.array()).ignore_index(IGNORED);
        if is_weighted {
            scorer = scorer.weight(weights.array());
        }
        let (mut mean, mut scale) = (runner.unwritten(1), runner.unwritten(1));
        runner.run(scorer.mean(rows, runner.f32s(&losses).array(), mean.output()));
        runner.run(scorer.mean_scale(rows, scale.output()));

        for (found, sum) in [(mean.read()[0], losses.iter().sum()), (scale.read()[0], 1.0)] {
            let wanted: f64 = sum / divisor;
            let is_right = (found / wanted - 1.0).abs() < 4e-7
                || found == wanted
                || found.is_nan() && wanted.is_nan();
            assert!(is_right, "{found} for {wanted}: {rows} rows, {is_i64}, {is_weighted}");
        }
    }
}

#[test]
fn arrays_that_do_not_fit_are_refused() {
    let (scorer, mut mean) = (Scorer::new(&[0, 1, 2]), [0.0f32]);
    let message = |pass: widerow::Result<()>| pass.unwrap_err().to_string();
    assert!(message(scorer.mean_scale(4, &mut mean).map(drop)).contains("targets has 3 elements"));
    assert!(message(scorer.mean(3, &[1.0f32; 2], &mut mean).map(drop)).contains("losses has 2"));
    assert!(message(scorer.mean_scale(3, &mut [0i32]).map(drop)).contains("the mean"));
}
