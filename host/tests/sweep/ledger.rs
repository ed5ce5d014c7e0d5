//! Runs that are killed, starved of disk or out of time, and what they leave.

use crate::assert_mentions;
use crate::command::{SMALL, succeed, widerow};
use crate::record::{create, forge, overwrite};
use host::study::process;
use host::study::record::{self, BUDGET, Closing, Ending, Folder, Ledger, Study};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

const WIDEROW: &str = env!("CARGO_BIN_EXE_widerow");

fn endings(path: &Path) -> Vec<String> {
    let Ledger { attempts } = Folder::open(path).unwrap().ledger().unwrap();
    attempts.iter().map(|attempt| format!("{} {}", attempt.phase, attempt.ending)).collect()
}

/// A record with one failed attempt, which took that long.
fn spent(path: &Path, elapsed_ms: u64) {
    let study = create(path, None);
    study.phase::<u32>("pilot", BUDGET, |_| anyhow::bail!("lost")).unwrap_err();
    let mut ledger = study.ledger().unwrap();
    ledger.attempts[0].elapsed_ms = elapsed_ms;
    forge(&study, record::LEDGER, &ledger);
}

#[test]
fn a_killed_sweep_is_charged_and_resumes() {
    let root = tempfile::tempdir().unwrap();
    let run = root.path().join("run");
    let mut child = Command::new(WIDEROW)
        .args(format!("sweep {SMALL} --device cpu --out").split(' '))
        .arg(&run)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !run.join("inputs").exists() {
        assert_eq!(child.try_wait().unwrap(), None);
        sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();

    assert_mentions(&widerow(root.path(), "verify run").1, &["added: running", "not resumed"]);
    succeed(root.path(), "sweep --resume run");
    assert!(!succeed(root.path(), "sweep --resume run").contains("validating"));
    assert_eq!(endings(&run), ["validation interrupted", "validation finished"]);
    succeed(root.path(), "verify run");
}

#[test]
fn a_sweep_that_cannot_write_fails_cleanly_and_resumes() {
    let root = tempfile::tempdir().unwrap();
    // With its signal ignored, a limit on the size of files makes writes fail as a full disk does.
    let script =
        format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" sweep {SMALL} --device cpu --out run");
    let output = Command::new("sh")
        .args(["-c", &script, WIDEROW])
        .current_dir(root.path())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8(output.stderr).unwrap(), &["cannot write run/sources-"]);
    succeed(root.path(), "verify run");
    succeed(root.path(), "sweep --resume run");
    succeed(root.path(), "verify run");
}

#[test]
fn a_change_cut_short_is_finished_if_it_was_committed_and_otherwise_forgotten() {
    let root = tempfile::tempdir().unwrap();
    create(root.path(), None).phase("kept", BUDGET, |_| Ok(7)).unwrap();
    let path = |name| root.path().join(name);
    fs::rename(path("kept.json"), path("kept.json.partial")).unwrap();
    for name in ["pilot.json.partial", "ledger.json.partial", "SHA256SUMS.partial", "running"] {
        fs::write(path(name), "{").unwrap();
    }
    let study = Study::open(root.path()).unwrap();
    assert_eq!((study.find("kept").unwrap(), study.find::<u32>("pilot").unwrap()), (Some(7), None));
    assert_eq!(endings(root.path()), ["kept finished"]);
    succeed(root.path(), "verify .");
    assert_mentions(&widerow(root.path(), "sweep --resume .").1, &["another widerow is writing"]);
}

#[test]
fn a_parent_is_charged_and_the_budget_is_enforced() {
    let root = tempfile::tempdir().unwrap();
    spent(&root.path().join("spent"), 900_000);
    let (succeeded, text) = widerow(root.path(), "sweep --parent spent --out refused");
    assert!(!succeeded);
    assert_mentions(&text, &["validation cannot start: 900.0 of the study's 900 seconds"]);

    // This would take minutes.
    spent(&root.path().join("nearly"), 897_400);
    let (succeeded, text) = widerow(root.path(), "sweep --parent nearly --width 131072 --out run");
    assert!(!succeeded);
    assert_mentions(&text, &["validation failed: it was stopped"]);
    let run = root.path().join("run");
    assert_eq!(endings(&run), ["pilot failed", "validation failed"]);
    let Ledger { attempts } = Folder::open(&run).unwrap().ledger().unwrap();
    assert_eq!((attempts[0].parent.as_deref(), &attempts[1].parent), (Some("then"), &None));
    assert!(matches!(attempts[1].ending, Ending::Failed { .. }) && attempts[1].elapsed_ms > 100);
}

