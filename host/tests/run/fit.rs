//! `widerow fit`.

use std::fs;
use std::process::Command;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn costs(source: &str) -> Vec<f32> {
    source.split(['[', ',', ']']).filter_map(|word| word.trim().parse().ok()).collect()
}

fn fit() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_widerow"));
    command.current_dir(ROOT).arg("fit");
    command
}

#[test]
fn the_kept_timings_give_the_planners_table() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table.rs");
    let output = fit().arg("--output").arg(&path).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let made = costs(&fs::read_to_string(path).unwrap());
    let kept = costs(&fs::read_to_string(format!("{ROOT}/src/planner/table.rs")).unwrap());
    assert_eq!((made.len(), kept.len()), (128, 128));
    // Another C library's `expf` may round otherwise.
    let is_same = made.iter().zip(&kept).all(|(made, kept)| (made - kept).abs() < 0.25);
    assert!(is_same, "the table is stale; run `cargo run -p host -- fit`");
}

#[test]
fn a_damaged_file_is_named_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plain.csv.gz"), "card,op\n").unwrap();
    let path = folder.path().join("table.rs");
    let output = fit().arg("--timings").arg(folder.path()).arg("-o").arg(&path).output().unwrap();
    assert!(!output.status.success() && !path.exists());
    assert!(String::from_utf8_lossy(&output.stderr).contains("plain.csv.gz"), "{output:?}");
}
