//! Workflows: the steps that make a plan, and those that apply it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::plan::Distribution;

/// How a root is planned and applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub workflow: Arc<Workflow>,
    /// The workflow's name, if the repository defines it and not the server.
    pub own_workflow: Option<String>,
    pub engine: EngineWish,
    /// The pre-workflow hooks make files beside the configuration, so each checkout needs them run.
    pub needs_hooks: bool,
}

/// What is not set here is the server's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EngineWish {
    pub distribution: Option<Distribution>,
    pub version: Option<semver::Version>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub plan: Vec<Step>,
    pub apply: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// With its `extra_args`.
    Engine(EngineStep, Vec<String>),
    Custom(CustomStep),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineStep {
    Init,
    Plan,
    Show,
    PolicyCheck,
    Apply,
    Import,
    StateRm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CustomStep {
    Run(Script, Vec<Filter>),
    SetVariable {
        name: String,
        value: String,
    },
    /// The script prints the value.
    ComputeVariable {
        name: String,
        script: Script,
    },
    /// The script prints `A=1,B="x,y"`. Unless hidden, the comment lists the names.
    ComputeVariables(Script, Vec<Filter>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    pub shell: String,
    pub shell_args: Vec<String>,
    pub command: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Filter {
    /// Unless the step fails.
    Hide,
    StripRefreshing,
    /// Of each match, only the first two groups stay.
    Redact(String),
}

/// A script of the server's that runs at the top of the checkout, before the configuration is read.
#[derive(Clone, Debug)]
pub struct Hook {
    pub script: Script,
    /// The commands that it is for. With none, all.
    pub commands: Vec<String>,
}

impl Default for Workflow {
    fn default() -> Self {
        let step = |step| Step::Engine(step, Vec::new());
        Self { plan: vec![step(EngineStep::Init), step(EngineStep::Plan)], apply: vec![step(EngineStep::Apply)] }
    }
}

impl Workflow {
    /// The values that the plan stage gives to `flag` of one step, as `-flag=value` or `-flag value`.
    pub fn values_of(&self, wanted: EngineStep, flag: &str) -> Vec<String> {
        let args = self.plan.iter().filter_map(|step| match step {
            Step::Engine(step, args) if *step == wanted => Some(args),
            _ => None,
        });
        args.flat_map(|args| flag_values(args, flag)).collect()
    }
}

pub fn flag_values(args: &[String], flag: &str) -> Vec<String> {
    let (mut words, mut found) = (args.iter(), Vec::new());
    while let Some(word) = words.next() {
        match word.strip_prefix('-').and_then(|word| word.trim_start_matches('-').strip_prefix(flag)) {
            Some("") => found.extend(words.next().cloned()),
            Some(rest) => found.extend(rest.strip_prefix('=').map(str::to_owned)),
            None => {}
        }
    }
    found
}

/// Replaces `$NAME` and `${NAME}`, and does nothing else that a shell would. `None` if `value` does not know a name.
pub fn expand(text: &str, value: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        match piece.strip_prefix('{').and_then(|rest| rest.split_once('}')).unwrap_or(piece.split_at(end)) {
            ("", _) => expanded.extend(["$", piece]),
            (name, rest) => expanded.extend([value(name)?.as_str(), rest]),
        }
    }
    Some(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_are_expanded() {
        let value = |name: &str| (name == "A").then(|| "x y".to_owned());
        assert_eq!(expand("$A/${A}b $(A) 5$ *", value).unwrap(), "x y/x yb $(A) 5$ *");
        assert_eq!(expand("$B", value), None);
    }
}