#[test]
fn verify_names_each_difference_and_later_writes_do_not_hide_them() {
    let root = tempfile::tempdir().unwrap();
    let study = create(root.path(), None);
    for phase in ["a", "b"] {
        study.phase(phase, BUDGET, |_| Ok(0)).unwrap();
    }
    assert_mentions(&succeed(root.path(), "verify ."), &["All 5 files match"]);
    overwrite(&root.path().join("a.json"), "{}");
    fs::remove_file(root.path().join("b.json")).unwrap();
    fs::write(root.path().join("c.txt"), "").unwrap();
    study.phase("d", BUDGET, |_| Ok(0)).unwrap();
    let (succeeded, text) = widerow(root.path(), "verify .");
    assert!(
        !succeeded && text.ends_with("changed: a.json\nmissing: b.json\nadded: c.txt\n"),
        "{text}"
    );

    overwrite(&root.path().join("SHA256SUMS"), format!("{}  ../outside\n", "0".repeat(64)));
    assert_mentions(&widerow(root.path(), "verify .").1, &["SHA256SUMS is damaged at line 1"]);
}

#[test]
fn an_export_is_small_and_complete_and_keeps_the_sources() {
    let root = tempfile::tempdir().unwrap();
    succeed(root.path(), &format!("sweep {SMALL} --family local1 --out run"));
    let study = Study::open(&root.path().join("run")).unwrap();
    let log = study.phase("tool", BUDGET, |phase| Ok(phase.keep("log.txt", "seen"))).unwrap();
    succeed(root.path(), "export run copy");
    succeed(root.path(), "verify copy");
    let copy = Folder::open(&root.path().join("copy")).unwrap();
    assert!(
        study.has_inputs() && copy.holds("report.html") && !copy.names().concat().contains('/')
    );

    let unpack = |archive: &str, file: &str| {
        let mut tar = Command::new("tar");
        tar.arg("-xzOf").arg(copy.path().join(archive)).arg(file).output().unwrap().stdout
    };
    assert_eq!(unpack("raw-002.tar.gz", &log), b"seen");
    let kernel = unpack(&copy.ledger().unwrap().attempts[0].sources, "gpu-kernels/src/copy.rs");
    assert_eq!(kernel, include_bytes!("../../../gpu-kernels/src/copy.rs"));
}

#[test]
fn a_child_ends_at_its_deadline_and_what_it_leaves_is_found() {
    let _alone = crate::CLOSING.lock();
    let shell = |script, seconds| {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        process::run(Command::new("sh").args(["-c", script]), deadline).unwrap()
    };
    assert_eq!(shell("sleep 60", 0.05).status, None);
    let root = tempfile::tempdir().unwrap();
    let study = create(root.path(), None);
    study.close("first").unwrap();

    assert_eq!(shell("sleep 60 & echo started", 30.0).stdout, b"started\n");
    assert_mentions(&study.close("second").unwrap_err().to_string(), &["killed: sleep"]);
    study.close("third").unwrap();
    let closings: Vec<Closing> = study.read(record::CLOSING).unwrap();
    assert_eq!(closings.iter().map(Closing::is_clean).collect::<Vec<_>>(), [true, false, true]);
}

#[test]
fn only_a_records_own_partial_files_are_settled() {
    let root = tempfile::tempdir().unwrap();
    drop(create(&root.path().join("run"), None));
    fs::create_dir(root.path().join("downloads")).unwrap();
    let list = format!("{}  disk.iso\n", "0".repeat(64));
    fs::write(root.path().join("downloads/SHA256SUMS"), list).unwrap();
    let others = ["run/notes.json.partial", "downloads/disk.iso.partial", "downloads/running"];
    others.iter().for_each(|name| fs::write(root.path().join(name), "mine").unwrap());

    succeed(root.path(), "report run");
    for command in ["report", "evidence", "sweep --resume"] {
        let (_, text) = widerow(root.path(), &format!("{command} downloads"));
        assert_mentions(&text, &["downloads is no record"]);
    }
    others.iter().for_each(|name| assert_eq!(fs::read(root.path().join(name)).unwrap(), b"mine"));
}
