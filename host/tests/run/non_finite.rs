//! What a run says of its operation, and of rows that come out NaN or infinite.

use crate::Folder;

const INF: f32 = f32::INFINITY;

#[test]
fn the_operation_is_always_named() {
    let folder = Folder::new();
    for (options, applied) in [
        ("", "--op rms-softmax --eps 1e-5: softmax(x / sqrt(mean(x²) + eps))"),
        (
            "--op softmax --temperature 0.7",
            "--op softmax --temperature 0.7: softmax(x / temperature)",
        ),
    ] {
        let printed = folder.succeed(&format!("widerow run plain.npy -o out.npy {options}")).stdout;
        let rest: Vec<_> = printed.lines().skip(1).collect();
        assert_eq!(
            rest,
            [&format!("applied {applied}"), "0 of 6 rows came out with NaN or an infinity"]
        );
    }
}

#[test]
fn rows_are_counted_by_cause() {
    let folder = Folder::new();
    let rows = [
        [1.0, 2.0],
        [-INF, 1.0],
        [1.0, -INF],
        [f32::NAN, -INF],
        [INF, 1.0],
        [-INF; 2],
        [0.0; 2],
        [0.0, 1e5],
    ];
    folder.save("x.npy", &[8, 2], rows.as_flattened());
    folder.save("w.npy", &[2], &[1.0, INF]);
    let always =
        ["1, first in row 3: the input holds NaN", "1, first in row 4: the input holds +inf"];
    let mean_square =
        "3, first in row 1: the input holds -inf, which makes the mean square infinite";
    let all_masked = "1, first in row 5: the input is all -inf";
    let masked = "2, first in row 1: the input holds -inf, a mask";
    for (options, total, causes) in [
        ("", 5, &[mean_square][..]),
        ("--op softmax", 3, &[all_masked]),
        ("--op rms-norm --eps 0", 6, &[mean_square, "1, first in row 6: the input is all zero"]),
        ("--op rms-norm --weight w.npy", 8, &[mean_square, "3, first in row 0: the weight holds"]),
        (
            "--op log-softmax --temperature 0",
            8,
            &[all_masked, "5, first in row 0: at temperature 0"],
        ),
        (
            "--op log-softmax --dtype f16",
            6,
            &[all_masked, masked, "1, first in row 7: values are beyond the range of f16"],
        ),
    ] {
        let printed = folder.succeed(&format!("widerow run x.npy -o out.npy {options}")).stdout;
        let lines: Vec<_> = printed.lines().skip(2).map(str::trim).collect();
        let total = format!("{total} of 8 rows came out");
        let expected = [&[&*total][..], &always, causes].concat();
        let agree = lines.iter().zip(&expected).all(|(line, start)| line.starts_with(start));
        assert!(agree && lines.len() == expected.len(), "{options}: {printed}");
    }
}

#[test]
fn rows_are_numbered_across_batches() {
    let (folder, mut values) = (Folder::new(), vec![0.0; 70 * 65536]);
    values[68 * 65536 + 7] = -INF;
    folder.save("x.npy", &[70, 65536], &values);
    let printed = folder.succeed("widerow run x.npy -o out.npy").stdout;
    assert!(printed.contains("1 of 70 rows") && printed.contains("first in row 68"), "{printed}");
}
