//! `widerow sweep --input`.

use crate::{Folder, safetensors};
use host::study::record::{self, Input, Inputs, Run, Study};

const SWEEP: &str = "widerow sweep --device cpu --family local1 --tile 8 --threads 32 --out record";

#[test]
fn a_sweep_studies_the_files_own_rows() {
    let folder = Folder::new();
    folder.write("it's $mine", &folder.read("several.safetensors"));
    let outcome = folder.succeed(&format!(r#"{SWEEP} --input "it's \$mine" --tensor f64"#));
    assert!(outcome.stdout.contains("N = 5, batches [1, 6]"), "{}", outcome.stdout);
    assert_eq!(outcome.stderr.matches("converted to f32").count(), 1);
    let plain = folder.read("plain.npy");
    assert_eq!(folder.read("record/inputs/user-6x5-0.f32"), plain[plain.len() - 120..]);

    // A failure's command repeats these flags.
    let run: Run = record::Folder::open(&folder.path("record")).unwrap().read(record::RUN).unwrap();
    let flags = run.settings.data.unwrap().flags();
    folder.succeed(&format!("{SWEEP}-again {flags} --batch 2"));
    assert_eq!(folder.read("record-again/inputs/user-2x5-0.f32"), plain[plain.len() - 120..][..40]);
}

#[test]
fn files_that_cannot_be_studied() {
    let folder = Folder::new();
    let mut late = vec![0.0; 70 * 65536];
    late[68 * 65536 + 7] = 1025.0;
    folder.save("late.npy", &[70, 65536], &late);
    folder.save("masked.npy", &[2, 2], &[0.0, 0.0, f32::NEG_INFINITY, f32::NAN]);
    folder.save("no-rows.npy", &[0, 2], &[]);
    folder.save("no-columns.npy", &[2, 0], &[]);
    for (arguments, words) in [
        ("late.npy", "row 68, column 7 holds 1025.0"),
        ("masked.npy", "row 1, column 0 holds -inf"),
        ("no-rows.npy", "has 0 rows"),
        ("no-columns.npy", "has rows of 0"),
        ("plain.npy --batch 2,7", "6 rows, too few for a batch of 7"),
        ("several.safetensors", "choose with --tensor"),
        ("integers.npy", "holds integers"),
    ] {
        folder.refuse(&format!("{SWEEP} --input {arguments}"), words);
    }
}

#[test]
fn control_characters_in_names_reach_no_terminal_summary_or_page() {
    let folder = Folder::new();
    let header = r#"{"a\u001b[2J\n\u009b\u202e'": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]}}"#;
    folder.write("x\x07\r", &safetensors(header, &[0; 8]));
    let name = r"$'a\e[2J\n\xc2\x9b\xe2\x80\xae\''";
    let mut texts = Vec::new();
    for line in [
        format!(r"{SWEEP} --input x$'\a\r' --tensor {name}"),
        r"widerow run x$'\a\r' --tensor other -o out.npy".into(),
        r"widerow run x$'\a\r' -o several.safetensors".into(),
        r"widerow report record && cat record/summary.md record/report.html".into(),
        r"widerow export record $'\e[2J'; widerow verify $'\e[3J'".into(),
    ] {
        let outcome = folder.shell(&line);
        let text = outcome.stdout + &outcome.stderr;
        let raw = |letter: char| letter != '\n' && letter.is_control() || letter == '\u{202e}';
        assert!(text.contains("[2J") && !text.contains(raw) && !text.contains("[2J\n"), "{text}");
        texts.push(text);
    }
    // The flags that are shown still name that tensor.
    let flags = texts[0].lines().find_map(|line| line.split_once(", --input")).unwrap().1;
    folder.succeed(&format!("{SWEEP}-again --input {flags}"));
}

#[test]
fn a_file_that_changes_between_batches_is_refused() {
    let folder = Folder::new();
    folder.save("x.npy", &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    // A limit on file size stops the sweep before it has saved any rows.
    folder.shell(&format!("trap '' XFSZ; ulimit -f 8; {SWEEP} --input x.npy"));
    let study = Study::open(&folder.path("record")).unwrap();
    let first_row = Input { fixture: None, rows: 1, cols: 2, seed: 0 };
    Inputs { study: &study, saved: Vec::new() }.save(first_row).unwrap();
    drop(study);

    folder.save("x.npy", &[2, 2], &[5.0, 2.0, 3.0, 4.0]);
    let outcome = folder.shell("widerow sweep --resume record");
    assert!(
        !outcome.succeeded && outcome.stderr.contains("x.npy\" has changed"),
        "{}",
        outcome.stderr
    );
    folder.save("x.npy", &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
    folder.succeed("widerow sweep --resume record");
}
