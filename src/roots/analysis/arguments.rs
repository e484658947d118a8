//! The values that a root's variables and its backend get from files, flags and the environment.

use super::{
    engine_inputs::{EmptyScope, EngineInputs},
    module::Code,
    unit::Config,
};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{flag_value, flag_values, is_auto_loaded},
    },
    hcl::{Document, parse_expression},
    roots::{
        eval::{Context, Evaluator, Opened, Scope, Use, Value, merge},
        reader::Syntax,
    },
};

pub struct Arguments {
    /// A map of the root's variables.
    pub values: Value,
    /// One map of settings for each `-backend-config`.
    pub backend_config: Vec<Value>,
}

impl Arguments {
    pub fn of(
        engine_inputs: &EngineInputs<'_>,
        unit: Option<&Config>,
        code: &Code,
        evaluator: &mut Evaluator<'_>,
    ) -> Self {
        let dirs = code.base_dirs();
        let scope = EmptyScope(&dirs);
        let extra = unit.map(Config::extra_arguments).unwrap_or_default();

        // Each source overrides those before it.
        let mut sources: Vec<_> = unit.map(Config::inputs).into_iter().collect();
        let from_environment =
            engine_inputs.input_variables().map(|(name, text)| (name.into(), parse_value(text, evaluator, &scope)));
        sources.push(Value::map(from_environment.collect::<Vec<_>>()));
        if engine_inputs.has_unknown_variables {
            sources.push(Value::Unknown);
        }
        sources.extend(extra.input_variables);
        sources.extend(auto_loaded(&code.dirs, evaluator).iter().map(|file| read_values(file, evaluator, &scope)));
        sources.extend(code.generated_values.iter().map(|document| attributes(document, evaluator, &scope)));
        sources.extend(values_in(&extra.args, evaluator, &scope));
        if code.dirs.iter().any(|dir| evaluator.files.has_child(dir, "env")) {
            sources.push(values_file(&format!("env/{}.tfvars", engine_inputs.workspace()), evaluator, &scope));
        }
        sources.extend(values_in(&engine_inputs.plan_args, evaluator, &scope));

        let given = flag_values(&[&extra.args[..], &engine_inputs.init_args].concat(), "backend-config");
        let settings = |given: &String| match given.split_once('=') {
            Some((name, value)) => Value::map([(name.into(), Value::text(value))]),
            None => values_file(given, evaluator, &scope),
        };
        Self { values: merge(&sources), backend_config: given.iter().map(settings).collect() }
    }
}

/// The values files that the engine loads without a flag, in the order in which it loads them.
fn auto_loaded(dirs: &[RepoPath], evaluator: &mut Evaluator<'_>) -> Vec<RepoPath> {
    let mut files: Vec<_> = dirs.iter().flat_map(|dir| evaluator.files.children(dir)).filter(is_auto_loaded).collect();
    files.sort_by_cached_key(|file| (file.file_name().contains(".auto."), file.file_name().to_owned()));
    // A unit's own file replaces that of the same name in its source.
    files.chunk_by(|one, other| one.file_name() == other.file_name()).filter_map(<[_]>::last).cloned().collect()
}

/// Returns one map of values for each `-var` and `-var-file`.
fn values_in(args: &[String], evaluator: &mut Evaluator<'_>, scope: &dyn Scope) -> Vec<Value> {
    let mut words = args.iter();
    let mut maps = Vec::new();
    while let Some(word) = words.next() {
        if let Some(file) = flag_value(word, "var-file", &mut words) {
            maps.push(values_file(file, evaluator, scope));
        } else if let Some((name, text)) = flag_value(word, "var", &mut words).and_then(|given| given.split_once('=')) {
            maps.push(Value::map([(name.into(), parse_value(text, evaluator, scope))]));
        }
    }
    maps
}

/// Parses the value of a `-var` or a `TF_VAR_` variable: a list or map in HCL, or else a string without quotes.
fn parse_value(text: &str, evaluator: &mut Evaluator<'_>, scope: &dyn Scope) -> Value {
    let collection = text.starts_with(['[', '{']).then(|| parse_expression(text)).flatten();
    collection.map_or_else(|| Value::text(text), |collection| evaluator.evaluate(&collection, Context::new(scope)))
}

/// Reads a values file. A missing file gives no values: the engine reports it, unless it is optional.
pub fn values_file(path: &str, evaluator: &mut Evaluator<'_>, scope: &dyn Scope) -> Value {
    match evaluator.open_file(&Value::text(path), scope) {
        Opened::File(file) => read_values(&file, evaluator, scope),
        Opened::Missing => Value::map([]),
        Opened::Unknown => Value::Unknown,
    }
}

fn read_values(file: &RepoPath, evaluator: &mut Evaluator<'_>, scope: &dyn Scope) -> Value {
    evaluator.add(file);
    let document = evaluator.load(file, Syntax::of_values(file.as_str()));
    attributes(&document, evaluator, scope)
}

fn attributes(document: &Document, evaluator: &mut Evaluator<'_>, scope: &dyn Scope) -> Value {
    let attributes = document.body.attributes.iter();
    let fields: Vec<_> =
        attributes.map(|(name, value)| (name.clone(), evaluator.evaluate(value, Context::new(scope)))).collect();
    let values = if document.is_complete { Value::map(fields) } else { Value::partial_map(fields) };
    evaluator.record_paths(&values, Use::Value, scope);
    values
}
