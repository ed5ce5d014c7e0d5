//! What an outsider's operation can rely on, in every form and on every route.

use gpu_kernels::trials::{TRIAL_BISECTION, TRIAL_CENSUS};
use host::measure::ptx::OWN;
use std::iter::zip;
use widerow::Error;
use widerow::authoring::check;
use widerow::device::{Device, Emulated, Gpu};

fn census([a, b, target, labels]: [&[f64]; 4]) -> [Vec<f64>; 4] {
    let (target, zeros) = (target[0] as usize, vec![0.0; a.len()]);
    let at_target = a[target] - b[target];
    let (a, b) = if target.is_multiple_of(5) { (&zeros[..], &zeros[..]) } else { (a, b) };
    let maximum = a.iter().copied().fold(f64::MIN, f64::max);
    let counted = zip(zip(a, b), labels).filter(|((a, b), _)| a > b).map(|(_, label)| label);
    [
        zip(a, b).map(|(a, b)| a - b).sum(),
        a.iter().position(|&a| a == maximum).unwrap() as f64,
        -counted.sum::<f64>() * 2f64.powi(32),
        b.iter().copied().fold(at_target, f64::min),
    ]
    .map(|value| vec![value])
}

fn centred(x: &[f64], rounds: u32) -> [Vec<f64>; 1] {
    let mut median = 0.0;
    for round in 0..rounds {
        let above = x.iter().filter(|&&x| x > median).count();
        median += if 2 * above > x.len() { 4.0 } else { -4.0 } / f64::from(1 << round);
    }
    [x.iter().map(|x| x - median).collect()]
}

fn any_payload_and_any_rounds(device: &dyn Device) {
    // Twelve forms, on each of their routes, full and part empty.
    assert_eq!(check(device, &TRIAL_CENSUS, (), 1e-4, census).unwrap(), 50);
    for rounds in [0, 1, 3, 18] {
        check(device, &TRIAL_BISECTION, rounds, 1e-7, |[x]| centred(x, rounds)).unwrap();
    }
}

#[test]
fn on_the_emulator() {
    any_payload_and_any_rounds(&Emulated::default());
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_card() {
    any_payload_and_any_rounds(&Gpu::with_ptx(0, OWN).unwrap());
}

#[test]
fn a_check_names_the_kernel_and_the_element_that_differ() {
    let device = Emulated::default();
    let error = check(&device, &TRIAL_BISECTION, 4, 1e-3, |[x]| centred(x, 3)).unwrap_err();
    assert!(matches!(error, Error::Mismatch(_)));
    assert!(error.to_string().contains("held4 on the block route: `output`[0][0] is"), "{error}");

    let one_more = |inputs: [&[f64]; 4]| {
        let mut outputs = census(inputs);
        outputs[1][0] += 1.0;
        outputs
    };
    let error = check(&device, &TRIAL_CENSUS, (), 0.5, one_more).unwrap_err();
    assert!(error.to_string().contains("`top`[0][0]"), "{error}");

    let error = check(&device, &TRIAL_CENSUS, (), 1e-4, |[x]| centred(x, 0)).unwrap_err();
    assert!(error.to_string().contains("has 4 inputs and 4 outputs"), "{error}");
}
