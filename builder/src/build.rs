//! What a build script asks for.

use crate::stamp::sha256;
use crate::{nvptx, ptx};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

type LazyValue = LazyLock<OsString, Box<dyn FnOnce() -> OsString>>;

/// Describes a kernel crate. [`embed`](Self::embed) then does the work.
///
/// ```no_run
/// widerow_builder::Build::new("gpu-kernels")
///     .modules(["softmax", "rms_norm"])
///     .shipped("ptx")
///     .embed();
/// ```
#[must_use = "nothing is built until `embed` is called"]
pub struct Build {
    pub(crate) folder: PathBuf,
    pub(crate) modules: Option<Vec<String>>,
    pub(crate) shipped: Option<PathBuf>,
    pub(crate) may_contract: BTreeSet<String>,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) lazy_variables: Vec<(String, LazyValue)>,
    pub(crate) mounts_atomics: bool,
}

impl Build {
    /// Takes the kernel crate's folder, relative to the package whose build script this is.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            modules: None,
            shipped: None,
            may_contract: BTreeSet::new(),
            variables: BTreeMap::new(),
            lazy_variables: Vec::new(),
            mounts_atomics: false,
        }
    }

    /// Names features of the kernel crate. Each is compiled alone, without the default features,
    /// so an edit recompiles only the modules that read the edited file.
    ///
    /// Otherwise the crate with its default features is one module, named after its package.
    pub fn modules(mut self, features: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.modules = Some(features.into_iter().map(Into::into).collect());
        self
    }

    /// Names a folder of PTX that is kept with the sources, so that users need not compile it.
    /// `WIDEROW_PTX=refresh` fills it with `NAME.sha256` and `sm_XX/NAME.ptx.gz` for each module.
    ///
    /// Build scripts may share the folder: each touches only its own modules' files. If the kernel
    /// crate is absent, as a nested one is after `cargo package`, the PTX is used as it is.
    pub fn shipped(mut self, folder: impl Into<PathBuf>) -> Self {
        self.shipped = Some(folder.into());
        self
    }

    /// Exempts these modules from [`ptx::Rule::Contraction`].
    pub fn allow_contraction(
        mut self,
        modules: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.may_contract.extend(modules.into_iter().map(Into::into));
        self
    }

    /// Sets a variable while kernels are compiled. A new value makes every module stale, which a
    /// variable that is merely inherited does not.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Sets a variable whose value is worked out only if something is compiled. No stamp can hold
    /// such a value, so it must not decide what the PTX is. A path on this machine is typical.
    pub fn env_with<Value: Into<OsString>>(
        mut self,
        name: impl Into<String>,
        value: impl FnOnce() -> Value + 'static,
    ) -> Self {
        self.lazy_variables.push((name.into(), LazyLock::new(Box::new(|| value().into()))));
        self
    }

    /// Makes `include!(env!("WIDEROW_CUDA_STD_ATOMICS"))` declare a module `atomics`, which is
    /// `src/atomic/intrinsics.rs` in Cargo's copy of `cuda_std`.
    ///
    /// Current Rust cannot compile the rest of that crate, so depend on it under `cfg(any())`.
    pub fn cuda_std_atomics(mut self) -> Self {
        self.mounts_atomics = true;
        self
    }

    /// Writes `$OUT_DIR/ptx.rs` and tells Cargo what to watch. On failure it prints `cargo::error`
    /// lines, with which Cargo fails the build once the script ends.
    pub fn embed(self) {
        if let Err(error) = crate::embed::run(&self) {
            for line in format!("{error:#}").lines() {
                println!("cargo::error={line}");
            }
        }
    }

    /// A hash of all that decides a module's PTX, apart from files.
    pub(crate) fn settings(&self, module: &str) -> String {
        let mut lines = nvptx::settings();
        lines.push(format!("tidying {}", ptx::tidy::VERSION));
        lines.push(format!("a feature {}", self.modules.is_some()));
        lines.push(format!("may contract {}", self.may_contract.contains(module)));
        lines.extend(self.variables.iter().map(|(name, value)| format!("{name}={value}")));
        sha256(lines.join("\0").as_bytes())
    }
}
