//! Static checks of the PTX that only the command has, and `widerow ptx`.

mod doctored;
#[path = "../../../tests/ptx/rules/mod.rs"]
mod rules;

use host::measure::ptx::OWN;
use std::process::Command;

#[test]
fn every_kernel_keeps_the_rules() {
    rules::assert_kept(OWN.iter().filter(|ptx| ptx.module != "trials"));
}

/// What the command prints, or else its complaint.
fn ptx(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_widerow")).arg("ptx").args(arguments).output();
    let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn the_command_lists_each_kernel_that_a_card_runs_once() {
    for (sm, windows) in [("80", 0), ("90", 1)] {
        let list = ptx(&["--sm", sm]).unwrap();
        let count = |name| list.lines().filter(|&line| line == name).count();
        assert_eq!(["softmax_bf16_held8", "retained", "window"].map(count), [1, 1, windows]);
    }
}

#[test]
fn the_command_prints_one_kernel_in_the_newest_form_that_a_card_runs() {
    for (sm, target) in [("89", ".target sm_80"), ("100", ".target sm_90")] {
        let text = ptx(&["softmax_bf16_held8", "--sm", sm]).unwrap();
        let names: Vec<_> = widerow_builder::ptx::kernels(&text).map(|(name, _)| name).collect();
        assert!(names == ["softmax_bf16_held8"] && text.contains(target), "{names:?} for {sm}");
    }
    for missing in [&["softmax"][..], &["window", "--sm", "80"]] {
        assert!(ptx(missing).unwrap_err().contains("`widerow ptx` lists them"));
    }
}
