//! What a Terragrunt unit's settings mean for its code, its values, its state and its layers.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{
    Target,
    blocks::use_of,
    engine_inputs::{EmptyScope, EngineInputs},
    mocks::{self, Mocks},
    module::{Code, local_source, may_be_local},
    terragrunt::Terragrunt,
};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{Distribution, OpenReason, OutputNames, is_auto_loaded, is_code},
    },
    roots::{
        eval::{Entry, Evaluator, Place, UNKNOWN, Use, Value, locate},
        reader::Syntax,
    },
};

/// Terragrunt reads the first of these files that a directory has.
pub const UNIT_FILES: [&str; 2] = ["terragrunt.hcl.json", "terragrunt.hcl"];

/// A hook for one of these commands runs while the unit plans.
const PLANNING_COMMANDS: [&str; 6] =
    ["plan", "init", "init-from-module", "terragrunt-read-config", "read-config", "output"];

pub struct Unit {
    /// The directories that the unit's `source` names, in any arm of a condition.
    pub sources: BTreeSet<RepoPath>,
    /// The units that must be applied before this unit.
    pub below: BTreeSet<RepoPath>,
    /// The units of `below` whose outputs this unit takes, each with those outputs.
    pub dependency_units: BTreeMap<RepoPath, OutputNames>,
    pub mocks: Mocks,
    pub distribution: Option<Distribution>,
    /// Whether Terragrunt would skip the unit, or the unit needs values that only a stack could give.
    pub is_skipped: bool,
    pub included: BTreeSet<RepoPath>,
    /// The files of Terraform code that the unit generates its own code from.
    pub templates: BTreeSet<RepoPath>,
}

/// A unit's settings, merged with those that it includes.
pub struct Config<'a> {
    dir: RepoPath,
    settings: Value,
    terragrunt: Terragrunt<'a>,
    sources: BTreeSet<RepoPath>,
}

/// What a unit's `extra_arguments` give the engine.
#[derive(Default)]
pub struct ExtraArguments {
    pub args: Vec<String>,
    /// One map for each block, from its `TF_VAR_` variables.
    pub input_variables: Vec<Value>,
    pub workspace: Option<Value>,
}

pub fn file_in(dir: &RepoPath, evaluator: &mut Evaluator<'_>) -> Option<RepoPath> {
    UNIT_FILES.into_iter().find(|name| evaluator.files.has_child(dir, name)).and_then(|name| dir.join(name))
}

/// Reads the settings of the target's unit. Returns `None` if the target is not a Terragrunt unit.
pub fn read<'a>(
    target: &Target,
    engine_inputs: &'a EngineInputs<'a>,
    evaluator: &mut Evaluator<'_>,
) -> Option<Config<'a>> {
    let dir = target.root.dir.clone();
    let values = target.stack_unit.as_ref().map(|unit| unit.generate(engine_inputs, evaluator));
    let file = file_in(&dir, evaluator);
    if file.is_none() && values.is_none() {
        return None;
    }
    let terragrunt = Terragrunt::new(engine_inputs, dir.clone(), values, evaluator);
    let settings = file.map_or(Value::map([]), |file| terragrunt.read(&file, &|_| true, evaluator));
    Some(Config { dir, settings, terragrunt, sources: BTreeSet::new() })
}

/// The directory of the repository that the `source` of a unit, or of a block in a stack, names from `dir`.
pub fn source_dir(source: &Value, dir: &RepoPath, evaluator: &mut Evaluator<'_>) -> Option<RepoPath> {
    let text = source.interpolated().replace('\\', "/");
    let path = text
        .trim_start_matches("git::")
        .trim_start_matches("file::")
        .trim_start_matches("file://")
        .split('?')
        .next()
        .unwrap_or_default();
    // Terragrunt also takes a path that does not start with a dot.
    let is_local = may_be_local(path) || evaluator.files.has_child(dir, path.split('/').next().unwrap_or_default());
    is_local.then(|| local_source(path, dir, &EmptyScope(std::slice::from_ref(dir)), evaluator))?
}

