//! Runs the child processes of one check in a scratch folder, keeps their output, and gives the
//! verdict.

use super::harness::CheckConfig;
use super::task::{CONFIG, FINDINGS, Task};
use crate::measure::memory;
use crate::study::record::Phase;
use crate::study::record::evidence::{Check, Checked, Finding, Verdict};
use crate::study::{machine, process};
use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Instant;
use std::{env, fs, io};
use tempfile::TempDir;

/// What the checks of one part share.
#[derive(Clone, Copy)]
pub struct PartContext<'a> {
    pub phase: &'a Phase,
    pub config: &'a CheckConfig,
    /// Set if a check ran out of memory. The part then fails with no verdict on the kernels.
    pub out_of_memory: &'a OnceLock<anyhow::Error>,
}

impl<'a> PartContext<'a> {
    pub fn runner(self, name: &str) -> Result<Runner<'a>> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        fs::write(scratch.path().join(CONFIG), serde_json::to_vec(self.config)?)?;
        let (context, name, start) = (self, name.to_owned(), Instant::now());
        let (version, commands, transcript, printed) = Default::default();
        Ok(Runner { context, name, start, scratch, version, commands, transcript, printed })
    }

    /// A check that needs no outside tool.
    pub fn run_without_tool<T: DeserializeOwned>(
        self,
        name: &str,
        task: Task,
    ) -> Result<Checked<T>> {
        let mut runner = self.runner(name)?;
        let ended = runner.exercise(&[], task);
        let findings = runner.findings();
        Ok(runner.conclude_with(ended, findings))
    }
}

pub struct Runner<'a> {
    context: PartContext<'a>,
    name: String,
    start: Instant,
    /// Every command runs here.
    scratch: TempDir,
    version: Option<String>,
    commands: Vec<String>,
    transcript: String,
    /// What the last command printed.
    pub printed: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} is not on the PATH")]
struct NotInstalled(String);

impl Runner<'_> {
    /// Runs `widerow exercise`, under the tool whose command line starts with `tool`, if any.
    pub fn exercise(&mut self, tool: &[&str], task: Task) -> Result<()> {
        if let Some(program) = tool.first() {
            self.run(&[program, "--version"])?;
            let mut lines = self.printed.lines();
            self.version = lines.rfind(|line| line.contains("ersion")).map(anonymise);
        }
        let own = env::current_exe().context("cannot find this program to start it again")?;
        let own = own.to_str().context("this program's path is not UTF-8")?;
        self.run(&[tool, &[own, "exercise", &task.to_string()]].concat())
    }

    /// Fails unless the command exits with status 0 by the phase's deadline.
    pub fn run(&mut self, words: &[&str]) -> Result<()> {
        match self.run_to_end(words) {
            Err(error) if memory::is_out_of_memory(&error) => {
                bail!("{:#}", self.context.out_of_memory.get_or_init(|| error))
            }
            ended => ended,
        }
    }

    fn run_to_end(&mut self, words: &[&str]) -> Result<()> {
        let (program, line) = (words[0], anonymise(&words.join(" ")));
        self.transcript += &format!("$ {line}\n");
        self.commands.push(line);
        self.printed.clear();
        let mut command = Command::new(program);
        command.args(&words[1..]).current_dir(self.scratch.path()).env("LC_ALL", "C");
        let finished = match process::run(&mut command, self.context.phase.deadline) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!(NotInstalled(program.to_owned()))
            }
            started => started.with_context(|| format!("cannot start {program}"))?,
        };
        self.printed = String::from_utf8_lossy(&[finished.stdout, finished.stderr].concat()).into();
        self.transcript += &anonymise(&self.printed);
        memory::check_child(&self.printed)?;
        let last = self.last_line();
        let status = finished.status;
        let status = status.with_context(|| format!("{program} ran out of time after: {last}"))?;
        ensure!(status.success(), "{program} ended with {status} after: {last}");
        Ok(())
    }

    pub fn last_line(&self) -> &str {
        self.printed.trim_end().lines().next_back().unwrap_or("no output")
    }

    pub fn holds(&self, file: &str) -> bool {
        self.scratch.path().join(file).exists()
    }

    /// The findings that the child process wrote before it ended.
    pub fn findings<T: DeserializeOwned>(&self) -> Vec<Finding<T>> {
        let bytes = fs::read(self.scratch.path().join(FINDINGS)).unwrap_or_default();
        serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect()
    }

    pub fn conclude(self, outcome: Result<()>) -> Check {
        let verdict = match outcome {
            Ok(()) => Verdict::Passed,
            Err(error) if error.is::<NotInstalled>() => {
                Verdict::Missing { reason: error.to_string() }
            }
            Err(error) => Verdict::Failed { reason: anonymise(&format!("{error:#}")) },
        };
        Check {
            output: self.context.phase.keep(&format!("{}.txt", self.name), self.transcript),
            name: self.name,
            version: self.version,
            commands: self.commands,
            elapsed_ms: self.start.elapsed().as_millis() as u64,
            verdict,
        }
    }

    /// As [`Self::conclude`], but it passes only with at least one finding and no failed one.
    pub fn conclude_with<T>(self, outcome: Result<()>, findings: Vec<Finding<T>>) -> Checked<T> {
        let outcome = outcome.and_then(|()| {
            ensure!(!findings.is_empty(), "no workload ran");
            findings.iter().try_for_each(|Finding { workload, verdict, .. }| match verdict {
                Verdict::Passed => Ok(()),
                Verdict::Failed { reason } | Verdict::Missing { reason } => {
                    bail!("{workload}: {reason}")
                }
            })
        });
        Checked { check: self.conclude(outcome), findings }
    }
}

/// The text with each absolute path cut down to its last name, and without this machine's name.
fn anonymise(text: &str) -> String {
    let hostname = machine::hostname().unwrap_or_default();
    let separates = |letter: char| letter.is_whitespace() || "\"'`()[]<>=,:;".contains(letter);
    let mut kept = String::new();
    for piece in text.split_inclusive(separates) {
        let (word, separator) = piece.split_at(piece.trim_end_matches(separates).len());
        kept += match word.strip_prefix('/').and_then(|path| path.rsplit('/').next()) {
            Some(name) if word.len() > 1 => name,
            _ if !word.is_empty() && word == hostname => "HOST",
            _ => word,
        };
        kept += separator;
    }
    kept
}
