//! Reads an Atlantis server's settings for `plangate init`. It does not use clap's parser, which stops at the first
//! unknown flag and quotes values in its errors, and any of those may be a secret.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clap::{Arg, Args, Command};
use secrecy::SecretString;

use super::{
    ServerFlags, flag_file,
    flag_sources::{is_secret, is_switch},
    flags::unsupported::{IGNORED, REFUSED, UnsupportedGroup, reasons},
};
use crate::domain::rules::{AtlantisFlags, FlagProblem, FlagValue};

const PREFIX: &str = "ATLANTIS_";

#[derive(Default)]
pub struct AtlantisSettings {
    pub flags: AtlantisFlags,
    pub secrets: Vec<SecretString>,
    /// The variables that name no flag. The server passes over them.
    pub unread_variables: Vec<String>,
    unknown_flags: Vec<String>,
}

impl AtlantisSettings {
    /// As in Atlantis, `args` override the `variables`, which override the config file.
    pub fn read(
        config: Option<&Path>,
        variables: impl Iterator<Item = (String, String)>,
        args: &[String],
    ) -> anyhow::Result<Self> {
        let server = ServerFlags::augment_args(Command::new("server"));
        let known = |flag: &str| server.get_arguments().find(|arg| arg.get_long() == Some(flag));
        let mut settings = Self::default();
        let mut given = BTreeMap::new();
        for (name, value) in variables.filter(|(name, value)| !value.is_empty() && !is_from_kubernetes(name, value)) {
            match name.strip_prefix(PREFIX).map(|flag| flag.to_ascii_lowercase().replace('_', "-")) {
                Some(flag) if known(&flag).is_some() => drop(given.insert(flag, value)),
                Some(_) => settings.unread_variables.push(name),
                None => {}
            }
        }
        given.extend(command_line(args, |flag| known(flag).is_some_and(|arg| !is_switch(arg))));
        if let Some(path) = config.map(Path::to_owned).or_else(|| given.get("config").map(PathBuf::from)) {
            for (key, value) in flag_file::load(&path)? {
                given.entry(key.to_ascii_lowercase()).or_insert(value);
            }
        }
        for (flag, value) in given {
            match known(&flag) {
                // A value that lacks the space before it has become part of the name.
                None => settings.unknown_flags.extend(flag.split([':', '=', ' ']).next().map(str::to_owned)),
                Some(_) if value.is_empty() => {}
                Some(arg) => settings.set(arg, flag, value),
            }
        }
        Ok(settings)
    }

    fn set(&mut self, arg: &Arg, flag: String, value: String) {
        let value = if is_secret(arg) {
            self.secrets.push(value.trim().into());
            FlagValue::Secret
        } else if is_switch(arg) {
            FlagValue::Switch(!["false", "f", "no", "n", "off", "0"].contains(&value.to_lowercase().as_str()))
        } else {
            FlagValue::Text(value)
        };
        self.flags.0.insert(flag, value);
    }

    pub fn is_empty(&self) -> bool {
        self.flags.0.is_empty() && self.unknown_flags.is_empty()
    }

    pub fn start_problems(&self) -> Vec<FlagProblem> {
        let refused = self.among(REFUSED).map(|(flag, reason)| FlagProblem::Refused { flag, reason });
        let unknown = self.unknown_flags.iter().cloned().map(FlagProblem::Unknown);
        refused.chain(unknown).chain(self.flags.missing()).collect()
    }

    /// The flags that will have no effect, each with the reason.
    pub fn ignored_flags(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.among(IGNORED)
    }

    fn among(&self, groups: &'static [UnsupportedGroup]) -> impl Iterator<Item = (&'static str, &'static str)> {
        reasons(groups).filter(|(flag, _)| self.flags.is_on(flag))
    }
}

/// Kubernetes sets these variables in every pod if a service is named atlantis.
fn is_from_kubernetes(name: &str, value: &str) -> bool {
    value.starts_with("tcp://") || name.starts_with("ATLANTIS_SERVICE_") || name.starts_with("ATLANTIS_PORT_")
}

/// Words that belong to no known flag are passed over, such as `atlantis server` and the value of an unknown flag.
fn command_line(args: &[String], takes_value: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
    let (mut words, mut given) = (args.iter(), BTreeMap::new());
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").filter(|flag| flag.starts_with(char::is_alphabetic)) else { continue };
        let (flag, value) = match flag.split_once('=') {
            Some(attached) => attached,
            None if takes_value(flag) => (flag, words.next().map_or("", String::as_str)),
            None => (flag, "true"),
        };
        given.insert(flag.to_owned(), value.to_owned());
    }
    given
}
