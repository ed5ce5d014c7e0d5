//! The output appears whole or not at all.

use crate::{Folder, npy_header};
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

#[test]
fn a_full_disk_leaves_the_earlier_output() {
    let folder = Folder::new();
    folder.save("x.npy", &[8, 1000], &[0.0; 8000]);
    // A write past the limit fails as one on a full disk does.
    let line = "ulimit -f 16; widerow run x.npy -o out.npy --device cpu";
    folder.refuse(line, "out.npy\": File too large");
}

#[test]
fn places_that_cannot_be_written() {
    let folder = Folder::new();
    folder.succeed("mkdir folder.npy; cp plain.npy locked.npy; chmod a-w locked.npy");
    for (output, words) in [
        ("out.txt", "must end in .npy or .safetensors"),
        ("missing/out.npy", "No such file"),
        ("folder.npy", "not a regular file"),
        ("locked.npy", "read-only"),
    ] {
        folder.refuse(&format!("widerow run plain.npy -o {output}"), words);
    }
}

#[test]
fn an_output_keeps_its_link_and_permissions_and_may_be_the_input() {
    let folder = Folder::new();
    folder.succeed("umask 022; widerow run plain.npy -o new.npy");
    folder.succeed("chmod 640 plain.npy; ln -s plain.npy link.npy");
    folder.succeed("widerow run plain.npy -o link.npy");
    assert_eq!(folder.read("plain.npy"), folder.read("new.npy"));
    let modes = folder.succeed("stat -c %a new.npy plain.npy link.npy").stdout;
    assert_eq!(modes, "644\n640\n777\n");
}

#[test]
fn a_link_may_lead_to_an_output_that_does_not_exist_yet() {
    let folder = Folder::new();
    folder.succeed("mkdir disk; ln -s real.npy disk/second.npy; ln -s disk/second.npy first.npy");
    folder.succeed("widerow run plain.npy -o first.npy && widerow run plain.npy -o direct.npy");
    folder.succeed("test -L first.npy && test -L disk/second.npy && cmp disk/real.npy direct.npy");
    folder.succeed("ln -s loop.npy loop.npy");
    folder.refuse("widerow run plain.npy -o loop.npy", "levels of symbolic links");
}

/// Starts a run under `launcher`, and returns the rest of its standard error once it is under way.
pub fn long_run(folder: &Folder, launcher: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    folder.write("x.npy", &npy_header("'<f2'", "False", "(4096, 65536)"));
    folder.succeed("truncate -s +512M x.npy");
    let line =
        format!("exec {launcher} widerow run x.npy -o out.npy --dtype f16 </dev/null >/dev/null");
    let mut running = folder.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(running.stderr.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next().unwrap();
    assert!(first.contains("of 4096 rows"), "{first}");
    (running, lines)
}

#[test]
fn an_interrupted_run_leaves_nothing() {
    for signal in ["INT", "TERM", "HUP"] {
        let folder = Folder::new();
        folder.write("x.npy", b"");
        let before = folder.names();
        // The tests themselves may have been started with the signal ignored.
        let (mut running, lines) = long_run(&folder, "env --default-signal");
        folder.succeed(&format!("kill -{signal} {}", running.id()));
        let last = lines.last();
        assert_eq!(last.as_deref(), Some("error: interrupted, so nothing was written"), "{signal}");
        assert!(!running.wait().unwrap().success());
        assert_eq!(folder.names(), before);
    }
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let folder = Folder::new();
    let (mut running, lines) = long_run(&folder, "nohup");
    drop(lines);
    folder.succeed(&format!("kill -HUP {}", running.id()));
    assert!(running.wait().unwrap().success());
    assert_eq!(folder.load("out.npy").shape(), [4096, 65536]);
}

#[test]
fn a_notice_that_cannot_be_written_does_not_stop_the_run() {
    let folder = Folder::new();
    folder.succeed("widerow run bf16.safetensors -o out.npy 2>/dev/full");
    folder.succeed("widerow run bf16.safetensors -o heard.npy && cmp out.npy heard.npy");
}

#[test]
fn a_report_that_cannot_be_printed_says_that_the_output_is_there() {
    let folder = Folder::new();
    let outcome = folder.shell("widerow run plain.npy -o out.npy >/dev/full");
    let says_so = outcome.stderr.starts_with("error: wrote \"out.npy\", but cannot print");
    assert!(!outcome.succeeded && says_so, "{}", outcome.stderr);
    assert_eq!(folder.load("out.npy").shape(), [2, 3, 5]);
}
