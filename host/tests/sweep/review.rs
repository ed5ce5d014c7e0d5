//! `report`, `compare` and the refusals of `--frozen`, on made-up records.

use crate::assert_mentions;
use crate::command::{SMALL, succeed, widerow};
use crate::record::{create, forge, overwrite};
use crate::timing::{primary, programmatic, variant};
use host::measure::checksum::sha256;
use host::study::family::FAMILIES;
use host::study::hypothesis::{Hypothesis, PRIMARY_BATCH};
use host::study::record::{
    self, BUDGET, CardModel, Entry, Folder, LaunchMode, LaunchResources, Measurement, Outcome, Run,
    Selection, Settings, Study, Validation,
};
use host::study::selection;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const COMMITTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../results/h100");

fn card(name: &str) -> CardModel {
    CardModel { name: name.into(), capability: 90, ..CardModel::default() }
}

/// A finished study, with a measurement on a new grant for each of `retained_ns`.
fn study(path: &Path, card_name: &str, retained_ns: &[u64]) -> Study {
    let study = create(path, None);
    let hash = |kernel| sha256(host::measure::ptx::ALL.text(kernel, 90).unwrap());
    let run = Run {
        card: Some(card(card_name)),
        ptx_sha256: [("retained".into(), hash("retained")), ("unused".into(), "0".into())].into(),
        settings: Settings {
            width: 131_072,
            families: FAMILIES.iter().map(|family| family.name.into()).collect(),
            tiles: vec![4096, 8192, 16_384, 131_072],
            threads: vec![64, 128, 256],
            modes: LaunchMode::ALL.to_vec(),
            ..Settings::default()
        },
        ..study.read(record::RUN).unwrap()
    };
    forge(&study, record::RUN, &run);
    let launch = LaunchResources { kernel: "retained".into(), ..LaunchResources::default() };
    let outcome = Outcome::Passed { coverage: Default::default(), launches: vec![launch] };
    let entry = Entry { batch: 16, candidate: crate::candidate("retained", 1, 64), outcome };
    forge(&study, record::VALIDATION, &Validation { inputs: Vec::new(), entries: vec![entry] });

    for (number, &ns) in (1..).zip(retained_ns) {
        let steady = |family, ns| variant(family, 1, &[ns - 10, ns, ns + 10], ns);
        let mut timings = primary(vec![
            steady("local2", 10_000),
            programmatic(steady("local2", 8000)),
            steady("retained", ns),
            steady("copy", 4000),
        ]);
        forge(&study, record::PILOT, &[&timings]);
        forge(
            &study,
            record::SELECTION,
            &[selection::select(FAMILIES, &LaunchMode::ALL, &timings)],
        );
        timings.variants.push(steady("retained", ns + 1500));
        timings.variants[4].candidate.mask = 2;
        let (card, batches) = (card(card_name), vec![timings]);
        let measurement = Measurement { grant: number, card, batches, ..Measurement::default() };
        forge(&study, &record::measurement_phase(number), &measurement);
    }
    study
}

#[test]
fn the_report_gives_each_grants_verdict_and_keeps_text_as_text() {
    let root = tempfile::tempdir().unwrap();
    let study = study(root.path(), "<b>card", &[5000, 9000]);
    let hostile = "<script>[a](b) | *c*\nd";
    study.phase::<u32>("tool", BUDGET, |_| anyhow::bail!(hostile)).unwrap_err();
    drop(study);
    for arguments in ["report .", "report .", "verify ."] {
        succeed(root.path(), arguments);
    }
    let read = |name| fs::read_to_string(root.path().join(name)).unwrap();
    assert_mentions(
        &read("summary.md"),
        &[
            "not supported, at 2.000x and 1.111x.**\n\n**With programmatic launches: not supported, \
             at 1.600x and 0.889x.**",
            "| Batch 16, measurement 1 | 1.600× | – | met | 1 | retained | local2 | 8.00 |",
            "| local2 programmatic | 8.00 | 2.00× |",
            "grant 1, programmatic launches, from local2 programmatic",
            "| retained | -3.00 [-3.00, -3.00] |",
            "| Batch 16, measurement 1 | 2.000× | – | met | 1 | retained | local2 | 10.00 |",
            "| Batch 16, measurement 2 | 1.111× | – | not met | 2 |",
            "| retained | 5.00 | 1.25× |",
            "| retained | -5.00 [-5.00, -5.00] |",
            "| retained, mask 2 | +1.50 [+1.50, +1.50] |",
            "| tool | \\<script\\>[a\\](b) \\| \\*c\\* d |",
        ],
    );
    let page = read("report.html");
    assert_mentions(&page, &["&lt;script&gt;", "&lt;b&gt;card", "★ 9.0", "<svg"]);
    assert_mentions(&page, &["<figcaption>local2 programmatic<", "\">With programmatic launches"]);
    assert!(["<script", "<b>", "src=", "url(", "http"].iter().all(|part| !page.contains(part)));
}

