//! `widerow search`.

use crate::Folder;
use std::collections::HashSet;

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
    let printed = Folder::new().succeed("widerow search --rows 1,3 --cols 5000").stdout;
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

#[test]
#[ignore = "needs a GPU"]
fn an_exhaustive_search_tries_all_that_a_quick_one_does_and_more() {
    let tried = |mode| -> HashSet<Vec<String>> {
        let line = format!("widerow search --rows 1 --cols 5000 --all {mode}");
        let printed = Folder::new().succeed(&line).stdout;
        // The last two columns are the time and the model's inputs.
        let design = |line: &str| line.rsplit(',').skip(2).map(String::from).collect();
        printed.lines().filter(|line| line.contains(",tried,")).map(design).collect()
    };
    let (quick, exhaustive) = (tried(""), tried("--exhaustive"));
    assert!(quick.is_subset(&exhaustive) && exhaustive.len() > 3 * quick.len());
}
