//! A record that is being written: its phases, and the ledger that they are charged to.

use super::archive::SOURCES;
use super::ledger::{Attempt, Ending, Ledger};
use super::names::{CHECKSUMS, LEDGER, PARTIAL, RAW, RUN, RUNNING};
use super::run::Run;
use super::store::{self, Folder, Named};
use crate::measure::console::notice;
use crate::measure::memory;
use anyhow::{Context, Result, bail, ensure};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, File, TryLockError};
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};
use std::{mem, thread};

/// How often [`RUNNING`] is brought up to date.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// How long a phase has, after its deadline, to stop by itself.
const GRACE: Duration = Duration::from_secs(2);

/// A record, locked against other writers. It reads as a [`Folder`].
pub struct Study {
    folder: Folder,
    _lock: File,
}

/// What a running phase is given.
pub struct Phase {
    /// The end of its own limit or of the study's budget, whichever comes first.
    pub deadline: Instant,
    number: usize,
    start: Instant,
    attempt: Attempt,
    raw: Mutex<Vec<Named>>,
}

pub fn now_utc() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

impl Phase {
    /// Keeps a tool's output, whether or not the phase succeeds. Returns its name in the record.
    pub fn keep(&self, name: &str, bytes: impl Into<Vec<u8>>) -> String {
        let name = format!("{RAW}{:03}-{name}", self.number);
        self.raw.lock().unwrap_or_else(PoisonError::into_inner).push((name.clone(), bytes.into()));
        name
    }

    fn attempt(&self, ending: Ending) -> Attempt {
        let elapsed_ms = self.start.elapsed().as_millis() as u64;
        Attempt { elapsed_ms, ending, ..self.attempt.clone() }
    }

    /// Updates the `running` file in place, which works on a full disk too.
    fn write_heartbeat(&self, running: &File) -> Result<()> {
        let note = serde_json::to_vec(&(self.number, self.attempt(Ending::Interrupted)))?;
        Ok(running.write_all_at(&note, 0)?)
    }
}

impl Study {
    /// Starts a record in a folder that is new or empty, charged with a parent's attempts.
    pub fn create(path: &Path, run: &Run, parent: Option<&Folder>) -> Result<Self> {
        let mut ledger = Ledger::default();
        if let Some(parent) = parent {
            let Run { started_utc, .. } = parent.read(RUN)?;
            ledger = parent.ledger()?;
            for attempt in &mut ledger.attempts {
                attempt.parent.get_or_insert_with(|| started_utc.clone());
            }
        }
        Self::create_with(path, &[store::json(RUN, run)?, store::json(LEDGER, &ledger)?])
    }

    pub(super) fn create_with(path: &Path, files: &[Named]) -> Result<Self> {
        let cannot = || format!("cannot use {} for the record", path.display());
        fs::create_dir_all(path).with_context(cannot)?;
        let study = Self { _lock: lock(path)?, folder: Folder::empty(path) };
        // A run that was killed before its first commit leaves only these.
        let first_files = || files.iter().map(|(name, _)| name.as_str()).chain([CHECKSUMS]);
        for entry in fs::read_dir(path).with_context(cannot)? {
            let name = entry?.file_name();
            ensure!(
                first_files().any(|file| name == *format!("{file}{PARTIAL}")),
                "{} already holds another run or other files; give a new or empty folder. A sweep \
                 that was cut short continues with `sweep --resume`",
                path.display()
            );
        }
        study.recover()?;
        study.commit(files)?;
        Ok(study)
    }

    /// Opens a record to add to it, and settles whatever a killed process left unfinished.
    pub fn open(path: &Path) -> Result<Self> {
        let study = Self { _lock: lock(path)?, folder: Folder::open(path)? };
        // Any folder may have a `SHA256SUMS`. Recovery deletes files, so first make sure of a
        // record.
        let is_record = [RUN, LEDGER].iter().all(|name| study.holds(&format!("{name}.json")));
        ensure!(is_record, "{} is no record: it lacks {RUN}.json or {LEDGER}.json", path.display());
        study.recover()?;
        if path.join(RUNNING).exists() {
            study.commit(&[store::json(LEDGER, &study.ledger()?)?])?;
            fs::remove_file(path.join(RUNNING))?;
        }
        Ok(study)
    }

