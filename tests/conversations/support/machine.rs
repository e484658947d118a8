//! What the tests take from the machine that they run on, and what they keep out.

use std::{
    ffi::OsStr,
    ops::Range,
    path::Path,
    process::{Command, Stdio},
};

/// Reads a variable that `scripts/test` sets. If the variable is missing, the test fails and is not skipped.
pub fn required_env(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run the tests with scripts/test"))
}

/// The seeds of a randomized test. `PLANGATE_SEED` sets the first, and the variable named `count` how many there are.
pub fn seeds(count: &str, default_count: u64) -> Range<u64> {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = number("PLANGATE_SEED", 0);
    first..first + number(count, default_count)
}

/// A random name for a database, a repository or a folder on a server that tests share.
pub fn unique_name() -> String {
    format!("test_{:016x}", getrandom::u64().unwrap())
}

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// A command's standard output if it succeeds, and otherwise its exit code and its standard error.
pub fn outcome(command: &mut Command) -> String {
    let output = command.output().unwrap();
    match output.status.code().unwrap() {
        0 => String::from_utf8(output.stdout).unwrap(),
        code => format!("exit {code}: {}", String::from_utf8(output.stderr).unwrap()),
    }
}

/// A command that sees none of this machine's settings, and so has no credentials. It downloads no update or engine.
pub fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let cli_config = home.join("empty.tfrc");
    std::fs::write(&cli_config, "").unwrap();
    let mut command = Command::new(program);
    command.env_clear().env("PATH", required_env("PATH")).env("HOME", home).env("TMPDIR", home);
    command.env("TF_CLI_CONFIG_FILE", cli_config).env("CHECKPOINT_DISABLE", "1").env("GIT_CONFIG_NOSYSTEM", "1");
    command.env("PLANGATE_TF_DOWNLOAD", "false");
    command.current_dir(home).stdin(Stdio::null());
    command
}
