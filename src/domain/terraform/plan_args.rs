//! The engine arguments that a comment may give a plan.

use serde::{Deserialize, Serialize};

use super::StateEdit;
use crate::domain::base::Login;

/// Validated arguments. Each word is one allowed flag, as `-name` or `-name=value`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanArgs {
    words: Vec<String>,
    /// The person who chose the arguments, and who therefore may not approve the plan.
    by: Option<Login>,
    /// The `import`, `state rm` or `state mv` that is planned instead of the code's changes.
    edit: Option<StateEdit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArgError {
    NotAllowed(String),
    NotForThisCommand(String),
    Blocked(String),
    BadValue { flag: String, expected: String },
}

#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    Nothing,
    Boolean,
    Assignment,
    Address,
    File,
    Count,
    Duration,
}

const ALLOWED: &[(&str, ValueKind)] = &[
    ("-var", ValueKind::Assignment),
    ("-var-file", ValueKind::File),
    ("-target", ValueKind::Address),
    ("-target-file", ValueKind::File),
    ("-exclude", ValueKind::Address),
    ("-exclude-file", ValueKind::File),
    ("-replace", ValueKind::Address),
    ("-destroy", ValueKind::Nothing),
    ("-refresh-only", ValueKind::Nothing),
    ("-refresh", ValueKind::Boolean),
    ("-parallelism", ValueKind::Count),
    ("-lock-timeout", ValueKind::Duration),
    ("-compact-warnings", ValueKind::Nothing),
    ("-no-color", ValueKind::Nothing),
];

pub fn allowed_flags() -> impl Iterator<Item = &'static str> {
    ALLOWED.iter().map(|(flag, _)| *flag)
}

/// Splits `-flag=value` into the flag and its value. A word without `=` has no value.
pub fn split_flag(word: &str) -> (&str, Option<&str>) {
    word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)))
}

impl ValueKind {
    fn of(flag: &str) -> Option<Self> {
        ALLOWED.iter().find(|(allowed, _)| *allowed == flag).map(|(_, kind)| *kind)
    }

    /// The error says what was expected.
    fn check(self, value: Option<&str>) -> Result<(), &'static str> {
        let text = value.unwrap_or_default();
        let (fits, expected) = match self {
            Self::Nothing => (value.is_none(), "no value"),
            Self::Boolean => (matches!(value, None | Some("true" | "false")), "true or false"),
            Self::Assignment => (text.split_once('=').is_some_and(|(name, _)| !name.is_empty()), "NAME=VALUE"),
            Self::Address => (!text.is_empty(), "a resource's address"),
            Self::File => (!text.is_empty() && !text.starts_with(['/', '~']), "a path relative to the root"),
            Self::Count => (text.parse::<u8>().is_ok_and(|count| count > 0), "a number from 1 to 255"),
            Self::Duration => (
                text.parse::<jiff::SignedDuration>().is_ok_and(|time| (0..=3600).contains(&time.as_secs())),
                "a time of up to an hour, such as 30s",
            ),
        };
        if fits { Ok(()) } else { Err(expected) }
    }
}

impl PlanArgs {
    pub fn parse(given: &[String], by: &Login) -> Result<Self, ArgError> {
        let mut words = Vec::new();
        let mut given = given.iter().map(String::as_str);
        while let Some(word) = given.next() {
            let word = word.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(word);
            let (flag, attached) = split_flag(word);
            let kind = ValueKind::of(flag).ok_or_else(|| ArgError::NotAllowed(flag.to_owned()))?;
            let value = match kind {
                ValueKind::Nothing | ValueKind::Boolean => attached,
                _ => attached.or_else(|| given.next()),
            };
            kind.check(value)
                .map_err(|expected| ArgError::BadValue { flag: flag.into(), expected: expected.into() })?;
            words.push(value.map_or_else(|| flag.to_owned(), |value| format!("{flag}={value}")));
        }
        Ok(Self { by: (!words.is_empty()).then(|| by.clone()), words, edit: None })
    }

