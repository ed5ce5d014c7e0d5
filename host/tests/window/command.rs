//! `widerow window`, as a user runs it.

use host::measure::tensor::{Tensor, Writer};
use oracle::window::{Block, Half, Image, Layout, Tables, Weights, channel_byte};
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;
use widerow::DType;

/// What the command printed, if it succeeded; otherwise its complaint.
fn window(folder: &TempDir, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_widerow"));
    command.current_dir(folder).args(["window", "--device=cpu"]).args(arguments.split(' '));
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn save(folder: &TempDir, name: &str, shape: &[usize], dtype: DType, mut values: Vec<f32>) {
    let mut writer = Writer::create(&folder.path().join(name), "x", shape, dtype).unwrap();
    writer.write(&mut values).unwrap();
    writer.finish().unwrap().put_in_place().unwrap();
}

fn save_tensors(path: &Path, weights: &Weights) {
    let (mut header, mut data) = (json!({}), Vec::new());
    for tensor in &weights.tensors {
        let shape = match tensor.layout {
            Layout::Vector(length) => json!([length]),
            layout => json!(layout.shape()),
        };
        let start = data.len();
        let values = tensor.matrix.values.iter();
        // The embedding's matrices stand for those of a quantised checkpoint.
        let dtype = if tensor.name.starts_with("embed") && tensor.name.ends_with("weight") {
            data.extend(values.map(|value| value.to_e4m3()));
            "F8_E4M3"
        } else {
            data.extend(values.flat_map(|value| value.to_bits().to_le_bytes()));
            "F16"
        };
        header[&tensor.name] =
            json!({"dtype": dtype, "shape": shape, "data_offsets": [start, data.len()]});
    }
    let header = header.to_string().into_bytes();
    fs::write(path, [&(header.len() as u64).to_le_bytes(), &header[..], &data].concat()).unwrap();
}

fn natural(pixel: &[u8]) -> [f32; 32] {
    std::array::from_fn(|channel| Half::from_e4m3(pixel[channel_byte(channel)]).to_f32())
}

fn widened(bits: &[u16]) -> Vec<f32> {
    bits.iter().map(|&bits| Half::from_bits(bits).to_f32()).collect()
}

#[test]
fn a_seeded_case_is_checked_and_recorded() {
    let folder = TempDir::new().unwrap();
    let text = window(&folder, "--size 10x6 --shift 2,6 --record record.json").unwrap();
    assert!(
        text.contains("10 × 6, shift 2,6, seeded image") && text.ends_with("passed\n"),
        "{text}"
    );
    assert!(text.contains("identical: arena, merged, remainder, gated, pooled"), "{text}");
    let record: Value =
        serde_json::from_slice(&fs::read(folder.path().join("record.json")).unwrap()).unwrap();
    assert_eq!((&record["version"], &record["samples_us"]), (&json!(1), &json!([])));
    assert_eq!(record["checks"][2]["differences"][0]["values"], 10 * 6 * 32);
}

#[test]
fn files_in_every_form_give_the_oracles_outputs() {
    let (folder, image, weights) =
        (TempDir::new().unwrap(), Image::seeded(10, 6, 7), Weights::seeded(7));
    let expected = Block::new(&weights, Tables::exact()).encode(&image, [4, 2]);
    let features: Vec<f32> = image.features.chunks(32).flat_map(natural).collect();
    let rgb = widened(&image.colour).chunks(4).flat_map(|pixel| pixel[..3].to_vec()).collect();
    save(&folder, "f16.npy", &[6, 10, 32], DType::F16, features.clone());
    save(&folder, "f32.npy", &[1, 6, 10, 32], DType::F32, features);
    save(&folder, "rgba.npy", &[6, 10, 4], DType::F16, widened(&image.colour));
    save(&folder, "rgb.npy", &[6, 10, 3], DType::F32, rgb);
    fs::write(folder.path().join("packed.bin"), *weights.pack()).unwrap();
    save_tensors(&folder.path().join("named.safetensors"), &weights);

    let (first, second) = expected.merged.split_at(5 * 3 * 32);
    let merged = first.chunks(32).zip(second.chunks(32)).flat_map(|(a, b)| [a, b]);
    let outputs = [
        ("arena", [6, 10, 32], expected.arena.chunks(32).flat_map(natural).collect()),
        ("merged", [3, 5, 64], merged.flat_map(natural).collect()),
        ("remainder", [6, 10, 4], widened(&expected.remainder)),
        ("gated", [6, 10, 4], widened(&expected.gated)),
        ("pooled", [3, 5, 4], widened(&expected.pooled)),
    ];
    for (out, files) in [
        ("a", "--features f16.npy --colour rgba.npy --weights packed.bin"),
        ("b", "--features f32.npy --colour rgb.npy --weights named.safetensors"),
    ] {
        let text = window(&folder, &format!("{files} --shift 4,2 --no-check --png --out {out}"));
        assert!(text.unwrap().ends_with("not checked\n"));
        for (name, shape, values) in &outputs {
            let path = folder.path().join(out).join(name);
            let tensor = Tensor::open(&path.with_extension("npy"), None, "").unwrap();
            assert!(
                tensor.shape() == shape && tensor.to_vec::<f32>().unwrap() == *values,
                "{out}/{name}"
            );

            let file = std::io::Cursor::new(fs::read(path.with_extension("png")).unwrap());
            let mut reader = png::Decoder::new(file).read_info().unwrap();
            assert_eq!(reader.info().size(), (shape[1] as u32, shape[0] as u32));
            let mut rgb = vec![0; 3 * shape[0] * shape[1]];
            reader.next_frame(&mut rgb).unwrap();
            if shape[2] == 4 {
                assert_eq!(rgb[4], (255.0 * values[5]).round() as u8, "{name}");
            }
        }
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = TempDir::new().unwrap();
    for (name, shape) in [
        ("f", [4, 6, 32]),
        ("c", [4, 6, 3]),
        ("odd-f", [4, 5, 32]),
        ("odd-c", [4, 5, 3]),
        ("planar", [32, 4, 6]),
    ] {
        let zeros = vec![0.0; shape.iter().product()];
        save(&folder, &format!("{name}.npy"), &shape, DType::F32, zeros);
    }
    fs::write(folder.path().join("short.bin"), [0; 100]).unwrap();
    let mut weights = Weights::seeded(1);
    weights.tensors.push(weights.tensors[1].clone());
    weights.tensors[32].name = "mlp.1.down_bias\x1b".into();
    save_tensors(&folder.path().join("extra.safetensors"), &weights);
    weights.tensors.pop();
    weights.tensors[28].layout = Layout::Matrix(64, 128);
    save_tensors(&folder.path().join("turned.safetensors"), &weights);
    weights.tensors.remove(1);
    save_tensors(&folder.path().join("lacking.safetensors"), &weights);

    for (arguments, cause) in [
        ("--size 7x8", "width must be even"),
        ("--size 99999999x99999998", "to 16384"),
        ("--size 8", "two whole numbers"),
        ("--shift 1,0", "0, 2, 4 or 6"),
        ("--features f.npy", "--colour"),
        ("--features odd-f.npy --colour odd-c.npy", "width must be even"),
        ("--features f.npy --colour odd-c.npy", "heights and widths must agree"),
        ("--features planar.npy --colour c.npy", "height × width × 32"),
        ("--features f.npy --colour f.npy", "height × width × 3 or 4"),
        ("--features absent.npy --colour c.npy", "absent.npy"),
        ("--weights short.bin", "54560 bytes"),
        ("--weights turned.safetensors", "merge.weight must have shape [128, 64], not [64, 128]"),
        ("--weights turned.safetensors", "every matrix is inputs × outputs"),
        ("--weights turned.safetensors", "and the 16 square ones"),
        ("--weights extra.safetensors", r#"no use for "mlp.1.down_bias\u{1b}""#),
        ("--weights lacking.safetensors", "embed.0.bias"),
    ] {
        let message = window(&folder, &format!("{arguments} --out out")).unwrap_err();
        assert!(message.contains(cause), "{arguments}: {message}");
        assert!(!folder.path().join("out").exists());
    }
    assert!(window(&folder, "--out f.npy").unwrap_err().contains("as a folder"));
}

fn contents(folder: &TempDir) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    entries.map(|it| it.unwrap().into_path()).map(|it| (it.clone(), fs::read(it).ok())).collect()
}

#[test]
fn no_output_takes_the_place_of_an_input_or_of_another_output() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    window(&folder, "--size 4x2 --no-check --out first").unwrap();
    fs::write(path("w.bin"), *Weights::seeded(1).pack()).unwrap();
    fs::hard_link(path("w.bin"), path("hard.json")).unwrap();
    fs::create_dir(path("second")).unwrap();
    symlink("first/gated.npy", path("soft.json")).unwrap();
    symlink("../w.bin", path("second/pooled.png")).unwrap();

    let before = contents(&folder);
    let inputs = "--features first/arena.npy --colour first/gated.npy --weights w.bin --no-check";
    for (outputs, cause) in [
        (
            "--record first/arena.npy",
            r#"--record would overwrite "first/arena.npy", a file of --features"#,
        ),
        ("--record soft.json", "a file of --colour"),
        ("--record hard.json", "a file of --weights"),
        ("--out second/../first", r#"--out would overwrite "first/arena.npy""#),
        ("--out second --png", r#"--out would overwrite "w.bin""#),
        ("--out second --record ./second/merged.npy", "a file of --out"),
    ] {
        let message = window(&folder, &format!("{inputs} {outputs}")).unwrap_err();
        assert!(message.contains(cause) && contents(&folder) == before, "{outputs}: {message}");
    }
    window(&folder, &format!("{inputs} --out second --record second/record.json")).unwrap();
}

#[test]
fn outputs_appear_together_or_not_at_all() {
    let folder = TempDir::new().unwrap();
    window(&folder, "--size 4x2 --no-check --out out --record record.json").unwrap();
    fs::set_permissions(folder.path().join("out/pooled.npy"), PermissionsExt::from_mode(0o444))
        .unwrap();
    let before = contents(&folder);
    let message = window(&folder, "--size 6x2 --no-check --out out --record record.json");
    assert!(message.unwrap_err().contains("read-only") && contents(&folder) == before);
}
