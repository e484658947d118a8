//! `workflows` and hooks, as `atlantis.yaml` and `repos.yaml` write them.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{
    Deserialize,
    de::{IntoDeserializer, value},
};

use super::{
    extra_args,
    text_or::TextOr,
    yaml::{LineError, Spanned},
};
use crate::domain::terraform::{CustomStep, EngineStep, Hook, HookTime, OutputFilter, Script, Step, Workflow};

pub type WorkflowEntries = BTreeMap<String, Spanned<Option<WorkflowEntry>>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowEntry {
    /// Default steps: `init`, `plan`.
    plan: Option<Stage>,
    /// Default step: `apply`.
    apply: Option<Stage>,
    /// The stage that checks policies.
    policy_check: Option<Stage>,
    /// The stage for `/import`.
    import: Option<Stage>,
    /// The stage for `/state`.
    state_rm: Option<Stage>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stage {
    /// Each is a built-in step's name, or a map with one key.
    steps: Option<Vec<Spanned<TextOr<StepEntry>>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum StepEntry {
    /// Runs `init`.
    Init(Option<ExtraArgs>),
    /// Saves a plan to `$PLANFILE`.
    Plan(Option<ExtraArgs>),
    /// Writes its JSON to `$SHOWFILE`.
    Show(Option<ExtraArgs>),
    /// Runs conftest.
    PolicyCheck(Option<ExtraArgs>),
    /// Applies the saved plan.
    Apply(Option<ExtraArgs>),
    /// Runs `import`.
    Import(Option<ExtraArgs>),
    /// Runs `state rm`.
    StateRm(Option<ExtraArgs>),
    /// Runs a shell command, given as text or a map.
    Run(TextOr<RunEntry>),
    /// Sets a variable for the later steps.
    Env(EnvEntry),
    /// Sets the variables that a command prints as `A=1,B=2`.
    Multienv(TextOr<RunEntry>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExtraArgs {
    /// More arguments, in which `$NAME` is expanded.
    extra_args: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RunEntry {
    /// The shell command.
    command: String,
    /// `show`, `hide` or `strip_refreshing`, or a list of these and filters.
    output: Option<TextOr<Vec<TextOr<RegexFilter>>>>,
    /// Default: `sh`.
    shell: Option<String>,
    /// Default: `-c`.
    shell_args: Option<TextOr<Vec<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RegexFilter {
    /// Redacts the output that matches.
    filter_regex: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct EnvEntry {
    /// The variable's name.
    name: String,
    /// Its value.
    value: Option<String>,
    /// A command that prints its value instead.
    command: Option<String>,
    /// Default: `sh`.
    shell: Option<String>,
    /// Default: `-c`.
    shell_args: Option<TextOr<Vec<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HookEntry {
    /// The shell command.
    run: String,
    /// No effect.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Default: `sh`.
    shell: Option<String>,
    /// Default: `-c`.
    shell_args: Option<TextOr<Vec<String>>>,
    /// The commands that it runs for, as in `plan,apply`. Default: all.
    commands: Option<String>,
}

pub fn resolve(entries: &WorkflowEntries) -> Result<BTreeMap<String, Arc<Workflow>>, LineError> {
    use EngineStep::*;
    let nothing = WorkflowEntry::default();
    let resolve = |entry: &WorkflowEntry| {
        let default = Workflow::default();
        // Each stage allows only some steps. An apply in the plan stage would bypass the gate, and a plan in the apply
        // stage would replace the reviewed plan.
        Ok(Arc::new(Workflow {
            plan: steps(&entry.plan, &[Init, Plan, Show])?.unwrap_or(default.plan),
            apply: steps(&entry.apply, &[Init, Apply, Show])?.unwrap_or(default.apply),
            import: steps(&entry.import, &[Init, Import])?.unwrap_or(default.import),
            state_rm: steps(&entry.state_rm, &[Init, StateRm])?.unwrap_or(default.state_rm),
            policy_check: steps(&entry.policy_check, &[Init, Plan, Show, PolicyCheck])?.unwrap_or(default.policy_check),
        }))
    };
    entries.iter().map(|(name, entry)| Ok((name.clone(), resolve(entry.value.as_ref().unwrap_or(&nothing))?))).collect()
}

/// Rewrites `run` commands as version 2 of the format did. It split each command into words and joined them again, so
/// such files have quotes that the shell never saw.
pub fn as_in_version_2(workflow: &mut Workflow) {
    for step in workflow.plan.iter_mut().chain(&mut workflow.apply) {
        if let Step::Custom(CustomStep::Run(script, _)) = step
            && let Some(words) = shlex::split(&script.command)
        {
            script.command = words.join(" ");
        }
    }
}

fn steps(stage: &Option<Stage>, allowed: &[EngineStep]) -> Result<Option<Vec<Step>>, LineError> {
    let resolve = |entry: &TextOr<StepEntry>| match step(entry)? {
        Step::Engine(step, _) if !allowed.contains(&step) => {
            Err(format!("the step {step:?} cannot run in this stage: remove it").to_lowercase())
        }
        step => Ok(step),
    };
    let entries = stage.as_ref().and_then(|stage| stage.steps.as_ref());
    entries.map(|entries| LineError::check_each(entries, resolve)).transpose()
}

fn step(entry: &TextOr<StepEntry>) -> Result<Step, String> {
    let engine = |step, given: &Option<ExtraArgs>| {
        let args = given.iter().flat_map(|given| given.extra_args.iter().flatten());
        Ok(Step::Engine(step, args.flat_map(|arg| extra_args::words(arg)).collect()))
    };
    let entry = match entry {
        TextOr::Full(entry) => entry,
        TextOr::Text(name) => {
            let step: Result<_, value::Error> = EngineStep::deserialize(name.as_str().into_deserializer());
            return engine(
                step.map_err(|_| {
                    format!("{name:?} is not a step type: write a command as `run: …`, and arguments as extra_args")
                })?,
                &None,
            );
        }
    };
    match entry {
        StepEntry::Init(args) => engine(EngineStep::Init, args),
        StepEntry::Plan(args) => engine(EngineStep::Plan, args),
        StepEntry::Show(args) => engine(EngineStep::Show, args),
        StepEntry::PolicyCheck(args) => engine(EngineStep::PolicyCheck, args),
        StepEntry::Apply(args) => engine(EngineStep::Apply, args),
        StepEntry::Import(args) => engine(EngineStep::Import, args),
        StepEntry::StateRm(args) => engine(EngineStep::StateRm, args),
        StepEntry::Run(run) => {
            run_step(run, None).map(|(script, filters)| Step::Custom(CustomStep::Run(script, filters)))
        }
        StepEntry::Multienv(run) => run_step(run, Some(OutputFilter::Hide))
            .map(|(script, filters)| Step::Custom(CustomStep::ComputeVariables(script, filters))),
        StepEntry::Env(env) => env.resolve().map(Step::Custom),
    }
}

fn run_step(entry: &TextOr<RunEntry>, by_default: Option<OutputFilter>) -> Result<(Script, Vec<OutputFilter>), String> {
    let run = match entry {
        TextOr::Text(command) => return Ok((script(command, &None, &None), by_default.into_iter().collect())),
        TextOr::Full(run) => run,
    };
    let named = |name: &str| match name {
        "show" => Ok(None),
        "hide" => Ok(Some(OutputFilter::Hide)),
        "strip_refreshing" => Ok(Some(OutputFilter::StripRefreshing)),
        _ => Err(format!("{name:?} is not an output setting: write show, hide or strip_refreshing")),
    };
    let filter = |entry: &TextOr<RegexFilter>| match entry {
        TextOr::Text(name) => named(name),
        TextOr::Full(RegexFilter { filter_regex }) => regex::Regex::new(filter_regex)
            .map(|_| Some(OutputFilter::Redact(filter_regex.clone())))
            .map_err(|error| error.to_string()),
    };
    let filters = match &run.output {
        None => vec![by_default],
        Some(TextOr::Text(name)) => vec![named(name)?],
        Some(TextOr::Full(list)) => list.iter().map(filter).collect::<Result<_, _>>()?,
    };
    Ok((script(&run.command, &run.shell, &run.shell_args), filters.into_iter().flatten().collect()))
}

pub(super) fn script(command: &str, shell: &Option<String>, shell_args: &Option<TextOr<Vec<String>>>) -> Script {
    let shell_args = match shell_args {
        None => vec!["-c".to_owned()],
        Some(TextOr::Text(words)) => words.split_whitespace().map(str::to_owned).collect(),
        Some(TextOr::Full(words)) => words.clone(),
    };
    Script { shell: shell.clone().unwrap_or_else(|| "sh".to_owned()), shell_args, command: command.to_owned() }
}

impl EnvEntry {
    fn resolve(&self) -> Result<CustomStep, String> {
        let name = self.name.clone();
        match (&self.value, &self.command) {
            _ if name.is_empty() || name.contains(['=', '\0']) => Err(format!("{name:?} is not a variable's name")),
            (value, None) => Ok(CustomStep::SetVariable { name, value: value.clone().unwrap_or_default() }),
            (None, Some(command)) => {
                Ok(CustomStep::ComputeVariable { name, script: script(command, &self.shell, &self.shell_args) })
            }
            (Some(_), Some(_)) => Err(format!("{name} has both a value and a command: remove one")),
        }
    }
}

impl HookEntry {
    pub fn resolve(&self, time: HookTime) -> Hook {
        let commands = self.commands.iter().flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty());
        Hook {
            time,
            script: script(&self.run, &self.shell, &self.shell_args),
            commands: commands.map(str::to_lowercase).collect(),
        }
    }
}
