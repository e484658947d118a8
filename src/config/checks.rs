//! The `checks` of a repository or an environment.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantArray;

use super::{
    text_or::TextOr,
    workflows::script,
    yaml::{LineError, Spanned},
};
use crate::domain::rules::{BuiltInTool, Check, CheckMode, CheckName, CheckTool, Severity};

pub type CheckEntries = BTreeMap<String, Spanned<TextOr<CheckEntry>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckEntry {
    /// Whether a finding stops the apply.
    mode: CheckMode,
    /// The lowest severity that fails the check.
    severity: Option<Severity>,
    /// More arguments for a built-in tool.
    #[serde(default)]
    args: Vec<String>,
    /// A command that prints SARIF, for a check that is not built in.
    run: Option<String>,
}

pub fn resolve(entries: &CheckEntries) -> Result<Vec<Check>, LineError> {
    entries.iter().map(|(name, entry)| LineError::check(entry, |entry| check(name, entry))).collect()
}

fn check(name: &str, entry: &TextOr<CheckEntry>) -> Result<Check, String> {
    let entry = match entry {
        TextOr::Full(entry) => entry,
        TextOr::Text(word) => {
            // YAML reads an unquoted `off` as false.
            let mode = if word == "false" { Ok(CheckMode::Off) } else { word.parse() };
            let mode = mode.map_err(|_| format!("the check {name} must be off, warn or block"))?;
            &CheckEntry { mode, severity: None, args: Vec::new(), run: None }
        }
    };
    let custom = |command: &str| Check {
        name: CheckName::Tool(name.to_lowercase()),
        tool: CheckTool::Sarif(script(command, &None, &None)),
        mode: entry.mode,
        threshold: Severity::Warning,
        args: Vec::new(),
    };
    let check = match (name.parse::<BuiltInTool>(), &entry.run) {
        (Ok(BuiltInTool::Fmt), None) if entry.severity == Some(Severity::Error) => {
            return Err("fmt finds only warnings, so it would never block: remove its severity".to_owned());
        }
        (Ok(tool), None) => tool.in_mode(entry.mode),
        (Ok(_), Some(_)) => {
            return Err(format!("{name} is built in: give it args, or give your own check another name"));
        }
        (Err(_), Some(_)) if !entry.args.is_empty() => {
            return Err(format!("the check {name} has its own `run`: put its args in that command"));
        }
        (Err(_), Some(command)) if command.trim().is_empty() => {
            return Err(format!("the check {name} has an empty run: write its command"));
        }
        (Err(_), Some(command)) => custom(command),
        // An environment may turn off a custom check of its repository without repeating its `run`.
        (Err(_), None) if entry.mode == CheckMode::Off => custom(""),
        (Err(_), None) => {
            let known: Vec<_> = BuiltInTool::VARIANTS.iter().map(ToString::to_string).collect();
            return Err(format!(
                "{name} is not a check: write one of {}, or give it a `run` that prints SARIF",
                known.join(", ")
            ));
        }
    };
    Ok(Check { threshold: entry.severity.unwrap_or(check.threshold), args: entry.args.clone(), ..check })
}
