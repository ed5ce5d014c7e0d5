use own_kernel::{ENTROPY, PTX};
use widerow::authoring::{check, check_with};
use widerow::device::{Emulated, Gpu};

fn entropy([x]: [&[f64]; 1]) -> [Vec<f64>; 1] {
    let mass: f64 = x.iter().map(|x| x.exp()).sum();
    let probabilities = x.iter().map(|x| x.exp() / mass).filter(|&p| p > 0.0);
    [vec![probabilities.map(|p| -p * p.ln()).sum()]]
}

#[test]
fn it_is_right_on_the_emulator() {
    check(&Emulated::default(), &ENTROPY, (), 1e-5, entropy).unwrap();
}

#[test]
fn masked_logits_count_for_nothing() {
    let mask = |_: &str, x: &mut [f64]| x.iter_mut().step_by(3).for_each(|x| *x = -f64::INFINITY);
    check_with(&Emulated::default(), &ENTROPY, (), 1e-5, mask, entropy).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn it_is_right_on_a_card() {
    check(&Gpu::with_ptx(0, PTX).unwrap(), &ENTROPY, (), 1e-5, entropy).unwrap();
}
