//! Tiny crates in temporary folders, built by Cargo as a user's would be.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Stands for the engine: a dependency that reads the target's cfg and has the panic handler.
const ENGINE: &str = r#"#![no_std]
#![allow(unexpected_cfgs)]
pub fn divide(a: u32, b: u32) -> u32 {
    a / b
}
pub const TARGET: u32 = if cfg!(sm_90) { 9090 } else { 8080 };
pub struct Ptx {
    pub module: &'static str,
    pub capability: u32,
    pub kernels: &'static [&'static str],
    pub gzip: &'static [u8],
}
#[cfg(target_arch = "nvptx64")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
"#;

const PRINT_TABLE: &str = r#"
static PTX: &[widerow_engine::Ptx] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));
fn main() {
    for ptx in PTX {
        assert!(ptx.gzip.starts_with(&[0x1f, 0x8b]));
        println!("{} {} {}", ptx.module, ptx.capability, ptx.kernels.join(","));
    }
}
"#;

/// A kernel on one line, with a pointer `x` and a number `n`.
pub fn kernel(name: &str, body: &str) -> String {
    format!(
        "#[cfg(target_arch = \"nvptx64\")] #[unsafe(no_mangle)] unsafe extern \"ptx-kernel\" \
         fn {name}(x: *mut u32, n: u32) {{ unsafe {{ {body} }} }}\n"
    )
}

pub struct Fixture(TempDir);

impl Fixture {
    /// A package whose program prints its table. `build` is what follows `Build::` in its script.
    /// All fixtures share a target folder, so each needs a name of its own.
    pub fn new(name: &str, build: &str) -> Self {
        let fixture = Self(TempDir::with_prefix("kernel crate ").unwrap());
        let builder = env!("CARGO_MANIFEST_DIR");
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n\
             [dependencies]\nwiderow-engine.path = 'engine'\n\
             [build-dependencies]\nwiderow-builder.path = '{builder}'\n"
        );
        fixture.write("Cargo.toml", &manifest);
        fixture.write("build.rs", &format!("fn main() {{ widerow_builder::Build::{build}; }}"));
        fixture.write("src/main.rs", PRINT_TABLE);
        fixture.write("engine/Cargo.toml", "[package]\nname = 'widerow-engine'\nedition = '2024'");
        fixture.write("engine/src/lib.rs", ENGINE);
        fixture
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// Runs Cargo, and gives its output with its log, or on failure its log.
    pub fn cargo(&self, verb: &str, variables: &[(&str, &str)]) -> Result<[String; 2], String> {
        let output = Command::new(env!("CARGO"))
            .args([verb, "--offline", "--color=never"])
            .current_dir(self.0.path())
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("fixtures"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env_remove("WIDEROW_PTX")
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let [printed, log] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() { Ok([printed, log]) } else { Err(log) }
    }

    /// The embedded table, with a line for each module and target.
    pub fn table(&self, variables: &[(&str, &str)]) -> String {
        let [table, _] = self.cargo("run", variables).unwrap_or_else(|log| panic!("{log}"));
        table
    }

    /// The build script's errors, from a build that must fail.
    pub fn errors(&self, variables: &[(&str, &str)]) -> Vec<String> {
        let log = self.cargo("build", variables).unwrap_err();
        log.lines().filter_map(|line| Some(line.split_once("@0.0.0: ")?.1.into())).collect()
    }
}