    /// The arguments for a plan that compares the code only with the state, and not with the real infrastructure.
    pub fn without_refresh() -> Self {
        Self { words: vec!["-refresh=false".to_owned()], ..Self::default() }
    }

    pub fn for_edit(self, edit: StateEdit, by: &Login) -> Result<Self, ArgError> {
        if let Some(flag) = self.flags().find(|flag| !edit.flags().contains(flag)) {
            return Err(ArgError::NotForThisCommand(flag.to_owned()));
        }
        Ok(Self { by: Some(by.clone()), edit: Some(edit), ..self })
    }

    pub fn unless_blocked(self, blocked: &[String]) -> Result<Self, ArgError> {
        let is_blocked = |flag: &&str| blocked.iter().any(|entry| entry.trim_start_matches('-') == &flag[1..]);
        let found = self.flags().find(is_blocked).map(|flag| ArgError::Blocked(flag.to_owned()));
        found.map_or(Ok(self), Err)
    }

    fn flags(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter_map(|word| word.split('=').next())
    }

    pub fn edit(&self) -> Option<&StateEdit> {
        self.edit.as_ref()
    }

    /// The flags followed by the operands of a state edit, in the order that the engine expects.
    pub fn with_operands(&self) -> Vec<String> {
        self.words.iter().cloned().chain(self.edit.iter().flat_map(StateEdit::operands)).collect()
    }

    /// Like [`Self::with_operands`], but for a state edit the words start with its command, such as `state rm`.
    pub fn with_command(&self) -> Vec<String> {
        let command = self.edit.iter().flat_map(StateEdit::command).map(|word| (*word).to_owned());
        command.chain(self.with_operands()).collect()
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    pub fn by(&self) -> Option<&Login> {
        self.by.as_ref()
    }

    /// The files that the engine would read, relative to the root.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let pairs = self.words.iter().filter_map(|word| word.split_once('='));
        pairs.filter(|(flag, _)| ValueKind::of(flag) == Some(ValueKind::File)).map(|(_, file)| file)
    }

    /// Whether the plan may leave out some of the root's changes, so that applying it does not finish the root.
    pub fn is_partial(&self) -> bool {
        self.edit.is_some() || self.has(&["-target", "-exclude", "-refresh-only"])
    }

    /// Whether the plan's changes may differ from those that the code alone would give.
    pub fn overrides_code(&self) -> bool {
        self.has(&["-var", "-destroy", "-refresh=false"])
    }

    pub fn destroys_everything(&self) -> bool {
        self.has(&["-destroy"]) && !self.is_partial()
    }

    pub fn is_refresh_only(&self) -> bool {
        self.has(&["-refresh-only"])
    }

    fn has(&self, flags: &[&str]) -> bool {
        self.words.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::login;

    fn parse(text: &str) -> Result<PlanArgs, ArgError> {
        PlanArgs::parse(&shlex::split(text).unwrap(), &login("author"))
    }

    #[test]
    fn every_spelling_becomes_one_word_per_flag() {
        let args = parse("-var a=b --target=x.y -destroy --var 'c=$(d) e' -refresh=false -lock-timeout 30s").unwrap();
        let words = ["-var=a=b", "-target=x.y", "-destroy", "-var=c=$(d) e", "-refresh=false", "-lock-timeout=30s"];
        assert_eq!(args.words(), words);
        assert!(args.is_partial());
    }

    #[test]
    fn unlisted_flags_and_bad_values_are_refused() {
        for text in
            ["-out x", "--out=x", "-chdir=..", "-state=x", "-lock=true", "-json", "dir", "-destroy -show-sensitive"]
        {
            assert!(matches!(parse(text), Err(ArgError::NotAllowed(_))), "{text}");
        }
        for text in ["-var a", "-var", "-var-file=/etc/passwd", "-parallelism=9999", "-destroy=x", "-lock-timeout=9h"] {
            assert!(matches!(parse(text), Err(ArgError::BadValue { .. })), "{text}");
        }
    }

    #[test]
    fn a_plan_without_arguments_records_nobody_as_their_author() {
        assert_eq!(parse("").unwrap().by(), None);
    }
}