impl Config<'_> {
    fn setting(&self, path: &[&str]) -> Value {
        path.iter().fold(self.settings.clone(), |value, name| value.field(name))
    }

    /// The code that the engine gets: that of the source, the unit's own, and what Terragrunt generates.
    pub fn code(&mut self, evaluator: &mut Evaluator<'_>) -> Code {
        let source = self.setting(&["terraform", "source"]);
        let has_a_source = !matches!(source.decided(), Value::Error | Value::Null);
        let mut dirs = Vec::new();
        for (number, choice) in source.possibilities().iter().enumerate().filter(|(_, choice)| choice.depth() == 0) {
            let is_taken = number == 0 && has_a_source;
            let dir = evaluator.reached_if(is_taken, |evaluator| source_dir(choice, &self.dir, evaluator));
            let Some(dir) = dir.filter(|dir| *dir != self.dir && evaluator.files.entry(dir) != Entry::Missing) else {
                continue;
            };
            // The module of an arm that is not taken counts too, with its own files and the modules that it calls.
            evaluator.inputs.modules.insert(evaluator.files.original(&dir));
            let real = evaluator.files.real(&dir);
            self.sources.insert(evaluator.files.original(&real));
            if is_taken {
                dirs.push(dir);
            }
        }
        if !source.is_decided() {
            evaluator.mark_open(OpenReason::UnknownSource(evaluator.files.original(&self.dir)));
        }
        let usage = if has_a_source && dirs.is_empty() { Use::Argument } else { Use::Value };
        dirs.push(self.dir.clone());
        let written = source.interpolated();
        let subfolder =
            written.trim_start_matches("git::").splitn(2, "://").last().and_then(|path| path.split_once("//"));
        let subfolder = subfolder.and_then(|(_, rest)| rest.split('?').next()).unwrap_or_default();
        let copy = self.dir.join(&format!(".terragrunt-cache/unit/source/{subfolder}"));
        let mut code = Code { copy, ..Code::in_dirs(&dirs, evaluator) };
        let starts = code.base_dirs();
        for (name, value) in self.inputs().known_fields() {
            evaluator.record_paths(value, use_of(name, value, usage), &EmptyScope(&starts));
        }
        self.record_command_paths(&EmptyScope(&starts), evaluator);
        self.generate(&mut code, evaluator);
        code
    }

    fn record_command_paths(&self, scope: &EmptyScope<'_>, evaluator: &mut Evaluator<'_>) {
        evaluator.record_paths(&self.setting(&["terraform", "extra_arguments"]), Use::Value, scope);
        for kind in ["before_hook", "after_hook"] {
            for hook in self.setting(&["terraform", kind]).children() {
                evaluator.record_paths(&hook.field("execute"), Use::Value, scope);
                if is_for_planning(&hook.field("commands")) && hook.field("if").as_bool() != Some(false) {
                    evaluator.mark_open(OpenReason::RunsAProgram(format!("a {kind}")));
                }
            }
        }
    }

    fn generate(&self, code: &mut Code, evaluator: &mut Evaluator<'_>) {
        for (_, block) in self.setting(&["generate"]).known_fields() {
            let Some(file) = self.dir.join(&block.field("path").interpolated()) else { continue };
            let is_enabled = block.field("disable").as_bool() != Some(true);
            let is_loaded = is_enabled && file.parent().as_ref() == Some(&self.dir);
            let contents = block.field("contents");
            let name = file.file_name();
            let texts = contents.possibilities().iter().take(if contents.is_decided() { 1 } else { usize::MAX });
            for text in texts.map(Value::interpolated) {
                // A line that is wholly unknown most often holds whole settings, so the rest can be parsed without it.
                let lines = text.split_inclusive('\n').filter(|line| line.trim() != UNKNOWN || **line == *text);
                let known: String = lines.collect();
                if is_loaded && is_code(&file) {
                    let document = Syntax::of_code(name).parse(&known);
                    if !document.is_complete {
                        evaluator.mark_open(OpenReason::UnreadableFile(file.clone()));
                    }
                    code.documents.push(Rc::new(document));
                } else if is_loaded && is_auto_loaded(&file) {
                    code.generated_values.push(Syntax::of_values(name).parse(&text));
                } else if is_code(&file) && is_enabled {
                    evaluator.mark_open(OpenReason::UnreadableFile(file.clone()));
                } else if is_enabled {
                    evaluator.files.mark_generated(file.clone());
                }
            }
        }
    }

    /// A map of the values in the unit's `inputs`.
    pub fn inputs(&self) -> Value {
        match self.setting(&["inputs"]) {
            Value::Error => Value::map([]),
            inputs => inputs.decided().clone(),
        }
    }

    pub fn extra_arguments(&self) -> ExtraArguments {
        let mut extra = ExtraArguments::default();
        let blocks = self.setting(&["terraform", "extra_arguments"]);
        for block in blocks.children().filter(|block| is_for_planning(&block.field("commands"))) {
            let texts = |name| match block.field(name) {
                Value::Error | Value::Null => Vec::new(),
                list => {
                    list.items().map_or(vec![UNKNOWN.into()], |items| items.iter().map(Value::interpolated).collect())
                }
            };
            extra.args.extend(texts("arguments").iter().map(ToString::to_string));
            let files = [texts("required_var_files"), texts("optional_var_files")].concat();
            extra.args.extend(files.iter().map(|file| format!("-var-file={file}")));
            let variables = block.field("env_vars");
            let inputs = variables
                .known_fields()
                .filter_map(|(name, value)| Some((name.strip_prefix("TF_VAR_")?.into(), value.clone())));
            extra.input_variables.push(Value::map(inputs));
            for (name, value) in variables.known_fields() {
                match &**name {
                    "TF_WORKSPACE" => extra.workspace = Some(value.clone()),
                    name if name.starts_with("TF_CLI_ARGS") => {
                        extra.args.extend(shlex::split(&value.interpolated()).unwrap_or_default())
                    }
                    _ => {}
                }
            }
        }
        extra
    }

    /// The backend's kind and settings from the unit's `remote_state`, if it has one. The kind is empty if it cannot be
    /// evaluated.
    pub fn remote_state(&self) -> Option<(String, Value)> {
        let remote_state = Some(self.setting(&["remote_state"])).filter(|found| *found != Value::Error)?;
        Some(match remote_state.field("backend").known_text() {
            Some(kind) => (kind.to_string(), remote_state.field("config")),
            None => (String::new(), Value::Unknown),
        })
    }

    pub fn unit(self, evaluator: &mut Evaluator<'_>) -> Unit {
        let mut below = BTreeSet::new();
        let mut dependency_units = BTreeMap::<_, OutputNames>::new();
        let mut mocks = Mocks::default();
        let references = self.terragrunt.dependency_references.take();
        let mut depend_on = |dir: Option<RepoPath>, dependency: &Value, used: &[Vec<String>]| {
            let Some(dir) = dir.filter(|_| dependency.field("enabled").as_bool() != Some(false)) else { return };
            if mocks::gives_outputs(dependency) {
                let outputs = dependency_units.entry(dir.clone()).or_default();
                used.iter().for_each(|keys| outputs.insert(keys.first().map(String::as_str)));
            }
            below.insert(dir);
        };
        for (name, dependency) in self.setting(&["dependency"]).known_fields() {
            let dir = unit_at(&dependency.field("config_path"), &self.dir);
            let used = mocks::outputs_used(name, &references);
            mocks.add(dir.clone(), dependency, &used);
            depend_on(dir, dependency, &used);
        }
        // The unit can pass the dependencies of a file that it reads around as values, so all their outputs count as
        // used.
        for (file, settings) in self.terragrunt.configs_read() {
            for (_, dependency) in settings.field("dependency").known_fields() {
                let dir = file.parent().and_then(|dir| unit_at(&dependency.field("config_path"), &dir));
                if mocks::are_merged(dependency) {
                    mocks.add(dir.clone(), dependency, &[Vec::new()]);
                }
                // A file that many units read can name one of those units.
                depend_on(dir.filter(|dir| *dir != self.dir), dependency, &[Vec::new()]);
            }
        }
        below.extend(
            self.setting(&["dependencies", "paths"]).decided().children().filter_map(|path| unit_at(path, &self.dir)),
        );
        let binary = self.setting(&["terraform_binary"]).known_text().unwrap_or_default();
        Unit {
            below,
            dependency_units,
            mocks,
            distribution: Distribution::ALL.into_iter().find(|kind| binary.ends_with(kind.program())),
            is_skipped: self.terragrunt.lacks_values_for(&self.settings, evaluator) || self.is_excluded(),
            included: self.terragrunt.included.take(),
            templates: self.terragrunt.templates.take(),
            sources: self.sources,
        }
    }

    /// Whether the unit opts out of plans, with `exclude` or with the older `skip`.
    fn is_excluded(&self) -> bool {
        let actions = self.setting(&["exclude", "actions"]);
        let mut actions = actions.decided().children().filter_map(Value::known_text);
        let covers_plans =
            actions.any(|action| matches!(&*action.to_lowercase(), "all" | "all_except_output" | "plan"));
        (covers_plans && self.setting(&["exclude", "if"]).as_bool() == Some(true))
            || self.setting(&["skip"]).as_bool() == Some(true)
    }
}

/// The directory of the unit that `path` names from `dir`.
fn unit_at(path: &Value, dir: &RepoPath) -> Option<RepoPath> {
    let Place::Path(path) = locate(&path.known_text()?, dir) else { return None };
    if UNIT_FILES.contains(&path.file_name()) { path.parent() } else { Some(path) }
}

/// Whether a list of commands may have one that runs while the unit plans.
fn is_for_planning(commands: &Value) -> bool {
    let may_plan = |command: &Value| command.known_text().is_none_or(|command| PLANNING_COMMANDS.contains(&&*command));
    commands.items().is_none_or(|commands| commands.iter().any(may_plan))
}