#[test]
fn compare_tells_a_change_from_the_spread_between_processes() {
    let root = tempfile::tempdir().unwrap();
    study(&root.path().join("a"), "one", &[8000, 8040]);
    for (retained_ns, verdict) in [
        ([8020, 8100], "the same"),
        ([7000, 7100], "faster"),
        ([9000, 9100], "slower"),
        ([8000, 9100], "unclear"),
    ] {
        let name = verdict.replace(' ', "-");
        study(&root.path().join(&name), "one", &retained_ns);
        let (succeeded, text) =
            widerow(root.path(), &format!("compare a {name} --fail-on-regression"));
        let line = |family| text.lines().find(|line| line.contains(family)).unwrap();
        assert!(
            line("retained  ").ends_with(verdict) && line("copy").ends_with("the same"),
            "{text}"
        );
        assert!(succeeded == (verdict != "slower") && !text.contains("warning"), "{text}");
    }
    study(&root.path().join("other"), "two", &[9000, 9000]);
    let (succeeded, text) = widerow(root.path(), "compare a other");
    assert!(succeeded);
    assert_mentions(&text, &["warning: the cards differ: one", "slower"]);
}

#[test]
fn every_reader_refuses_a_damaged_newer_or_absent_record() {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in [("damaged", "{\"version\":1,"), ("newer", "{\"version\":3}")] {
        study(&root.path().join(name), "one", &[8000, 8000]);
        overwrite(&root.path().join(name).join("measurement-2.json"), text);
    }
    for (name, complaint) in [
        ("damaged", "measurement-2.json is damaged"),
        ("newer", "measurement-2.json has format version 3"),
        ("absent", "absent is no record"),
    ] {
        for command in ["report _", "sweep --frozen _", "compare _ _", "export _ copy"] {
            let (succeeded, text) = widerow(root.path(), &command.replace('_', name));
            assert!(!succeeded && !root.path().join("copy").exists());
            assert_mentions(&text, &[complaint]);
        }
    }
}

#[test]
fn a_record_that_has_lost_a_tools_output_gets_no_report() {
    let root = tempfile::tempdir().unwrap();
    let study = study(root.path(), "one", &[8000, 8000]);
    let output = study.phase("tool", BUDGET, |phase| Ok(phase.keep("tool.txt", "text"))).unwrap();
    drop(study);
    fs::remove_file(root.path().join(&output)).unwrap();
    let (succeeded, text) = widerow(root.path(), "report .");
    assert!(!succeeded && !root.path().join("report.html").exists());
    assert_mentions(&text, &[&output]);
}

#[test]
fn frozen_needs_a_finished_sweep_its_kernels_and_its_card_model() {
    let root = tempfile::tempdir().unwrap();
    let complaint =
        |arguments: &str| widerow(root.path(), &format!("sweep --frozen {arguments}")).1;
    create(&root.path().join("emulated"), None);
    assert_mentions(&complaint("emulated"), &["no frozen selection"]);
    study(&root.path().join("unfinished"), "one", &[8000]);
    assert_mentions(&complaint("unfinished"), &["sweep --resume unfinished"]);

    let whole = study(&root.path().join("whole"), "one", &[8000, 8000]);
    assert_mentions(&complaint("whole --tile 64"), &["cannot be used with"]);
    assert_mentions(&complaint("whole --out copy"), &["no usable GPU"]);
    let mut run: Run = whole.read(record::RUN).unwrap();
    run.ptx_sha256.insert("retained".into(), "0".into());
    forge(&whole, record::RUN, &run);
    assert_mentions(&complaint("whole --out copy"), &["changed since whole was made: retained;"]);
    assert!(!root.path().join("copy").exists());

    let upgraded = CardModel { driver_cuda_version: 14_000, ..card("one") };
    card("one").require_same(&upgraded).unwrap();
    card("one").require_same(&CardModel { multiprocessors: 114, ..card("one") }).unwrap_err();
}

