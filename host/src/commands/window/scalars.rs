//! The block's functions of one value, on all 65,536 inputs.

use anyhow::Result;
use gpu_kernels::window::probe::{SCALARS, Scalar, TABLE_WORDS, TABLES};
use oracle::window::{Difference, Half, Tables, activate, cubic_exp, gate, tap_exp};
use widerow::device::{Device, Geometry, Launch};

const INPUTS: usize = 1 << 16;
const THREADS: u32 = 256;

/// The device's own reciprocals and roots, and how each function differs from the oracle's.
///
/// The approximate instructions may be one f16 step off; the others must be equal.
pub fn check(device: &dyn Device) -> Result<(Tables, Vec<Difference>)> {
    let mut all = vec![0u16; TABLES as usize * INPUTS];
    let buffer = device.allocate(size_of_val(&all[..]))?;
    let geometry = Geometry::new(TABLE_WORDS / THREADS, THREADS);
    // SAFETY: the buffer holds every table, and there is a thread for each word of one.
    unsafe { device.run(&[Launch::new(SCALARS, geometry, buffer.global())])? };
    buffer.read(0, &mut all)?;
    let table = |scalar: Scalar| &all[scalar as usize * INPUTS..][..INPUTS];

    let compare = |name, scalar, steps: u16, function: &dyn Fn(Half, usize) -> Half| {
        let apply = |bits: u16| function(Half::from_bits(bits), bits.into()).to_bits();
        let (expected, actual): (Vec<_>, _) = ((0..=u16::MAX).map(apply).collect(), table(scalar));
        let near = |(&a, &b): (&u16, &u16)| {
            a.abs_diff(b) <= steps || Half::from_bits(a).is(Half::from_bits(b))
        };
        let passed = expected.iter().zip(actual).all(near);
        Difference { passed, ..Difference::between(name, &expected, actual, INPUTS) }
    };
    let exact = Tables::exact();
    let differences = vec![
        compare("cexp", Scalar::CubicExp, 0, &|x, _| cubic_exp(x)),
        compare("act", Scalar::Activate, 0, &|x, _| activate(x)),
        compare("q", Scalar::Quantise, 0, &|x, _| x.quantise()),
        compare("to e4m3", Scalar::ToE4m3, 0, &|x, _| Half::from_bits(x.to_e4m3().into())),
        compare("from e4m3", Scalar::FromE4m3, 0, &|_, bits| Half::from_e4m3(bits as u8)),
        compare("rcp", Scalar::Reciprocal, 1, &|_, bits| exact.reciprocal[bits]),
        compare("rsqrt", Scalar::ReciprocalRoot, 1, &|_, bits| exact.reciprocal_root[bits]),
        compare("exp", Scalar::TapExp, 1, &|x, _| Half::round(tap_exp(x).into())),
        compare("gate", Scalar::Gate, 1, &|x, _| gate(x)),
    ];
    let [reciprocal, reciprocal_root] = [Scalar::Reciprocal, Scalar::ReciprocalRoot]
        .map(|scalar| table(scalar).iter().map(|&bits| Half::from_bits(bits)).collect());
    Ok((Tables { reciprocal, reciprocal_root }, differences))
}
