//! Records of format version 1. `version-1/README.md` says how they were made.

use crate::assert_mentions;
use crate::card::{AMPERE, HOPPER, speed_ups};
use crate::command::succeed;
use flate2::read::GzDecoder;
use gpu_kernels::protocol::{SCRATCH_BYTES, retained_shared_bytes};
use host::measure::checksum::sha256;
use host::measure::ptx;
use host::study::family::FAMILIES;
use host::study::record::evidence::Evidence;
use host::study::record::{self, Folder, LaunchMode, Run, Study, Validation};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use tempfile::TempDir;

const PLAIN: &str = "plain 1.30";
const PROGRAMMATIC: &str = "programmatic 0.90";

fn records() -> TempDir {
    unpacked(include_bytes!("version-1/records.tar.gz"))
}

fn unpacked(bytes: &[u8]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    tar::Archive::new(GzDecoder::new(bytes)).unpack(&root).unwrap();
    root
}

/// Changes the data of a file, which keeps its version.
fn edit(path: &Path, name: &str, change: impl FnOnce(&mut Value)) {
    let study = Study::open(path).unwrap();
    let mut file: Value = serde_json::from_slice(&study.read_bytes(name).unwrap()).unwrap();
    assert_eq!(file["version"], 1);
    change(&mut file["data"]);
    study.write(&[(name.into(), file.to_string().into())]).unwrap();
}

fn edit_run(path: &Path, change: impl FnOnce(&mut Value)) {
    edit(path, "run.json", change);
}

/// Gives a record this build's hashes and shared memory, so that a later change to a kernel does
/// not end these tests.
fn adopt_kernels(path: &Path) {
    edit_run(path, |run| {
        let capability = run["card"]["capability"].as_u64().unwrap() as u32;
        let hashes = ["local2_scan", "local3_recompute", "retained", "copy"]
            .map(|name| (name.into(), sha256(ptx::ALL.text(name, capability).unwrap()).into()));
        run["ptx_sha256"] = Value::Object(hashes.into_iter().collect());
    });
    if !path.join("validation.json").exists() {
        return;
    }
    edit(path, "validation.json", |validation| {
        for entry in validation["entries"].as_array_mut().unwrap() {
            let bytes = match entry["candidate"]["family"].as_str().unwrap() {
                "local2" => SCRATCH_BYTES.into(),
                "retained" => retained_shared_bytes(32),
                _ => continue,
            };
            for launch in entry["outcome"]["passed"]["launches"].as_array_mut().unwrap() {
                launch["shared_bytes"] = bytes.into();
            }
        }
    });
}

#[test]
fn a_cards_study_keeps_every_row_of_its_report() {
    let root = unpacked(include_bytes!("version-1/h100.tar.gz"));
    // Version 1 named no launch modes.
    let rows = || -> Vec<String> {
        let summary = fs::read_to_string(root.path().join("summary.md")).unwrap();
        let rows = summary.lines().filter(|line| line.starts_with('|'));
        rows.map(|row| row.replace(" programmatic", "")).collect()
    };
    let then = rows();
    for arguments in ["verify .", "report .", "verify ."] {
        succeed(root.path(), arguments);
    }
    let now = rows();
    let lost: Vec<_> = then.iter().filter(|row| !now.contains(row)).collect();
    assert!(then.len() > 100 && lost.is_empty(), "{lost:#?}");
}

#[test]
fn each_opens_whole_with_the_one_mode_that_it_ran() {
    let root = records();
    for (name, mode) in [
        ("programmatic", LaunchMode::Programmatic),
        ("plain", LaunchMode::Plain),
        ("sm_80", LaunchMode::Plain),
        ("cuda-12.2", LaunchMode::Plain),
        ("quick", LaunchMode::Programmatic),
        ("emulator", LaunchMode::Programmatic),
        ("cut-in-validation", LaunchMode::Programmatic),
        ("cut-in-pilot", LaunchMode::Programmatic),
        ("cut-in-measurement", LaunchMode::Programmatic),
    ] {
        for command in ["verify _", "export _ _-copy", "report _", "verify _-copy"] {
            succeed(root.path(), &command.replace('_', name));
        }
        let folder = Folder::open(&root.path().join(name)).unwrap();
        assert_eq!(folder.read::<Run>(record::RUN).unwrap().settings.modes, [mode], "{name}");
        let validation: Option<Validation> = folder.find(record::VALIDATION).unwrap();
        for entry in validation.iter().flat_map(|it| &it.entries) {
            let expected = crate::family(&entry.candidate.family).mode_in(mode);
            assert_eq!(entry.candidate.mode, expected, "{name}: {}", entry.candidate);
        }
    }
}