#[test]
fn the_committed_study_verifies_and_opens_whole() {
    let root = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(COMMITTED, root.path().join("study")).unwrap();
    for arguments in ["verify study/", "export study copy", "compare study copy"] {
        succeed(root.path(), arguments);
    }
    let summary = fs::read_to_string(root.path().join("copy/summary.md")).unwrap();
    assert_mentions(
        &summary,
        &["Measurement 3, grant 2", "racecheck | passed", "synccheck | passed"],
    );
}

#[test]
fn the_manual_gives_the_committed_studys_verdict_in_each_mode() {
    let folder = Folder::open(Path::new(COMMITTED)).unwrap();
    let selections: Vec<Selection> = folder.read(record::SELECTION).unwrap();
    let primary = selections.iter().find(|it| it.batch == PRIMARY_BATCH).unwrap();
    let measurements = folder.measurements().unwrap();
    let [plain, programmatic] = LaunchMode::ALL.map(|mode| {
        let found = Hypothesis::judge(&selections, &measurements, mode).unwrap();
        assert!(!found.provisional);
        let [least, most] = [f64::min, f64::max].map(|pick| found.speed_ups.iter().copied().reduce(pick).unwrap());
        format!(
            "**{}**: `{}` runs at {least:.2} to {most:.2} times the speed of `{}`, on both allocations",
            if found.holds { "Supported" } else { "Not supported" },
            primary.mega_best.as_ref().unwrap().family,
            primary.comparators[&mode].family
        )
    });
    let rows =
        format!("| Plain, the protocol's own | {plain} |\n| Programmatic | {programmatic} |");
    let manual = fs::read_to_string(format!("{COMMITTED}/../../docs/performance.md")).unwrap();
    assert!(manual.contains(&rows), "docs/performance.md should have these rows:\n{rows}");
}

#[test]
fn a_closed_pipe_changes_neither_the_work_nor_the_status() {
    let root = tempfile::tempdir().unwrap();
    study(&root.path().join("a"), "one", &[8000, 8000]);
    study(&root.path().join("b"), "one", &[9000, 9000]);
    let sweep = format!("sweep {SMALL} --device cpu --family local1 --out run");
    for (arguments, errors) in [
        ("compare a b", &[][..]),
        ("compare a b --fail-on-regression", &["error: a regression: 2 slower, 0 wrong"]),
        ("info", &[]),
        (&sweep, &[]),
        ("evidence run --replays 1", &[]),
        ("report run", &[]),
        ("export run copy", &[]),
        ("verify copy", &[]),
        ("window --device cpu --size 2x2 --no-check --out window", &[]),
        ("run window/arena.npy -o out.npy", &[]),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_widerow"));
        let output = command.current_dir(&root).args(arguments.split(' ')).stdout(writer).output();
        let Output { status, stderr, .. } = output.unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        let found: Vec<_> = stderr.lines().filter(|line| line.contains("error")).collect();
        assert_eq!((status.code(), &found[..]), (Some(errors.len() as i32), errors), "{arguments}");
    }
    assert!(
        root.path().join("copy/validation.json").exists() && root.path().join("out.npy").exists()
    );
}

#[test]
fn control_characters_in_a_record_are_spelt_out() {
    let root = tempfile::tempdir().unwrap();
    study(&root.path().join("a"), "one", &[8000, 8000]);
    study(&root.path().join("b"), "two\x1b[2J\n", &[8000, 8000]);
    succeed(root.path(), "report b");
    let read = |name| fs::read_to_string(root.path().join(name)).unwrap();
    assert_mentions(&succeed(root.path(), "compare a b"), &[r"two\u{1b}[2J\n ("]);
    for text in [read("b/report.html"), read("b/summary.md")] {
        assert!(text.contains(r"\u{1b}[2J") && !text.contains('\x1b'));
    }
}
