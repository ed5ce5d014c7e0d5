//! Lack of memory, under a limit on address space.

use crate::output::long_run;
use crate::{Folder, npy_header};
use host::study::record::evidence::Evidence;
use host::study::record::{self, Validation};

/// Each thread takes address space, so their number is not left to the machine.
const LIMITED: &str = "export RAYON_NUM_THREADS=2 MALLOC_ARENA_MAX=1; ulimit -v";

#[test]
fn a_run_ends_on_one_line_and_leaves_nothing() {
    let folder = Folder::new();
    folder.write("x.npy", &npy_header("'<f4'", "False", "(134217728,)"));
    folder.succeed("truncate -s +512M x.npy");
    let run = "widerow run x.npy -o out.npy --device cpu";
    for (line, cause) in [
        (format!("{LIMITED} 300000; {run}"), "cannot read \"x.npy\""),
        (format!("{LIMITED} 600000; {run}"), "cannot allocate 536870912 bytes"),
        (
            format!("{LIMITED} 900000; RUST_MIN_STACK=1000000000 {run} --check"),
            "no room for another thread",
        ),
        (
            format!("{LIMITED} 300000; widerow window --device cpu --size 16384x16384"),
            "cannot allocate",
        ),
    ] {
        folder.refuse(&line, &format!("error: out of memory: {cause}"));
    }
}

/// The line fails for lack of memory, with no other complaint. Returns the error.
#[track_caller]
fn starve(folder: &Folder, line: &str) -> String {
    let outcome = folder.shell(&format!("{LIMITED} {line}; exit $(($? != 1))"));
    let text = outcome.stdout + &outcome.stderr;
    let errors: Vec<_> = text.lines().filter(|line| line.contains("error")).collect();
    let blames = text.contains("is wrong") || text.contains("FAILED");
    assert!(outcome.succeeded && errors.len() == 1 && !blames, "{text}");
    assert!(errors[0].starts_with("error: out of memory: "), "{text}");
    errors[0].into()
}

#[test]
fn a_sweep_blames_no_kernel_and_resumes() {
    let sweep = "widerow sweep --device cpu --family local1 --tile 32 --out record";
    for (limit, flags, cause) in [
        ("200000;", "--width 70 --batch 2 --threads 1024", "no memory for the stacks of"),
        // The second stack is that of the thread which watches the phase.
        (
            "900000; RAYON_NUM_THREADS=1 RUST_MIN_STACK=600000000",
            "--width 70 --batch 2",
            "another thread",
        ),
    ] {
        let folder = Folder::new();
        let error = starve(&folder, &format!("{limit} {sweep} {flags}"));
        assert!(
            error.contains(cause) && error.ends_with("`widerow sweep --resume record`"),
            "{error}"
        );
        folder.succeed("widerow verify record && widerow sweep --resume record");
        let record = record::Folder::open(&folder.path("record")).unwrap();
        let validation: Validation = record.read(record::VALIDATION).unwrap();
        assert!(validation.entries.iter().all(|entry| entry.passed()));
    }
}

#[test]
fn evidence_records_no_verdict_and_runs_again() {
    let folder = Folder::new();
    let small = "--family local2 --width 70 --batch 2 --tile 32 --threads 256";
    folder.succeed(&format!("widerow sweep --device cpu {small} --out record"));
    let error = starve(&folder, "150000; widerow evidence record --part traces");
    assert!(error.contains("stacks") && error.ends_with("run this command again"), "{error}");
    let evidence = || Evidence::read(&record::Folder::open(&folder.path("record")).unwrap());
    assert_eq!(evidence().unwrap(), Evidence::default());
    folder.succeed("widerow evidence record --part traces");
    assert!(evidence().unwrap().traces.is_some());
}

#[test]
fn an_abort_leaves_nothing() {
    let folder = Folder::new();
    folder.write("x.npy", b"");
    let before = folder.names();
    let (mut running, _lines) = long_run(&folder, "prlimit --core=0");
    folder.succeed(&format!("kill -ABRT {}", running.id()));
    assert!(!running.wait().unwrap().success());
    assert_eq!(folder.names(), before);
}
