//! What a root's workflow and the server give the engine: variables of the environment, and arguments.

use std::cell::Cell;

use super::Subject;
use crate::{
    domain::{
        base::RepoPath,
        terraform::{CustomStep, EngineStep, OpenReason, Step, Variables, expand_variables, flag_values},
    },
    roots::eval::{ANY_WORKSPACE, Evaluator, Scope, UNKNOWN, Use, Value, absolute},
};

/// Each run gets variables with these prefixes, whose values differ from one pull request to the next.
const OF_THE_PULL_REQUEST: [&str; 7] =
    ["BASE_", "HEAD_", "PULL_", "USER_NAME", "COMMAND_NAME", "COMMENT_ARGS", "ATLANTIS_"];

pub struct Run<'a> {
    subject: &'a Subject,
    server: &'a Variables,
    set_by_steps: Variables,
    /// True if a `multienv` step may have set any variable.
    pub has_unknown_variables: bool,
    pub init_args: Vec<String>,
    pub plan_args: Vec<String>,
    has_told_the_workspace: Cell<bool>,
}

/// A scope that gives no name a meaning: that of a values file, or of a workflow's words.
pub struct Literals<'a>(pub &'a [RepoPath]);

impl Scope for Literals<'_> {
    fn place(&self) -> &RepoPath {
        &self.0[0]
    }

    fn dirs(&self) -> &[RepoPath] {
        self.0
    }

    fn reference(&self, _: &mut Evaluator<'_>, _: &[&str]) -> (Value, usize) {
        (Value::Unknown, 1)
    }

    fn call(&self, _: &mut Evaluator<'_>, _: &str, _: &[Value]) -> Option<Value> {
        None
    }
}

impl<'a> Run<'a> {
    /// For code that is no root's, such as a stack.
    pub fn without_steps(subject: &'a Subject, server: &'a Variables) -> Self {
        let (set_by_steps, init_args, plan_args, has_told_the_workspace) = Default::default();
        Self {
            subject,
            server,
            set_by_steps,
            has_unknown_variables: false,
            init_args,
            plan_args,
            has_told_the_workspace,
        }
    }

    /// Also notes the files that the workflow names.
    pub fn of(subject: &'a Subject, server: &'a Variables, evaluator: &mut Evaluator<'_>) -> Self {
        let mut run = Self::without_steps(subject, server);
        for step in &subject.workflow.plan {
            run.note_words_of(step, evaluator);
            run.follow(step, evaluator);
        }
        subject.workflow.apply.iter().for_each(|step| run.note_words_of(step, evaluator));
        run.init_args.splice(..0, run.args_from_the_environment("init"));
        run.plan_args.splice(..0, run.args_from_the_environment("plan"));
        run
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

    fn note_words_of(&self, step: &Step, evaluator: &mut Evaluator<'_>) {
        let texts = match step {
            Step::Engine(_, args) => self.expand_all(args),
            Step::Custom(CustomStep::SetVariable { value, .. }) => vec![value.clone()],
            Step::Custom(_) | Step::Encrypted(_) => {
                step.script().into_iter().map(|script| self.expand(&script.command)).collect()
            }
        };
        // A word without a slash may name a file too, as in `sh check.sh`.
        let words = texts.iter().flat_map(|text| text.split_whitespace().chain([text.as_str()]));
        let scope = Literals(std::slice::from_ref(&self.subject.root.dir));
        evaluator.note(&Value::list(words.map(Value::text)), Use::Value, &scope);
    }

    fn args_from_the_environment(&self, command: &str) -> Vec<String> {
        let given = ["TF_CLI_ARGS".to_owned(), format!("TF_CLI_ARGS_{command}")].map(|name| self.set_variable(&name));
        given.into_iter().flatten().flat_map(|args| shlex::split(args).unwrap_or_default()).collect()
    }

    fn expand_all(&self, args: &[String]) -> Vec<String> {
        args.iter().map(|arg| self.expand(arg)).collect()
    }

    /// A variable that is not set here may be set where the root is planned.
    fn expand(&self, text: &str) -> String {
        expand_variables(text, |name| Some(self.variable(name).unwrap_or_else(|| UNKNOWN.to_owned())))
            .unwrap_or_default()
    }

    fn set_variable(&self, name: &str) -> Option<&String> {
        self.set_by_steps.get(name).or(self.server.get(name))
    }

    /// `None` if the variable is not set.
    pub fn variable(&self, name: &str) -> Option<String> {
        let root = &self.subject.root;
        match name {
            _ if self.set_by_steps.contains_key(name) => self.set_by_steps.get(name).cloned(),
            "WORKSPACE" | "TF_WORKSPACE" => Some(self.workspace()),
            "REPO_REL_DIR" => Some(root.dir.to_string()),
            "DIR" | "PWD" => Some(absolute(&root.dir)),
            "PROJECT_NAME" => Some(root.name.clone().unwrap_or_default()),
            _ if OF_THE_PULL_REQUEST.iter().any(|prefix| name.starts_with(prefix)) => Some(UNKNOWN.to_owned()),
            _ => self.server.get(name).cloned(),
        }
    }

    /// The name and value of each `TF_VAR_` variable, in the order in which they override each other.
    pub fn input_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.server.iter().chain(&self.set_by_steps);
        all.filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?, value.as_str())))
    }

    pub fn workspace(&self) -> String {
        self.has_told_the_workspace.set(true);
        if self.subject.is_for_any_workspace {
            ANY_WORKSPACE.to_owned()
        } else {
            self.subject.root.workspace.to_string()
        }
    }

    /// The `TF_WORKSPACE` that an `env` step sets.
    pub fn workspace_of_the_steps(&self) -> Option<&str> {
        self.set_by_steps.get("TF_WORKSPACE").map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn has_told_the_workspace(&self) -> bool {
        self.has_told_the_workspace.get()
    }
}
