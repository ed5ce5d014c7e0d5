//! A run replaces its result's place and nothing else.

use crate::{Folder, safetensors};
use safetensors::SafeTensors;

const SEVERAL: &str = "several.safetensors";

/// `after` is `before`, but for `name`, which is the tensor of that name in `result`.
#[track_caller]
fn assert_only_replaced(before: &[u8], after: &[u8], name: &str, result: &[u8]) {
    let notes = |file| SafeTensors::read_metadata(file).unwrap().1.metadata().clone();
    assert_eq!(notes(after), notes(before));
    let [old, new, result] =
        [before, after, result].map(|it| SafeTensors::deserialize(it).unwrap());
    assert_eq!(new.len(), old.len() + usize::from(old.tensor(name).is_err()));
    for (other, tensor) in new.iter() {
        assert_eq!(tensor, if other == name { &result } else { &old }.tensor(other).unwrap());
        let offset = tensor.data().as_ptr().addr() - after.as_ptr().addr();
        assert_eq!(offset % (tensor.dtype().bitsize() / 8), 0, "{other} is misaligned");
    }
}

#[test]
fn in_place_the_other_tensors_and_the_metadata_stay() {
    let weighted = "--op rms-norm --weight several.safetensors --weight-tensor norm.weight";
    for (input, name, options, output) in [
        (SEVERAL, "f32", "", SEVERAL),
        (SEVERAL, "f16", "--dtype f32", "soft.safetensors"),
        (SEVERAL, "f64", "--dtype bf16", "hard.safetensors"),
        (SEVERAL, "f32", weighted, SEVERAL),
        ("bf16.safetensors", "logits", "", "./bf16.safetensors"),
    ] {
        let folder = Folder::new();
        folder.succeed(&format!("ln -s {input} soft.safetensors; ln {input} hard.safetensors"));
        let (before, run) = (folder.read(input), format!("widerow run {input} --tensor {name}"));
        folder.succeed(&format!("{run} {options} -o alone.safetensors"));
        folder.succeed(&format!("{run} {options} -o {output} --check"));
        assert_only_replaced(
            &before,
            &folder.read(output),
            name,
            &folder.read("alone.safetensors"),
        );
    }
}

#[test]
fn a_checkpoint_gains_the_result_and_an_earlier_result_gives_way() {
    let folder = Folder::new();
    let before = folder.read(SEVERAL);
    folder.succeed("widerow run bf16.safetensors -o alone.safetensors");
    folder.succeed("widerow run plain.npy -o alone.safetensors");
    assert_eq!(folder.load("alone.safetensors").name(), Some("output"));
    let printed = folder.succeed(&format!("widerow run plain.npy -o {SEVERAL}")).stdout;
    assert!(printed.contains("the result is \"output\"; other tensors kept: 5"), "{printed}");
    assert_only_replaced(
        &before,
        &folder.read(SEVERAL),
        "output",
        &folder.read("alone.safetensors"),
    );
}

#[test]
fn large_and_empty_neighbours_are_copied_whole() {
    let (folder, mut data) = (Folder::new(), vec![0; 9_000_009]);
    fastrand::Rng::with_seed(1).fill(&mut data[8..]);
    let header = r#"{"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        "none": {"dtype": "I64", "shape": [0], "data_offsets": [8, 8]},
        "bytes": {"dtype": "U8", "shape": [9000001], "data_offsets": [8, 9000009]}}"#;
    let before = safetensors(header, &data);
    folder.write("m.safetensors", &before);
    folder.save("halves.safetensors", &[2], &[0.5, 0.5]);
    folder.succeed("widerow run m.safetensors --tensor x -o m.safetensors");
    let (after, result) = (folder.read("m.safetensors"), folder.read("halves.safetensors"));
    assert_only_replaced(&before, &after, "x", &result);
}

#[test]
fn an_output_that_would_lose_data_is_refused() {
    let folder = Folder::new();
    folder.save("w.npy", &[5], &[2.0; 5]);
    folder.succeed("ln -s w.npy soft.npy; ln w.npy hard.npy; cp bf16.safetensors misnamed.npy");
    folder.succeed("ln -s several.safetensors several.npy");
    let contents = || ["w.npy", "misnamed.npy", SEVERAL].map(|name| folder.read(name));
    let before = contents();
    for output in ["w.npy", "./w.npy", "soft.npy", "hard.npy"] {
        let line = format!("widerow run plain.npy --op rms-norm --weight w.npy -o {output}");
        folder.refuse(&line, "-o would overwrite \"w.npy\", a file of --weight");
    }
    folder.refuse("widerow run misnamed.npy -o misnamed.npy", ".npy cannot keep");
    folder.refuse("widerow run plain.npy -o several.npy", ".npy cannot keep");
    assert_eq!(contents(), before);
}

#[test]
fn a_file_of_tensors_that_cannot_be_read_is_not_overwritten() {
    let folder = Folder::new();
    let damaged = [&folder.read(SEVERAL)[..], b"x"].concat();
    folder.write("t.safetensors", &damaged);
    folder.refuse("widerow run plain.npy -o t.safetensors", "its tensors would be lost");
    assert_eq!(folder.read("t.safetensors"), damaged);
}
