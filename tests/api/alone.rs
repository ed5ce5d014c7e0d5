//! For tests of what a process does only once.

use std::env;
use std::path::Path;
use std::process::Command;

const IS_CHILD: &str = "WIDEROW_TEST_IS_ALONE";

/// Whether [`alone`] started this process.
pub fn is_alone() -> bool {
    env::var_os(IS_CHILD).is_some()
}

/// Runs `body` in a new process with those variables. `test` is the full name of the caller.
pub fn alone(test: &str, variables: &[(&str, &Path)], body: impl FnOnce()) {
    if is_alone() {
        return body();
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([test, "--exact", "--include-ignored"]).env(IS_CHILD, "1");
    let output = child.envs(variables.iter().copied()).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
}
