//! Files that another program changes while they are read.

use crate::output::long_run;
use crate::{Folder, npy_header};
use host::measure::tensor::Mapping;
use std::fs::File;

const CHANGED: &str = "cannot read \"x.npy\": it changed while it was being read";

#[test]
fn a_run_whose_input_changes_fails_and_leaves_nothing() {
    let rewrite = "printf 1234 | dd of=x.npy bs=1 seek=1000 conv=notrunc";
    // A write through a mapping can leave the file's time as it was, as the last does.
    let unseen = format!("touch -r x.npy plain.npy; {rewrite}; touch -r plain.npy x.npy");
    for change in ["truncate -s 1000 x.npy", "cp plain.npy x.npy", rewrite, &unseen] {
        let folder = Folder::new();
        folder.write("x.npy", b"");
        let before = folder.names();
        let (mut running, lines) = long_run(&folder, "");
        let id = running.id();
        folder.succeed(&format!("kill -STOP {id}; {change}; kill -CONT {id}"));
        assert_eq!(lines.last(), Some(format!("error: {CHANGED}")), "{change}");
        assert_eq!((running.wait().unwrap().code(), folder.names()), (Some(1), before));
    }
}

#[test]
fn a_file_that_is_shortened_in_the_middle_of_a_read_is_an_error() {
    let folder = Folder::new();
    folder.write("x.npy", &[1; 1 << 16]);
    let mapping = Mapping::open(&folder.path("x.npy")).unwrap();
    let read = mapping.read(0..1 << 16, |bytes| {
        folder.write("x.npy", b"");
        std::hint::black_box(bytes).to_vec()
    });
    assert!(format!("{:#}", read.unwrap_err()).contains("it changed"));
}

#[test]
fn a_write_through_a_mapping_shows_in_either_order() {
    for fortran_order in ["False", "True"] {
        let (folder, header) = (Folder::new(), npy_header("'<f4'", fortran_order, "(2, 2)"));
        folder.write("x.npy", &[&header[..], &[0; 16]].concat());
        let file = File::options().read(true).write(true).open(folder.path("x.npy")).unwrap();
        // SAFETY: the file keeps its length.
        let mut shared = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
        // Only the first write to a page sets the file's time.
        shared[header.len()] = 1;

        let (tensor, mut row) = (folder.load("x.npy"), [0f32; 2]);
        tensor.read_rows(0, &mut row).unwrap();
        tensor.confirm_unchanged().unwrap();
        shared[header.len()..].fill(2);
        let rest = tensor.read_rows(1, &mut row).and_then(|()| tensor.confirm_unchanged());
        assert!(format!("{:#}", rest.unwrap_err()).contains("it changed"));
    }
}

#[test]
fn a_run_in_place_does_not_undo_a_newer_file() {
    let folder = Folder::new();
    folder.succeed("ln -s x.npy out.npy");
    let (mut running, lines) = long_run(&folder, "");
    folder.succeed("cp plain.npy newer.npy; mv newer.npy x.npy");
    assert!(lines.last().unwrap().contains("was replaced during the run"));
    assert!(!running.wait().unwrap().success());
    assert_eq!(folder.read("x.npy"), folder.read("plain.npy"));
}
