//! Child processes: each has a deadline, and none outlives the run.

use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::RwLock;
use std::time::{Duration, Instant};
use std::{ptr, thread};

const POLL: Duration = Duration::from_millis(5);

/// Held for reading while a child runs, so that [`kill_orphans`] does not take it for an orphan.
static CHILDREN: RwLock<()> = RwLock::new(());

pub struct Finished {
    /// None if it was killed at the deadline.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs a command until it ends or the deadline comes, when its whole process group is killed.
pub fn run(command: &mut Command, deadline: Instant) -> io::Result<Finished> {
    let _working = CHILDREN.read();
    // Files, because a pipe would stay open in any daemon that the command starts.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // Orphans become this process's children, and the child dies if this process is killed.
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` only sets a flag, and may be called between `fork` and `exec`.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let mut child = command.process_group(0).spawn()?;
    let mut status = child.try_wait()?;
    while status.is_none() && Instant::now() < deadline {
        thread::sleep(POLL);
        status = child.try_wait()?;
    }
    if status.is_none() {
        // SAFETY: the child has not been reaped, so the group is still its own.
        unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
        child.wait()?;
    }
    Ok(Finished { status, stdout: contents(stdout)?, stderr: contents(stderr)? })
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// Kills whatever the commands of [`run`] have left behind, and returns those programs' names.
pub fn kill_orphans() -> Result<Vec<String>> {
    // A tool's helper process may still be exiting, so each gets a second before it is killed.
    let grace_end = Instant::now() + Duration::from_secs(1);
    let (_alone, mut names) = (CHILDREN.write(), Vec::new());
    loop {
        let orphans = orphans().context("cannot list processes")?;
        if orphans.is_empty() {
            return Ok(names);
        }
        for (id, name) in orphans {
            // SAFETY: the process is an unreaped child of this one, so the number is still its own.
            unsafe {
                if libc::waitpid(id, ptr::null_mut(), libc::WNOHANG) == 0
                    && Instant::now() > grace_end
                {
                    libc::kill(id, libc::SIGKILL);
                    libc::waitpid(id, ptr::null_mut(), 0);
                    names.push(name);
                }
            }
        }
        thread::sleep(POLL);
    }
}

/// The PID and name of each child of this process that is outside its process group.
#[cfg(target_os = "linux")]
fn orphans() -> Result<Vec<(i32, String)>> {
    // SAFETY: neither call has arguments or can fail.
    let (own_id, own_group) = unsafe { (libc::getpid(), libc::getpgrp()) };
    // A process that exits during the scan has no `stat`, and is skipped.
    let all = procfs::process::all_processes()?.filter_map(|process| process.ok()?.stat().ok());
    let adopted = all.filter(|stat| stat.ppid == own_id && stat.pgrp != own_group);
    Ok(adopted.map(|stat| (stat.pid, stat.comm)).collect())
}

#[cfg(not(target_os = "linux"))]
fn orphans() -> Result<Vec<(i32, String)>> {
    anyhow::bail!("that needs Linux")
}
