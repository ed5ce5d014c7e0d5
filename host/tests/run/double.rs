//! Files of `f64`, whose results are those of their own values.

use crate::{Folder, npy_header};

fn save(folder: &Folder, name: &str, cols: usize, values: &[f64]) {
    let mut file = npy_header("'<f8'", "False", &format!("({}, {cols})", values.len() / cols));
    file.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    folder.write(name, &file);
}

fn softmax(arguments: [f64; 3]) -> [f64; 3] {
    arguments.map(|it| it.exp() / arguments.map(f64::exp).iter().sum::<f64>())
}

#[track_caller]
fn assert_result(folder: &Folder, arguments: &str, expected: [f64; 3]) {
    let outcome = folder.succeed(&format!("widerow run {arguments} -o out.npy --check"));
    assert!(outcome.stdout.contains("check passed") && outcome.stderr.is_empty());
    let found = folder.values("out.npy");
    let close = |(&y, exact): (&f32, f64)| {
        f64::from(y) == exact || (f64::from(y) / exact - 1.0).abs() < 1e-6
    };
    assert!(found.iter().zip(expected).all(close), "{arguments}: {found:?}, not {expected:?}");
}

#[test]
fn differences_that_f32_would_lose() {
    let (folder, steps) = (Folder::new(), softmax([0.0, 1.0, 2.0]));
    save(&folder, "x.npy", 3, &[1e8, 1e8 + 1.0, 1e8 + 2.0]);
    assert_result(&folder, "x.npy --op softmax", steps);
    assert_result(&folder, "x.npy --op log-softmax", steps.map(f64::ln));
    assert_result(&folder, "x.npy --op softmax --temperature 0", [0.0, 0.0, 1.0]);
}

#[test]
fn every_operation_from_the_least_value_to_the_greatest() {
    let folder = Folder::new();
    let (signs, normalised) = ([1.0, 0.0, -1.0], [1.5f64.sqrt(), 0.0, -1.5f64.sqrt()]);
    for size in [5e-324, 1e-310, 1e-160, 1e-50, 1.0, 1e50, 1e160, f64::MAX] {
        save(&folder, "x.npy", 3, &signs.map(|sign| sign * size));
        assert_result(&folder, "x.npy --op rms-norm --eps 0", normalised);
        assert_result(&folder, "x.npy --eps 0", softmax(normalised));
        let tempered = format!("x.npy --temperature {size:e} --op");
        assert_result(&folder, &format!("{tempered} softmax"), softmax(signs));
        assert_result(&folder, &format!("{tempered} log-softmax"), softmax(signs).map(f64::ln));
    }
    save(&folder, "x.npy", 3, &[3e-150, 0.0, 0.0]);
    assert_result(&folder, "x.npy --op rms-norm --eps 1e-300", [1.5, 0.0, 0.0]);
}

#[test]
fn weights_and_parameters_beyond_f32() {
    let (folder, root) = (Folder::new(), 3f64.sqrt());
    save(&folder, "x.npy", 3, &[1e300, 1e-30, -1e200]);
    save(&folder, "w.npy", 3, &[2.0, 1e300, 1e100]);
    assert_result(&folder, "x.npy --op rms-norm --weight w.npy", [2.0 * root, 1e-30 * root, -root]);

    folder.save("single.npy", &[3], &[1.0, 0.0, 2f32.powi(-100)]);
    save(&folder, "w.npy", 3, &[1.0, 1e300, 2f64.powi(200)]);
    let weighted = "single.npy --op rms-norm --eps 0 --weight w.npy";
    assert_result(&folder, weighted, [root, 0.0, 2f64.powi(100) * root]);
    folder.save("tie.npy", &[3], &[1.0, 0.0, 1.0]);
    assert_result(&folder, "tie.npy --op softmax --temperature 1e-60", [0.5, 0.0, 0.5]);
}

#[test]
fn both_formats_give_the_same_result() {
    let folder = Folder::new();
    folder.succeed("widerow run f64.npy -o out.npy --check");
    folder.succeed(
        "widerow run several.safetensors --tensor f64 -o named.npy && cmp out.npy named.npy",
    );
    assert_eq!(folder.load("f64.npy").to_vec::<f32>().unwrap(), folder.values("plain.npy"));
}

#[test]
fn random_rows_of_every_size_pass_the_check() {
    const COLS: usize = 19;
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    let specials = [0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN];
    let mut row = || {
        let (centre, spread) = (random.i32(-323..=308), 1 << random.u32(..10));
        let mut row = [0.0; COLS].map(|_| {
            let exponent = (centre + random.i32(-spread..=spread)).clamp(-323, 307);
            format!("{}e{exponent}", 18.0 * random.f64() - 9.0).parse::<f64>().unwrap()
        });
        row[0] = specials.get(random.usize(..30)).copied().unwrap_or(row[0]);
        row
    };
    save(&folder, "x.npy", COLS, &(0..5000).flat_map(|_| row()).collect::<Vec<_>>());
    save(&folder, "w.npy", COLS, &(0..19).map(|it| 10f64.powi(34 * it - 305)).collect::<Vec<_>>());
    for scalar in ["0", "1e-320", "1e-5", "1e308"] {
        for op in [
            "softmax --temperature",
            "log-softmax --temperature",
            "rms-softmax --eps",
            "rms-norm --eps",
            "rms-norm --weight w.npy --eps",
            "rms-norm --dtype f16 --eps",
        ] {
            folder.succeed(&format!("widerow run x.npy -o out.npy --check --op {op} {scalar}"));
        }
    }
}
