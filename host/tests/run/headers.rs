//! Headers that NumPy and safetensors read, though they write them otherwise.

use crate::{Folder, npy_header, safetensors};
use widerow::f16;

const VALUES: [f32; 2] = [1.5, -2.0];

fn little_f32() -> Vec<u8> {
    VALUES.map(f32::to_le_bytes).concat()
}

#[test]
fn every_spelling_of_a_type() {
    let folder = Folder::new();
    for (descriptors, data) in [
        ("f4 =f4 |f4 f =f float32 single", VALUES.map(f32::to_ne_bytes).concat()),
        ("<f4 <f", little_f32()),
        (">f4 >f", VALUES.map(f32::to_be_bytes).concat()),
        ("f2 =f2 e float16 half", VALUES.map(|x| f16::from_f32(x).to_ne_bytes()).concat()),
        ("f8 =f8 d float64 double float", VALUES.map(|x| f64::from(x).to_ne_bytes()).concat()),
    ] {
        for descriptor in descriptors.split(' ') {
            let header = npy_header(&format!("'{descriptor}'"), "False", "(2,)");
            folder.write("x.npy", &[&header[..], &data].concat());
            assert_eq!(folder.values("x.npy"), VALUES, "{descriptor}");
        }
    }
}

#[test]
fn any_padding_and_any_way_of_writing_the_dictionary() {
    let folder = Folder::new();
    let usual = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2), }";
    for text in [
        usual.into(),
        format!("{usual}{}\n", " ".repeat(8000)),
        format!("{usual}{}\n", " ".repeat(1 << 20)),
        format!("{usual}\n{}", " ".repeat(50)),
        format!(" {usual}\t\r\n\n\n"),
        format!("{usual} # it's (padded\n"),
        "{\n  \"shape\": (1,2),\n  \"fortran_order\":False,\n  \"descr\": \"<f4\"\n}\n".into(),
        "{u'descr': u'<f4', u'fortran_order': False, u'shape': (1L, 2L)}\n".into(),
    ] {
        let length = (text.len() as u32).to_le_bytes();
        let start = [b"\x93NUMPY\x02\x00", &length[..], text.as_bytes()].concat();
        folder.write("x.npy", &[start, little_f32()].concat());
        let found = (folder.load("x.npy").shape().to_vec(), folder.values("x.npy"));
        assert_eq!(found, (vec![1, 2], VALUES.into()), "{}", text.trim());
    }
    let padded = r#"  {"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}}  "#;
    folder.write("x.safetensors", &safetensors(padded, &little_f32()));
    assert_eq!(folder.values("x.safetensors"), VALUES);
}