#[test]
fn evidence_has_the_launches_that_it_made() {
    let root = records();
    let read = |name| Evidence::read(&Folder::open(&root.path().join(name)).unwrap()).unwrap();
    let nodes = read("programmatic").nodes.unwrap().driver.findings;
    let names: Vec<_> = nodes.iter().map(|it| it.workload.candidate.name()).collect();
    assert_eq!(names, ["local2 programmatic", "retained", "copy"]);
    let traces = read("emulator").traces.unwrap().findings;
    assert_eq!(traces.len(), 5);
    assert!(traces.iter().all(|it| it.workload.candidate.mode == LaunchMode::Plain));

    let text = succeed(root.path(), "evidence emulator --replays 1");
    assert_mentions(&text, &["traces: passed already", "1 replays with no wrong row"]);
}

#[test]
fn the_verdict_is_for_the_mode_that_was_measured() {
    let root = records();
    let (absent, plain) = ("not measured in this record", "supported, at 1.300x and 1.300x");
    for (name, plain, programmatic) in [
        ("programmatic", absent, "not supported, at 0.900x and 0.900x"),
        ("plain", plain, absent),
        ("sm_80", plain, absent),
    ] {
        // Only the protocol's own search is judged.
        edit_run(&root.path().join(name), |run| {
            let settings = &mut run["settings"];
            settings["width"] = json!(131_072);
            settings["tiles"] = json!([4096, 8192, 16_384, 131_072]);
            settings["threads"] = json!([64, 128, 256]);
            settings["families"] = FAMILIES.iter().map(|family| family.name).collect();
        });
        succeed(root.path(), &format!("report {name}"));
        let summary = fs::read_to_string(root.path().join(name).join("summary.md")).unwrap();
        let plain = format!("With plain launches (the protocol's own): {plain}.");
        assert_mentions(
            &summary,
            &[&plain, &format!("With programmatic launches: {programmatic}.")],
        );
        assert_eq!(summary.matches("Speed-up of both megakernels").count(), 1);
    }
}

#[test]
fn resume_and_frozen_carry_on_in_that_mode() {
    let root = records();
    for (card, flag, name, expected) in [
        (HOPPER, "--resume", "cut-in-validation", &[PROGRAMMATIC; 2][..]),
        (HOPPER, "--resume", "cut-in-pilot", &[PROGRAMMATIC; 2]),
        (HOPPER, "--resume", "cut-in-measurement", &[PROGRAMMATIC; 2]),
        (HOPPER, "--frozen", "programmatic", &[PROGRAMMATIC; 3]),
        (HOPPER, "--frozen", "plain", &[PLAIN; 3]),
        (HOPPER, "--frozen", "cuda-12.2", &[PLAIN; 3]),
        (AMPERE, "--frozen", "sm_80", &[PLAIN; 3]),
    ] {
        adopt_kernels(&root.path().join(name));
        let out = if flag == "--frozen" { format!("{name}-again") } else { name.into() };
        let copy = if flag == "--frozen" { format!(" --out {out}") } else { String::new() };
        card.succeed(root.path(), &format!("sweep {flag} {name}{copy}"));
        succeed(root.path(), &format!("verify {out}"));
        assert_eq!(speed_ups(&root.path().join(out)), expected, "{name}");
    }

    edit_run(&root.path().join("plain"), |run| run["ptx_sha256"]["retained"] = json!("0"));
    let (succeeded, text) = HOPPER.widerow(root.path(), "sweep --frozen plain --out changed");
    assert!(!succeeded);
    assert_mentions(&text, &["changed since plain was made: retained;"]);
}

#[test]
fn compare_matches_modes_unless_the_records_share_none() {
    let root = records();
    let flags = "--family local2 --width 70 --batch 16 --tile 32 --threads 32";
    HOPPER.succeed(root.path(), &format!("sweep {flags} --out both"));
    let compare = |records| HOPPER.succeed(root.path(), &format!("compare {records}"));
    assert_mentions(
        &compare("programmatic both"),
        &[
            "the launches differ: programmatic in A, plain and programmatic in B",
            "local2 only in B",
            "local2 programmatic 9.00 9.00",
        ],
    );
    assert_mentions(&compare("plain both"), &["local2 13.00 13.00", "programmatic only in B"]);
    assert_mentions(
        &compare("quick plain"),
        &["programmatic in A, plain in B", "local2 9.00 13.00"],
    );
}
