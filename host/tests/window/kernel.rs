//! The kernel against the oracle. The emulator's approximations are exact, so nothing may differ.

use host::commands::window::case::Case;
use host::commands::window::{scalars, stages, suite};
use host::measure::backend::Card;
use oracle::window::{Difference, Image, Tables, Weights};
use widerow::device::Emulated;

#[track_caller]
fn assert_identical(name: &str, differences: &[Difference]) {
    assert!(differences.iter().all(|found| found.differing == 0), "{name}: {differences:#?}");
}

/// Two multiprocessors with room for that many warps each, so that warps take several windows.
fn device(warps: u32) -> Emulated {
    let model = emulator::Device {
        multiprocessors: 2,
        shared_bytes_per_multiprocessor: gpu_kernels::window::shared_bytes(warps),
        ..Default::default()
    };
    Emulated::new(model, Default::default())
}

#[test]
fn every_input_and_every_stage_equal_the_oracle() {
    let (tables, differences) = scalars::check(&device(1)).unwrap();
    assert_identical("scalars", &differences);
    assert_identical("stages", &stages::check(&device(1), &tables).unwrap());
}

#[test]
fn whole_images_equal_the_oracle_and_each_pixel_is_written_once() {
    let tables = Tables::exact();
    for (case, warps) in suite::cases(1, false).zip([1, 2, 12, 5, 1].into_iter().cycle()) {
        let device = device(warps);
        assert_identical(&case.name, &case.check(&device, &tables).unwrap());
        // With every value right, writing no more than the outputs' sizes means writing each once.
        let bytes = case.shape().unwrap().bytes();
        let outputs = bytes.arena + bytes.merged + bytes.remainder + bytes.gated + bytes.pooled;
        assert_eq!(device.take_traffic().global_write_bytes, outputs as u64, "{}", case.name);
    }
}

#[test]
fn a_kernel_that_ignored_any_tensor_would_fail() {
    let original = Case::new("", Weights::seeded(1), Image::seeded(8, 8, 1), [0, 0]);
    let (outputs, tables) = (original.upload(&device(1)).unwrap().run().unwrap(), Tables::exact());
    assert_identical("original", &original.compare(&tables, &outputs));
    for case in suite::changed_tensors(1) {
        assert!(case.compare(&tables, &outputs).iter().any(|found| !found.passed), "{}", case.name);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_card_passes_every_comparison() {
    let gpu = Card::open().unwrap().gpu;
    let assert_passed = |name: &str, differences: Vec<Difference>| {
        assert!(differences.iter().all(|found| found.passed), "{name}: {differences:#?}");
    };
    let (tables, differences) = scalars::check(&gpu).unwrap();
    assert_passed("scalars", differences);
    assert_passed("stages", stages::check(&gpu, &tables).unwrap());
    for case in suite::cases(2, true) {
        assert_passed(&case.name, case.check(&gpu, &tables).unwrap());
    }
}