    /// The result of a phase: read back if it has finished, or else made by `work` and stored as
    /// `NAME.json`. Either ending is charged to the ledger, and a failed phase may be tried again.
    ///
    /// `work` should stop at [`Phase::deadline`]. Nothing can interrupt a hung kernel, so shortly
    /// after that the failure is recorded and the whole process exits.
    pub fn phase<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        limit: Duration,
        work: impl FnOnce(&Phase) -> Result<T>,
    ) -> Result<T> {
        if let Some(finished) = self.find(name)? {
            return Ok(finished);
        }
        let (phase, running) = self.begin(name, limit)?;
        let outcome = thread::scope(|scope| {
            let (_working, stopped) = mpsc::channel();
            let (phase, running) = (&phase, &running);
            memory::spawn(scope, move || self.watch(phase, running, stopped))?;
            work(phase)
        });
        let stored = outcome.and_then(|data| {
            self.end(&phase, Ending::Finished, vec![store::json(name, &data)?]).map(|()| data)
        });
        stored.map_err(|error| {
            self.fail(&phase, &format!("{error:#}"));
            error.context(format!("{name} failed"))
        })
    }

    /// Writes files that are no phase's result, such as the report.
    pub fn write(&self, files: &[Named]) -> Result<()> {
        self.commit(files)
    }

    /// Stores or replaces `NAME.json`, without an entry in the ledger.
    pub(super) fn replace(&self, name: &str, data: &impl Serialize) -> Result<()> {
        self.commit(&[store::json(name, data)?])
    }

    fn begin(&self, name: &str, limit: Duration) -> Result<(Phase, File)> {
        let ledger = self.ledger()?;
        let allowed = limit.min(ledger.remaining().saturating_sub(GRACE + 2 * HEARTBEAT));
        ensure!(!allowed.is_zero(), "{name} cannot start: {ledger}");
        if !self.holds(&SOURCES.0) {
            self.commit(std::slice::from_ref(&SOURCES))?;
        }
        let attempt = Attempt {
            phase: name.to_owned(),
            parent: None,
            started_utc: now_utc(),
            elapsed_ms: 0,
            ending: Ending::Interrupted,
            sources: SOURCES.0.clone(),
            raw: Vec::new(),
        };
        // Charge an attempt whose ending could not be written, before its `running` file is
        // replaced.
        let path = self.path().join(RUNNING);
        if path.exists() {
            self.replace(LEDGER, &ledger)?;
        }
        let (number, start) = (ledger.attempts.len(), Instant::now());
        let phase =
            Phase { deadline: start + allowed, number, start, attempt, raw: Mutex::default() };
        let running = File::create(&path).map_err(Into::into);
        let running = running.and_then(|file| phase.write_heartbeat(&file).map(|()| file));
        Ok((phase, running.with_context(|| format!("cannot write {}", path.display()))?))
    }

    fn watch(&self, phase: &Phase, running: &File, stopped: Receiver<()>) {
        while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            // A missed heartbeat matters only after a kill, and the next one makes up for it.
            let _ = phase.write_heartbeat(running);
            if Instant::now() > phase.deadline + GRACE {
                let allowed = (phase.deadline - phase.start).as_secs_f64();
                let error = format!("it was stopped, being past the {allowed:.1} s left to it");
                self.fail(phase, &error);
                notice!("error: {} failed: {error}", phase.attempt.phase);
                // SAFETY: it only ends the process. Exit handlers could wait for a hung kernel.
                unsafe { libc::_exit(1) };
            }
        }
    }

    fn fail(&self, phase: &Phase, error: &str) {
        let error = error.replace(&self.path().join("").display().to_string(), "");
        // If this cannot be written either, the `running` file stays and is charged later.
        let _ = self.end(phase, Ending::Failed { error }, Vec::new());
    }

    fn end(&self, phase: &Phase, ending: Ending, mut files: Vec<Named>) -> Result<()> {
        let raw = mem::take(&mut *phase.raw.lock().unwrap_or_else(PoisonError::into_inner));
        let names = raw.iter().map(|(name, _)| name.clone()).collect();
        let mut ledger: Ledger = self.read(LEDGER)?;
        ledger.attempts.truncate(phase.number);
        ledger.attempts.push(Attempt { raw: names, ..phase.attempt(ending) });
        files.extend(raw);
        files.push(store::json(LEDGER, &ledger)?);
        self.commit(&files)?;
        Ok(fs::remove_file(self.path().join(RUNNING))?)
    }
}

impl Folder {
    /// Every attempt, with the one that a killed process was making.
    pub fn ledger(&self) -> Result<Ledger> {
        let mut ledger: Ledger = self.read(LEDGER)?;
        // An empty `running` file belongs to an attempt that had not begun.
        let note = fs::read(self.path().join(RUNNING)).unwrap_or_default();
        if let Ok((number, mut attempt)) = serde_json::from_slice::<(usize, Attempt)>(&note)
            && number == ledger.attempts.len()
        {
            attempt.elapsed_ms += HEARTBEAT.as_millis() as u64;
            ledger.attempts.push(attempt);
        }
        Ok(ledger)
    }
}

impl Deref for Study {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

fn lock(path: &Path) -> Result<File> {
    let folder = File::open(path).with_context(|| format!("{} is no record", path.display()))?;
    // The lock of a process that has just been killed takes a moment to go.
    for _ in 0..100 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            locked => return Ok(locked.map(|()| folder)?),
        }
    }
    bail!("another widerow is writing to {}", path.display())
}
