//! Static checks of the embedded PTX, which need no GPU.

mod rules;

use widerow::device::Modules;

#[test]
fn every_kernel_keeps_the_rules() {
    rules::assert_kept(Modules::default().iter());
}

#[test]
fn every_row_kernel_has_ptx_for_both_generations() {
    let all = widerow::OPERATIONS.into_iter().chain(widerow::training::kernels());
    for entry in all.flat_map(|op| op.entries) {
        let holders = Modules::default().iter().filter(|ptx| ptx.kernels.contains(&entry.name));
        let mut capabilities: Vec<_> = holders.map(|ptx| ptx.capability).collect();
        capabilities.sort();
        assert_eq!(capabilities, [80, 90], "{}", entry.name);
    }
}

#[test]
fn the_library_holds_no_kernel_of_the_study_and_no_probe() {
    let kernels = Modules::default().iter().flat_map(|module| module.kernels);
    let mut others: Vec<_> = kernels.filter(|name| rules::operation(name).is_none()).collect();
    // The norms' backward kernels do their own indexing.
    others.retain(|name| !name.starts_with("backward_"));
    others.sort();
    others.dedup();
    // The copy comes only with the feature `emulator`.
    assert_eq!(others, [&"copy", &"score_mean", &"window"]);
}
