//! Asks Cargo and rustc questions, and reads what Cargo reports of a build.

use crate::files;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A package that took part in a build.
pub struct Package {
    pub name: String,
    pub folder: PathBuf,
    /// Whether it is a path dependency, whose files can be edited.
    pub is_local: bool,
    /// Whether its code, or code that it generates as a macro, is compiled for the GPU.
    pub reaches_gpu: bool,
}

/// What a successful build was made of.
pub struct Report {
    pub packages: Vec<Package>,
    /// The files of all local packages that rustc read, or that a build script watches.
    pub sources: Vec<PathBuf>,
}

impl Report {
    /// Runs a build of a static library. Its error holds rustc's errors as rustc prints them.
    pub fn of(build: &mut Command, triple: &str) -> Result<Self> {
        let output = build.output().context("cannot run Cargo")?;
        let messages: Vec<Value> = (String::from_utf8_lossy(&output.stdout).lines())
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        let errors: String = (messages.iter().map(|line| &line["message"]))
            .filter(|message| message["level"].as_str().is_some_and(|it| it.starts_with("error")))
            .filter_map(|message| message["rendered"].as_str())
            .collect();
        ensure!(output.status.success(), "\n{errors}{}", String::from_utf8_lossy(&output.stderr));

        let artifacts = || messages.iter().filter(|line| line["reason"] == "compiler-artifact");
        let library = artifacts()
            .rfind(|artifact| artifact["target"]["crate_types"][0] == "staticlib")
            .and_then(|artifact| artifact["filenames"][0].as_str())
            .context("Cargo reported no library")?;
        Ok(Self {
            packages: artifacts().filter_map(|artifact| package(artifact, triple)).collect(),
            sources: prerequisites(&files::read_text(&Path::new(library).with_extension("d"))?),
        })
    }

    /// The package that a file is in. One package's folder may hold another's.
    pub fn owner(&self, file: &Path) -> Option<&Package> {
        (self.packages.iter().filter(|package| file.starts_with(&package.folder)))
            .max_by_key(|package| package.folder.as_os_str().len())
    }
}

fn package(artifact: &Value, triple: &str) -> Option<Package> {
    let id = artifact["package_id"].as_str()?;
    Some(Package {
        name: name_in(id)?.into(),
        folder: files::canonical(Path::new(artifact["manifest_path"].as_str()?).parent()?),
        is_local: id.starts_with("path+"),
        reaches_gpu: artifact["filenames"][0].as_str()?.contains(triple)
            || artifact["target"]["kind"][0] == "proc-macro",
    })
}

/// An ID is `URL#NAME@VERSION`, or `URL#VERSION` if the URL's path ends in the name.
fn name_in(id: &str) -> Option<&str> {
    let (url, fragment) = id.rsplit_once('#')?;
    match fragment.split_once('@') {
        Some((name, _)) => Some(name),
        None => url.split('?').next()?.rsplit('/').next(),
    }
}

/// The paths after the colon in a rule for Make, where a backslash escapes a space.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let paths = rule.split_once(": ").map_or("", |(_, paths)| paths).replace("\\ ", "\0");
    paths.split_ascii_whitespace().map(|path| files::canonical(path.replace('\0', " "))).collect()
}

/// The program that Cargo names to a build script in this variable.
pub fn tool(variable: &str) -> Result<Command> {
    Ok(Command::new(env::var_os(variable).with_context(|| format!("{variable} is not set"))?))
}

pub fn ask_rustc(question: &str) -> Result<String> {
    answer(tool("RUSTC")?.arg(question))
}

/// The name of the package in `folder`.
pub fn package_name(folder: &Path) -> Result<String> {
    if folder == files::canonical(env::var("CARGO_MANIFEST_DIR")?) {
        return Ok(env::var("CARGO_PKG_NAME")?);
    }
    let is_here = |manifest: &str| files::canonical(manifest).parent() == Some(folder);
    (metadata(folder, &["--no-deps"])?.iter())
        .find(|package| package["manifest_path"].as_str().is_some_and(is_here))
        .and_then(|package| Some(package["name"].as_str()?.into()))
        .with_context(|| format!("{} holds no package", folder.display()))
}

/// Where Cargo keeps a dependency of the workspace that `folder` is in.
pub fn dependency_folder(folder: &Path, name: &str) -> Result<PathBuf> {
    (metadata(folder, &[])?.iter())
        .find(|package| package["name"] == name)
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .map(files::canonical)
        .with_context(|| format!("{name} is not among the dependencies"))
}

fn metadata(folder: &Path, options: &[&str]) -> Result<Vec<Value>> {
    let mut command = tool("CARGO")?;
    command.args(["metadata", "--format-version=1", "--manifest-path"]);
    let text = answer(command.arg(folder.join("Cargo.toml")).args(options))?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&text)?["packages"].take())?)
}

fn answer(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_id_gives_the_name() {
        for id in [
            "path+file:///a/engine#0.1.0",
            "path+file:///a/folder#engine@0.1.0",
            "git+file:///a/engine?branch=b/c#0.1.0",
        ] {
            assert_eq!(name_in(id), Some("engine"), "{id}");
        }
    }

    #[test]
    fn a_prerequisite_may_hold_a_space() {
        let paths = prerequisites("/my\\ out/k.a: /my\\ crate/lib.rs /other/b.rs\n");
        assert_eq!(paths, ["/my crate/lib.rs", "/other/b.rs"].map(PathBuf::from));
    }
}
