use super::*;

fn assert_divides(dividend: f32, mass: f32) {
    assert_eq!(Divisor::new(mass).divide(dividend), dividend / mass, "{dividend:e} / {mass:e}");
}

/// Every pair of significands whose quotient is close enough to a midpoint to be in doubt.
#[test]
fn the_divisor_rounds_every_hard_case_as_division_does() {
    let mut cases = 0u64;
    // A distance of 0 is impossible, and the distance shares the mass's factors of two.
    for mass in (1i64 << 23..1 << 24).filter(|mass| mass.trailing_zeros() <= 3) {
        let twos = mass.trailing_zeros();
        let odd = mass >> twos;
        let newton =
            |inverse: i64, _| inverse.wrapping_mul(2i64.wrapping_sub(odd.wrapping_mul(inverse)));
        let inverse = (0..4).fold(odd, newton);
        for shift in [24, 25] {
            let period = 1i64 << (shift - twos);
            // Solves K·M + distance ≡ 0 (mod 2^shift). K is odd, so the reduced distance is too.
            for reduced in (-9i64..=9).step_by(2).filter(|reduced| reduced.abs() << twos <= 9) {
                let mut midpoint = inverse.wrapping_mul(-reduced) & (period - 1);
                while midpoint < 1 << 25 {
                    let dividend = (midpoint * mass + (reduced << twos)) >> shift;
                    if midpoint > 1 << 24 && (1 << 23..1 << 24).contains(&dividend) {
                        assert_divides(dividend as f32, mass as f32);
                        cases += 1;
                    }
                    midpoint += period;
                }
            }
        }
    }
    assert!(cases > 1 << 25, "only {cases} cases");
}

#[test]
fn the_divisor_holds_at_the_ends_of_its_range() {
    let least = exp_refined(Divisor::LEAST_EXPONENT);
    for step in 0..200_000u32 {
        let nudged = |value: f32, by: u32| {
            f32::from_bits(value.to_bits() + step.wrapping_mul(by) % (1 << 23))
        };
        for (dividend, mass) in [(least, 1.0), (least, (1 << 29) as f32), (0.5, 1.0)] {
            assert_divides(nudged(dividend, 2_654_435_761), nudged(mass, 40_503));
        }
    }
}

fn ulps(value: f32, exact: f64) -> u32 {
    value.to_bits().abs_diff((exact as f32).to_bits())
}

#[test]
fn exp_is_within_two_ulps_down_to_zero() {
    for bits in (0..=110f32.to_bits()).step_by(997) {
        let x = -f32::from_bits(bits);
        assert!(ulps(exp(x), f64::from(x).exp()) <= 2, "exp({x:e})");
        assert!(x < -88.72 || ulps(exp(-x), f64::from(-x).exp()) <= 2, "exp({:e})", -x);
        assert!(x < -86.0 || exp_refined_normal(x) == exp_refined(x), "exp_normal({x:e})");
    }
    assert_eq!([exp_refined(0.0), exp_refined(-1e30)], [1.0, 0.0]);
    assert_eq!([exp(f32::NEG_INFINITY), exp(100.0)], [0.0, f32::INFINITY]);
    assert!(exp(f32::NAN).is_nan());
}

#[test]
fn ln_is_within_two_ulps() {
    for bits in (1..f32::INFINITY.to_bits()).step_by(499) {
        let x = f32::from_bits(bits);
        assert!(ulps(ln(x), f64::from(x).ln()) <= 2, "ln({x:e})");
    }
    assert!(ln(f32::NAN).is_nan() && ln(-1.0).is_nan());
    assert_eq!([ln(0.0), ln(f32::INFINITY)], [f32::NEG_INFINITY, f32::INFINITY]);
}

#[test]
fn the_quick_exp_keeps_its_bound() {
    for x in (-87_000..=88_000).map(|step| step as f32 * 1e-3) {
        let error = f64::from(exp_quick(x)) / f64::from(x).exp() - 1.0;
        assert!(error.abs() < (3.0 + 3.0 * f64::from(x.abs())) / f64::from(1 << 24), "exp({x:e})");
    }
    assert_eq!([exp_quick(0.0), exp_quick(f32::NEG_INFINITY)], [1.0, 0.0]);
}
