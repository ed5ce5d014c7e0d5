//! The call to rustc's NVPTX back end, which a usable release of `cuda_builder` would replace.

use crate::cargo::{self, Report};
use crate::files;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fmt};

/// A generation of cards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub capability: u32,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "sm_{}", self.capability)
    }
}

/// The baseline first.
pub const TARGETS: [Target; 2] = [Target { capability: 80 }, Target { capability: 90 }];

const TRIPLE: &str = "nvptx64-nvidia-cuda";

/// Is set within a nested build, to a value that no other build has.
const NESTED: &str = "WIDEROW_NESTED_BUILD";

/// rustc emits `mul.rn`, `add.rn` and `div.rn`, which ptxas never contracts or approximates, so
/// no flag is needed for that.
const FLAGS: [&str; 12] = [
    // The oldest ISA that has `st.async`, so that drivers from 530 on will do.
    "-Ctarget-feature=+ptx81",
    "-Zunstable-options",
    "-Cpanic=immediate-abort",
    // Jump threading can clone a barrier into both arms of a branch (rust-lang/rust#137086).
    "-Zmir-enable-passes=-JumpThreading",
    // An array stays in registers only if every loop over it is unrolled.
    "-Cllvm-args=-unroll-threshold=100000",
    // Loops of unknown length are left as written, which keeps the PTX small.
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-allow-peeling=false",
    // A call passes arrays through local memory, so every function is inlined, however large.
    "-Zcross-crate-inline-threshold=always",
    "-Cllvm-args=-inline-threshold=1000000",
    "-Cllvm-args=-inlinehint-threshold=1000000",
    "-Cllvm-args=-inlinecold-threshold=1000000",
    "-Cllvm-args=-inline-cold-callsite-threshold=1000000",
];

/// For the kernel crate alone.
const CRATE_FLAGS: [&str; 1] = ["-Zcrate-attr=feature(abi_ptx)"];

/// Overrides the workspace's release profile, which is tuned for the host.
const PROFILE: [&str; 7] = [
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "debug=false",
    "debug-assertions=false",
    "overflow-checks=false",
    "incremental=false",
];

/// What a stamp must know of how kernels are compiled.
pub fn settings() -> Vec<String> {
    let options = [&FLAGS[..], &CRATE_FLAGS, &PROFILE].concat().into_iter().map(String::from);
    options.chain(TARGETS.map(|target| target.to_string())).collect()
}

/// Whether the running build script is itself part of a build for the GPU.
pub fn is_nested() -> bool {
    env::var_os(NESTED).is_some() || env::var("TARGET").is_ok_and(|target| target == TRIPLE)
}

/// The folder of the standard library's source, from which `core` is compiled.
pub fn rust_source() -> Result<PathBuf> {
    // Cargo takes this variable in place of the rustup component.
    let library = match env::var_os("__CARGO_TESTS_ONLY_SRC_ROOT") {
        Some(library) => library.into(),
        None => Path::new(cargo::ask_rustc("--print=sysroot")?.trim())
            .join("lib/rustlib/src/rust/library"),
    };
    ensure!(
        library.join("core").is_dir(),
        "compiling edited kernels needs Rust's source: run `rustup component add rust-src`"
    );
    Ok(files::canonical(library))
}

pub enum Output<'a> {
    Ptx,
    /// LLVM's IR, with line tables for these packages.
    LocatedIr(&'a [&'a str]),
}

/// One module to compile.
pub struct Job<'a> {
    pub folder: &'a Path,
    /// The only feature to turn on, in place of the default ones.
    pub feature: Option<&'a str>,
    pub variables: Vec<(&'a str, OsString)>,
    /// Holds a Cargo target folder for each target. The caller must have it to itself.
    pub work: &'a Path,
}

impl Job<'_> {
    pub fn run(&self, target: Target, output: Output) -> Result<(String, Report)> {
        let target_folder = self.work.join(target.to_string());
        let emitted = target_folder.join("emitted");
        files::remove(&emitted)?;

        let mut command = cargo::tool("CARGO")?;
        command
            .args(["rustc", "--quiet", "--color=never", "--message-format=json", "--release"])
            .args(["--lib", "--crate-type=staticlib", "-Zbuild-std=core", "--target", TRIPLE])
            // Stamps go by contents, so Cargo must not go by modification times.
            .arg("-Zchecksum-freshness")
            .arg("--manifest-path")
            .arg(self.folder.join("Cargo.toml"))
            .arg("--target-dir")
            .arg(&target_folder)
            .args(PROFILE.map(|setting| format!("--config=profile.release.{setting}")));
        if let Some(feature) = self.feature {
            command.args(["--no-default-features", "--features", feature]);
        }
        let kind = match output {
            Output::Ptx => "asm",
            Output::LocatedIr(packages) => {
                // Package by package, so that `core` need not be compiled again.
                command.args(packages.iter().map(|name| {
                    format!("--config=profile.release.package.'{name}'.debug='line-tables-only'")
                }));
                "llvm-ir"
            }
        };
        command.arg("--").args(CRATE_FLAGS).arg(format!("--emit={kind}={}", emitted.display()));
        // Cargo knows nothing of the emitted file, and would not remake it for a crate that it
        // finds fresh. Reading a variable that always changes keeps this one crate from being so.
        command.arg(format!("-Zcrate-attr=doc=env!({NESTED:?})"));
        command.env(NESTED, SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string());

        // These describe the host's build, and would mislead the nested build's scripts.
        for (name, _) in env::vars_os() {
            let starts = |prefix| name.to_string_lossy().starts_with(prefix);
            if starts("CARGO_FEATURE_") || starts("CARGO_CFG_") {
                command.env_remove(&name);
            }
        }
        let flags = format!("{}\x1f-Ctarget-cpu={target}\x1f--cfg={target}", FLAGS.join("\x1f"));
        command
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_BUILD_BUILD_DIR", &target_folder)
            .env("RUSTC_BOOTSTRAP", "1")
            // Clippy and editors put wrappers here that generate no code.
            .envs([("RUSTC_WRAPPER", ""), ("RUSTC_WORKSPACE_WRAPPER", "")])
            .envs(self.variables.iter().cloned());

        let report = Report::of(&mut command, TRIPLE)
            .with_context(|| format!("the kernels do not compile for {target}"))?;
        Ok((files::read_text(&emitted)?, report))
    }
}
