//! `widerow search`.

use crate::Folder;

#[test]
fn it_needs_a_gpu_and_one_kind_of_problem_list() {
    let folder = Folder::new();
    folder.refuse("CUDA_VISIBLE_DEVICES= widerow search --sample 1", "no usable GPU: ");
    let mixed = folder.shell("widerow search --sample 1 --rows 2");
    assert!(!mixed.succeeded && mixed.stderr.contains("cannot be used with"), "{}", mixed.stderr);
}

#[test]
#[ignore = "needs a GPU"]
fn it_prints_the_planned_and_the_best_design_of_each_problem() {
    for mode in ["", "--exhaustive"] {
        let printed =
            Folder::new().succeed(&format!("widerow search --rows 1,3 --cols 5000 {mode}")).stdout;
        let lines: Vec<Vec<_>> = printed.lines().map(|line| line.split(',').collect()).collect();
        let column = |name| {
            let index = lines[0].iter().position(|&title| title == name).unwrap();
            lines[1..].iter().map(|line| line[index]).collect::<Vec<_>>()
        };
        assert_eq!(column("rows"), ["1", "1", "3", "3"]);
        assert_eq!(column("role"), ["planned", "best"].repeat(2));
        let us: Vec<f64> = column("median_us").iter().map(|us| us.parse().unwrap()).collect();
        assert!(us.chunks(2).all(|pair| 0.0 < pair[1] && pair[1] <= pair[0]), "{us:?}");
    }
}
