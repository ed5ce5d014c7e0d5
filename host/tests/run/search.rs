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
fn an_empty_shape_is_refused() {
    for option in ["--rows", "--cols"] {
        let empty = Folder::new().shell(&format!("widerow search {option} 4,0"));
        assert!(!empty.succeeded && empty.stderr.contains("0 is not in 1.."), "{}", empty.stderr);
    }
}

fn column<'a>(printed: &'a str, name: &str) -> Vec<&'a str> {
    let mut lines = printed.lines().map(|line| line.split(','));
    let index = lines.next().unwrap().position(|title| title == name).unwrap();
    lines.map(|mut line| line.nth(index).unwrap()).collect()
}

fn times_us(printed: &str, name: &str) -> Vec<f64> {
    column(printed, name).iter().map(|us| us.parse().unwrap()).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn it_prints_the_planned_and_the_best_design_of_each_problem() {
    let printed = Folder::new().succeed("widerow search --rows 1,3 --cols 5000").stdout;
    assert_eq!(column(&printed, "rows"), ["1", "1", "3", "3"]);
    assert_eq!(column(&printed, "role"), ["planned", "best"].repeat(2));
    assert_eq!(column(&printed, "cold_us"), [""; 4]);
    let [warm, between] = ["median_us", "between_us"].map(|name| times_us(&printed, name));
    assert!(warm.iter().all(|&us| us > 0.0), "{warm:?}");
    // The best has the least sum of both times, each of which is printed to the nanosecond.
    let ns: Vec<_> = warm.iter().zip(between).map(|(a, b)| (1e3 * (a + b)).round()).collect();
    assert!(ns.chunks(2).all(|pair| pair[1] <= pair[0] + 2.0), "{printed}");
}

#[test]
#[ignore = "needs a GPU"]
fn it_adds_cold_times_if_asked() {
    let printed = Folder::new().succeed("widerow search --rows 1,300 --cols 5001 --cold").stdout;
    let us = times_us(&printed, "cold_us");
    assert!(us.len() == 4 && us.iter().all(|&us| us > 0.0), "{us:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn an_exhaustive_search_tries_all_that_a_quick_one_does_and_more() {
    let tried = |mode| -> HashSet<Vec<String>> {
        let line = format!("widerow search --rows 1 --cols 5000 --all {mode}");
        let printed = Folder::new().succeed(&line).stdout;
        // The last three columns are the times.
        let design = |line: &str| line.rsplit(',').skip(3).map(String::from).collect();
        printed.lines().filter(|line| line.contains(",tried,")).map(design).collect()
    };
    let (quick, exhaustive) = (tried(""), tried("--exhaustive"));
    assert!(quick.is_subset(&exhaustive) && exhaustive.len() > 3 * quick.len());
}
