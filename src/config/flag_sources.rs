//! Where a flag's value comes from, in order: the command line, `PLANGATE_*`, `ATLANTIS_*`, the `--config` file, and
//! the default.

use std::{any::TypeId, collections::BTreeMap, ffi::OsString, os::unix::process::CommandExt, path::PathBuf};

use anyhow::bail;
use clap::{Arg, ArgAction, Command, builder::BoolishValueParser};
use secrecy::SecretString;

use super::flag_file;
use crate::system::child::SETTING_PREFIXES;

/// Makes the flags that `command` shares with `server` also read the environment and the `--config` file. `args` start
/// with the command's name.
pub fn add_sources(command: Command, server: &Command, args: &[OsString]) -> anyhow::Result<Command> {
    let is_setting = |name: &str| server.get_arguments().any(|arg| arg.get_long() == Some(name));
    let command = command.mut_args(|arg| {
        if arg.get_long().is_some_and(is_setting) { from_environment(with_optional_value(arg)) } else { arg }
    });
    let early = command.clone().ignore_errors(true).try_get_matches_from(args).ok();
    let Some(path) = early.and_then(|matches| matches.get_one::<PathBuf>("config").cloned()) else {
        return Ok(command);
    };
    let mut values = BTreeMap::new();
    for (key, value) in flag_file::load(&path)? {
        let name = key.to_ascii_lowercase();
        if !is_setting(&name) {
            bail!("{}: {key} is not a flag of the server; `plangate server --help` lists them", path.display());
        }
        values.insert(name, value);
    }
    Ok(command.mut_args(|arg| match values.get(arg.get_long().unwrap_or_default()).filter(|value| !value.is_empty()) {
        Some(value) => arg.default_value(value).hide_default_value(true),
        None => arg,
    }))
}

/// Lets a switch be written as `--flag` or `--flag=false`, so that one source can turn off what another turned on.
fn with_optional_value(arg: Arg) -> Arg {
    if !is_switch(&arg) {
        return arg;
    }
    let arg = arg.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_parser(BoolishValueParser::new());
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    arg.default_missing_value("true").value_name("BOOL").hide_possible_values(true).hide_default_value(true)
}

fn from_environment(arg: Arg) -> Arg {
    let flag = arg.get_long().unwrap_or_default();
    // Kubernetes sets PLANGATE_PORT=tcp://… in every pod if a service is named plangate. That is not a setting.
    let is_set =
        |name: &String| std::env::var(name).is_ok_and(|value| !value.is_empty() && !value.starts_with("tcp://"));
    match SETTING_PREFIXES.iter().map(|prefix| variable(prefix, flag)).find(is_set) {
        Some(name) => arg.env(name).hide_env(true),
        None => arg,
    }
}

pub fn variable(prefix: &str, flag: &str) -> String {
    format!("{prefix}{}", flag.replace('-', "_").to_ascii_uppercase())
}

pub fn is_switch(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::SetTrue)
}

pub fn is_secret(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == TypeId::of::<SecretString>()
}

/// If `args` contain secrets, returns the same command with those secrets moved into its environment. Every process can
/// read a command line, including a pull request's code.
pub fn without_secrets(server: &Command, args: &[OsString]) -> Option<std::process::Command> {
    let secret_flags: Vec<_> = server.get_arguments().filter(|arg| is_secret(arg)).filter_map(Arg::get_long).collect();
    let (name, rest) = args.split_first()?;
    let mut command = std::process::Command::new(std::env::current_exe().ok()?);
    command.arg0(name);
    let mut rest = rest.iter();
    while let Some(word) = rest.next() {
        let text = word.to_str().and_then(|text| text.strip_prefix("--")).unwrap_or_default();
        let (flag, attached) = text.split_once('=').map_or((text, None), |(flag, value)| (flag, Some(value.into())));
        if secret_flags.contains(&flag) {
            command.env(variable(SETTING_PREFIXES[0], flag), attached.or_else(|| rest.next().cloned())?);
        } else {
            command.arg(word);
        }
    }
    (command.get_envs().len() > 0).then_some(command)
}
