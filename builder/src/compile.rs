//! Turns a module's sources into checked and stamped PTX.

use crate::cargo::{self, Package, Report};
use crate::diagnose::Faults;
use crate::module::Module;
use crate::nvptx::{self, Job, Output, TARGETS};
use crate::stamp::Stamp;
use crate::{Build, files, ptx};
use anyhow::{Result, bail};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{panic, thread};

pub struct Compiler<'a> {
    build: &'a Build,
    folder: &'a Path,
    work: &'a Path,
    rust_source: PathBuf,
    /// Cargo's copy of that crate, if its atomics are mounted.
    cuda_std: Option<PathBuf>,
}

impl<'a> Compiler<'a> {
    /// Prepares to compile the crate in `folder`, keeping intermediate files in `work`.
    pub fn new(build: &'a Build, folder: &'a Path, work: &'a Path) -> Result<Self> {
        let rust_source = nvptx::rust_source()?;
        let cuda_std = build.mounts_atomics.then(|| cargo::dependency_folder(folder, "cuda_std"));
        Ok(Self { build, folder, work, rust_source, cuda_std: cuda_std.transpose()? })
    }

    pub fn compile(&self, name: &str) -> Result<Module> {
        let job = Job {
            folder: self.folder,
            feature: self.build.modules.is_some().then_some(name),
            variables: self.variables()?,
            work: self.work,
        };
        loop {
            let started = SystemTime::now();
            let compiled = in_parallel(TARGETS, |target| job.run(target, Output::Ptx))?;
            let (texts, reports): (Vec<_>, Vec<_>) = compiled.into_iter().unzip();
            let texts = ptx::tidy::modules(&texts);
            self.check(name, &job, &texts, &reports)?;

            let sources: Vec<_> = reports.iter().flat_map(|report| self.sources(report)).collect();
            let locked: Vec<_> = (reports.iter().flat_map(|report| self.packages(report)))
                .filter(|package| package.reaches_gpu && !package.is_local)
                .map(|package| package.name.as_str())
                .collect();
            let stamp = Stamp::new(self.folder, self.build.settings(name), &sources, &locked);
            // A file saved meanwhile would give the old PTX the new source's hash.
            if !sources.iter().any(|path| changed_since(started, path)) {
                return Module::new(name, stamp, texts);
            }
        }
    }

    fn variables(&self) -> Result<Vec<(&str, OsString)>> {
        let plain = self.build.variables.iter().map(|(name, value)| (&**name, value.into()));
        let lazy = self.build.lazy_variables.iter().map(|(name, it)| (&**name, (**it).clone()));
        let mut variables: Vec<_> = plain.chain(lazy).collect();
        if let Some(cuda_std) = &self.cuda_std {
            let source = cuda_std.join("src/atomic/intrinsics.rs");
            let mount = self.work.join("cuda_std_atomics.rs");
            files::write(&mount, format!("#[path = {source:?}]\npub mod atomics;\n"))?;
            variables.push(("WIDEROW_CUDA_STD_ATOMICS", mount.into()));
        }
        Ok(variables)
    }

    /// Fails if a kernel breaks a rule, after compiling it again to learn which line does.
    fn check(&self, name: &str, job: &Job, texts: &[String], reports: &[Report]) -> Result<()> {
        let may_contract = self.build.may_contract.contains(name);
        let failures = (TARGETS.into_iter().zip(texts).zip(reports))
            .map(|((target, text), report)| (target, Faults::find(text, may_contract), report))
            .filter(|(_, faults, _)| !faults.is_empty());
        let Self { folder, rust_source, .. } = self;
        let names: Vec<_> = (reports.iter().flat_map(|report| self.packages(report)))
            .filter(|package| package.reaches_gpu)
            .map(|package| package.name.as_str())
            .collect();
        let located = in_parallel(failures, |(target, mut faults, report)| {
            if faults.can_be_located() {
                let (ir, _) = job.run(target, Output::LocatedIr(&names))?;
                let is_own = |file: &Path| {
                    report.owner(file).is_some_and(|package| package.folder == *folder)
                };
                faults = faults.locate(&ir, is_own, |file| file.starts_with(rust_source));
            }
            Ok(faults)
        })?;
        if let Some(faults) = located.into_iter().reduce(Faults::merge) {
            bail!("module `{name}` is not fit for a GPU:{faults}");
        }
        // A function between two entries would be taken for part of the first.
        let mut lines = texts.iter().flat_map(|text| text.lines());
        if let Some(function) = lines.find(|line| line.contains(".func ")) {
            bail!("module `{name}` exports a function that is not a kernel: {function}");
        }
        Ok(())
    }

    /// All but the standard library, which goes with the toolchain, and the builder, for which the
    /// stamp has its settings.
    fn packages<'r>(&self, report: &'r Report) -> impl Iterator<Item = &'r Package> {
        (report.packages.iter())
            .filter(|package| !package.folder.starts_with(&self.rust_source))
            .filter(|package| !is_builder(package))
    }

    /// The files to stamp. Generated and mounted ones are left out: their paths vary by machine.
    fn sources(&self, report: &Report) -> Vec<PathBuf> {
        let is_mounted = |file: &Path| self.cuda_std.iter().any(|it| file.starts_with(it));
        let read = (report.sources.iter())
            .filter(|file| file.is_file() && !file.starts_with(self.work) && !is_mounted(file))
            .filter(|file| !report.owner(file).is_some_and(is_builder))
            .cloned();
        let manifests = (self.packages(report).filter(|package| package.is_local))
            .map(|package| package.folder.join("Cargo.toml"));
        read.chain(manifests).chain(files::nearest(self.folder, "rust-toolchain.toml")).collect()
    }
}

fn is_builder(package: &Package) -> bool {
    package.name == env!("CARGO_PKG_NAME")
}

/// A time in the future comes from a wrong clock, and is no sign of an edit.
fn changed_since(start: SystemTime, file: &Path) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| (start..=SystemTime::now()).contains(&time))
}

fn in_parallel<Item: Send, Done: Send>(
    items: impl IntoIterator<Item = Item>,
    work: impl Fn(Item) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| panic::resume_unwind(panic))).collect()
    })
}
