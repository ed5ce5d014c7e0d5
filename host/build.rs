//! Embeds the PTX that only the command needs, and the workspace's sources, so that a record keeps
//! what its binary was made from.

use anyhow::Result;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};
use walkdir::WalkDir;

const PACKAGES: [&str; 8] = [
    "",
    "builder",
    "emulator",
    "engine",
    "gpu-kernels",
    "host",
    "oracle",
    "patches/find_cuda_helper",
];
const PARTS: [&str; 5] = ["Cargo.lock", "Cargo.toml", "build.rs", "rust-toolchain.toml", "src"];
const ENDINGS: [&str; 4] = ["css", "lock", "rs", "toml"];

fn main() -> Result<()> {
    let kernels = widerow_builder::Build::new("../gpu-kernels").cuda_std_atomics();
    kernels.modules(["probes", "protocol", "trials", "window_probes"]).shipped("../ptx").embed();

    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    let parts = PACKAGES.iter().flat_map(|package| PARTS.map(|it| root.join(package).join(it)));
    let mut table = String::from("&[\n");
    for part in parts.filter(|part| part.exists()) {
        println!("cargo::rerun-if-changed={}", part.display());
        for entry in WalkDir::new(part).sort_by_file_name() {
            let path = entry?.into_path();
            let known = path.extension().is_some_and(|it| ENDINGS.iter().any(|end| it == *end));
            if known && path.is_file() {
                writeln!(table, "({:?}, include_bytes!({path:?})),", path.strip_prefix(&root)?)?;
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), table + "]")?)
}
