//! Decides where each module's PTX comes from, and writes the table of it.

use crate::compile::Compiler;
use crate::module::{self, Module};
use crate::stamp::{Stamp, sha256};
use crate::{Build, cargo, files, nvptx, ptx};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, iter};

const MODE: &str = "WIDEROW_PTX";

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ordinary,
    Skip,
    Refresh,
    Check,
}

pub fn run(build: &Build) -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("this is not a build script")?);
    for target in nvptx::TARGETS {
        println!("cargo::rustc-check-cfg=cfg({target})");
    }
    if nvptx::is_nested() {
        // With nothing else named, Cargo would watch the whole package.
        println!("cargo::rerun-if-env-changed=TARGET");
        return write_table(&out, &[]);
    }
    println!("cargo::rerun-if-env-changed={MODE}");
    let mode = match env::var(MODE).unwrap_or_default().as_str() {
        "" => Mode::Ordinary,
        "skip" => Mode::Skip,
        "refresh" => Mode::Refresh,
        "check" => Mode::Check,
        other => bail!("{MODE} must be `skip`, `refresh` or `check`, not `{other}`"),
    };

    let mut watched = BTreeSet::new();
    let modules = if build.folder.join("Cargo.toml").is_file() {
        from_sources(build, mode, &work_folder(&out), &mut watched)?
    } else {
        without_sources(build, mode, &mut watched)?
    };
    // Cargo would run the script on every build for a path that does not exist.
    for path in watched.iter().filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    write_table(&out, &modules)
}

fn from_sources(
    build: &Build,
    mode: Mode,
    work: &Path,
    watched: &mut BTreeSet<PathBuf>,
) -> Result<Vec<Module>> {
    let folder = files::canonical(&build.folder);
    let names = match &build.modules {
        Some(names) => names.clone(),
        None => vec![cargo::package_name(&folder)?],
    };
    let shipped = build.shipped.as_deref();
    let cache = cache_folder(work, &folder)?;
    let places: Vec<&Path> = match mode {
        Mode::Ordinary | Mode::Skip => shipped.into_iter().chain([&*cache]).collect(),
        Mode::Refresh => vec![&cache],
        Mode::Check => vec![],
    };

    // Build scripts run side by side, and take turns here until `turn` is dropped.
    fs::create_dir_all(work)?;
    let turn = File::create(work.join("lock"))?;
    turn.lock()?;
    let work = files::canonical(work);

    let mut compiler = None;
    let (mut modules, mut skipped) = (Vec::new(), Vec::new());
    for name in &names {
        watched.extend(shipped.into_iter().flat_map(|shipped| module::paths(shipped, name)));
        let settings = build.settings(name);
        let mut holds = |stamp: &Stamp| {
            // A stale stamp's files are watched too, so that undoing an edit brings it back.
            watched.extend(stamp.inputs(&folder));
            stamp.holds(&folder, &settings)
        };
        if let Some(module) = places.iter().find_map(|it| Module::load(it, name, &mut holds)) {
            modules.push(module);
        } else if mode == Mode::Skip {
            skipped.push(name.as_str());
        } else {
            let compiler = match &mut compiler {
                Some(compiler) => compiler,
                none => none.insert(Compiler::new(build, &folder, &work)?),
            };
            let module = compiler.compile(name)?;
            module.save(&cache)?;
            watched.extend(module.stamp.inputs(&folder));
            modules.push(module);
        }
    }
    if !skipped.is_empty() {
        println!("cargo::warning={MODE}=skip: no GPU can run {}", skipped.join(", "));
    }
    if let (Some(shipped), Mode::Refresh | Mode::Check) = (shipped, mode) {
        reconcile(shipped, mode, &modules)?;
    }
    Ok(modules)
}

/// Brings the shipped folder up to date, or fails if it is not.
fn reconcile(shipped: &Path, mode: Mode, modules: &[Module]) -> Result<()> {
    let mut differing = modules.iter().filter(|module| !module.is_in(shipped));
    if mode == Mode::Refresh {
        return differing.try_for_each(|module| module.save(shipped));
    }
    let names: Vec<_> = differing.map(|module| module.name.as_str()).collect();
    ensure!(
        names.is_empty(),
        "{}/ does not match the kernels of {}: run `{MODE}=refresh cargo check -p {}`",
        shipped.display(),
        names.join(", "),
        env::var("CARGO_PKG_NAME")?
    );
    Ok(())
}

fn without_sources(
    build: &Build,
    mode: Mode,
    watched: &mut BTreeSet<PathBuf>,
) -> Result<Vec<Module>> {
    let absent = format!("there is no kernel crate in {}", build.folder.display());
    let (Some(shipped), Mode::Ordinary | Mode::Skip) = (&build.shipped, mode) else {
        bail!(absent);
    };
    let names = build.modules.clone().unwrap_or_else(|| module::names(shipped));
    ensure!(
        build.modules.is_some() || names.len() == 1,
        "{absent}, and {}/ does not hold exactly one module",
        shipped.display()
    );
    watched.extend(names.iter().flat_map(|name| module::paths(shipped, name)));
    let load = |name: &String| {
        Module::load(shipped, name, |_| true).with_context(|| {
            format!("{absent}, and `{name}` in {}/ is missing or damaged", shipped.display())
        })
    };
    names.iter().map(load).collect()
}

/// Beside the folders of Cargo's profiles, so that checks, tests and builds share the work. Those
/// folders themselves are locked while a build script runs.
fn work_folder(out: &Path) -> PathBuf {
    let scripts = out.ancestors().find(|folder| folder.ends_with("build"));
    scripts.and_then(|scripts| scripts.ancestors().nth(2)).unwrap_or(out).join("ptx-build")
}

/// Where earlier builds of this crate are kept. Its name covers what a stamp leaves out so that
/// shipped PTX serves everyone: the compiler at hand, and the workspace's manifest.
fn cache_folder(work: &Path, folder: &Path) -> Result<PathBuf> {
    let manifests = folder.ancestors().skip(1).map(|above| above.join("Cargo.toml"));
    let key: String = iter::once(format!("{}\0{}", folder.display(), cargo::ask_rustc("-V")?))
        .chain(manifests.filter_map(|path| fs::read_to_string(path).ok()))
        .collect();
    Ok(work.join("modules").join(&sha256(key.as_bytes())[..16]))
}

fn write_table(out: &Path, modules: &[Module]) -> Result<()> {
    let mut table = String::from("&[\n");
    for Module { name, parts, .. } in modules {
        for part in parts {
            let path = format!("ptx/{}/{name}.ptx.gz", part.target);
            files::write(&out.join(&path), &part.gzip)?;
            let kernels: Vec<_> = ptx::entries(&part.text).map(|(kernel, _)| kernel).collect();
            writeln!(
                table,
                "    ::widerow_engine::Ptx {{ module: {name:?}, capability: {}, \
                 kernels: &{kernels:?}, \
                 gzip: include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{path}\")) }},",
                part.target.capability
            )?;
        }
    }
    files::write(&out.join("ptx.rs"), table + "]\n")
}
