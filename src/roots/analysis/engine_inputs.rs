//! The environment variables and arguments that a root's workflow and the server give the engine.

use std::cell::Cell;

use super::Target;
use crate::{
    domain::{
        base::RepoPath,
        terraform::{CustomStep, EngineStep, OpenReason, Step, Variables, expand_variables, flag_values},
    },
    roots::eval::{ANY_WORKSPACE, Evaluator, Scope, UNKNOWN, Use, Value, absolute},
};

/// Each run gets variables with these prefixes, whose values differ from one pull request to the next.
const PULL_REQUEST_PREFIXES: [&str; 7] =
    ["BASE_", "HEAD_", "PULL_", "USER_NAME", "COMMAND_NAME", "COMMENT_ARGS", "ATLANTIS_"];

pub struct EngineInputs<'a> {
    target: &'a Target,
    server: &'a Variables,
    set_by_steps: Variables,
    /// True if a `multienv` step may have set any variable.
    pub has_unknown_variables: bool,
    pub init_args: Vec<String>,
    pub plan_args: Vec<String>,
    was_workspace_read: Cell<bool>,
}

/// A scope in which no name has a value, as in a values file or in a workflow's arguments.
pub struct EmptyScope<'a>(pub &'a [RepoPath]);

impl Scope for EmptyScope<'_> {
    fn place(&self) -> &RepoPath {
        &self.0[0]
    }

    fn dirs(&self) -> &[RepoPath] {
        self.0
    }

    fn reference(&self, _: &mut Evaluator<'_>, _: &[&str]) -> (Value, usize) {
        (Value::Unknown, 1)
    }
}

impl<'a> EngineInputs<'a> {
    /// Creates the inputs for code that belongs to no root, such as a stack.
    pub fn without_steps(target: &'a Target, server: &'a Variables) -> Self {
        let (set_by_steps, init_args, plan_args, was_workspace_read) = Default::default();
        Self { target, server, set_by_steps, has_unknown_variables: false, init_args, plan_args, was_workspace_read }
    }

    /// Follows the workflow's plan steps, and records the files that any step names as inputs.
    pub fn of(target: &'a Target, server: &'a Variables, evaluator: &mut Evaluator<'_>) -> Self {
        let mut engine_inputs = Self::without_steps(target, server);
        for step in &target.workflow.plan {
            engine_inputs.record_paths_of_step(step, evaluator);
            engine_inputs.follow(step, evaluator);
        }
        target.workflow.apply.iter().for_each(|step| engine_inputs.record_paths_of_step(step, evaluator));
        engine_inputs.init_args.splice(..0, engine_inputs.args_from_environment("init"));
        engine_inputs.plan_args.splice(..0, engine_inputs.args_from_environment("plan"));
        engine_inputs
    }

    fn follow(&mut self, step: &Step, evaluator: &mut Evaluator<'_>) {
        match step {
            Step::Engine(EngineStep::Init, args) => self.init_args.extend(self.expand_all(args)),
            Step::Engine(EngineStep::Plan, args) => self.plan_args.extend(self.expand_all(args)),
            Step::Engine(..) | Step::Encrypted(_) => {}
            Step::Custom(CustomStep::SetVariable { name, value }) => {
                _ = self.set_by_steps.insert(name.clone(), value.clone())
            }
            Step::Custom(CustomStep::ComputeVariable { name, .. }) => {
                _ = self.set_by_steps.insert(name.clone(), UNKNOWN.into())
            }
            Step::Custom(CustomStep::ComputeVariables(..)) => self.has_unknown_variables = true,
            Step::Custom(CustomStep::Run(script, _)) => {
                let words = shlex::split(&self.expand(&script.command)).unwrap_or_default();
                self.plan_args.extend(flag_values(&words, "var-file").iter().map(|file| format!("-var-file={file}")));
            }
        }
        if step.script().is_some() {
            evaluator.mark_open(OpenReason::RunsAProgram("a step of its workflow".to_owned()));
        }
    }

    fn record_paths_of_step(&self, step: &Step, evaluator: &mut Evaluator<'_>) {
        let texts = match step {
            Step::Engine(_, args) => self.expand_all(args),
            Step::Custom(CustomStep::SetVariable { value, .. }) => vec![value.clone()],
            Step::Custom(_) | Step::Encrypted(_) => {
                step.script().into_iter().map(|script| self.expand(&script.command)).collect()
            }
        };
        // A word without a slash may name a file too, as in `sh check.sh`.
        let words = texts.iter().flat_map(|text| text.split_whitespace().chain([text.as_str()]));
        let scope = EmptyScope(std::slice::from_ref(&self.target.root.dir));
        evaluator.record_paths(&Value::list(words.map(Value::text)), Use::Value, &scope);
    }

    fn args_from_environment(&self, command: &str) -> Vec<String> {
        let given =
            ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS_{command}")].map(|name| self.configured_variable(&name));
        given.into_iter().flatten().flat_map(|args| shlex::split(args).unwrap_or_default()).collect()
    }

    fn expand_all(&self, args: &[String]) -> Vec<String> {
        args.iter().map(|arg| self.expand(arg)).collect()
    }

    /// Expands variables in `text`. An unset variable becomes unknown, since it may be set where the root is planned.
    fn expand(&self, text: &str) -> String {
        expand_variables(text, |name| Some(self.variable(name).unwrap_or_else(|| UNKNOWN.to_owned())))
            .unwrap_or_default()
    }

    fn configured_variable(&self, name: &str) -> Option<&String> {
        self.set_by_steps.get(name).or(self.server.get(name))
    }

    /// The value of an environment variable, or `None` if it is not set.
    pub fn variable(&self, name: &str) -> Option<String> {
        let root = &self.target.root;
        match name {
            _ if self.set_by_steps.contains_key(name) => self.set_by_steps.get(name).cloned(),
            "WORKSPACE" | "TF_WORKSPACE" => Some(self.workspace()),
            "REPO_REL_DIR" => Some(root.dir.to_string()),
            "DIR" | "PWD" => Some(absolute(&root.dir)),
            "PROJECT_NAME" => Some(root.name.clone().unwrap_or_default()),
            _ if PULL_REQUEST_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => Some(UNKNOWN.to_owned()),
            _ => self.server.get(name).cloned(),
        }
    }

    /// The name and value of each `TF_VAR_` variable, in the order in which they override each other.
    pub fn input_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.server.iter().chain(&self.set_by_steps);
        all.filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?, value.as_str())))
    }

    pub fn workspace(&self) -> String {
        self.was_workspace_read.set(true);
        if self.target.is_for_any_workspace { ANY_WORKSPACE.to_owned() } else { self.target.root.workspace.to_string() }
    }

    /// The `TF_WORKSPACE` that an `env` step sets.
    pub fn step_workspace(&self) -> Option<&str> {
        self.set_by_steps.get("TF_WORKSPACE").map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn was_workspace_read(&self) -> bool {
        self.was_workspace_read.get()
    }
}
