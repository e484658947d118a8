//! Evaluates the blocks of Terraform code: their instances, their arguments, and what a provider may read.

use std::rc::Rc;

use super::declarations::Definition;
use crate::{
    domain::terraform::OpenReason,
    hcl::{Block, Expr},
    roots::eval::{CHECKOUT, Context, Evaluator, Use, Value},
};

/// A resource with more instances than this is evaluated as one instance whose key is unknown.
const MAX_RESOURCE_INSTANCES: usize = 5000;

/// Arguments that the engine takes for itself.
const META_ARGUMENTS: [&str; 5] = ["count", "for_each", "depends_on", "provider", "providers"];

/// The data sources that run a program, or follow references between files, while the engine plans.
const PROGRAM_DATA_SOURCES: [&str; 6] =
    ["external", "shell_script", "toolbox_external", "kustomization_build", "kustomization_overlay", "jsonnet_file"];

/// The arguments that are known to be read as a path. If such a value cannot be evaluated, the root is open.
const PATH_ARGUMENTS: [(&str, &str, &str); 9] = [
    ("data", "local_file", "filename"),
    ("data", "local_sensitive_file", "filename"),
    ("data", "archive_file", "source_dir"),
    ("data", "archive_file", "source_file"),
    ("resource", "archive_file", "source_dir"),
    ("resource", "archive_file", "source_file"),
    ("resource", "template_dir", "source_dir"),
    ("data", "sops_file", "source_file"),
    ("data", "kubectl_path_documents", "pattern"),
];

/// An argument whose name ends in one of these words is read as a folder.
const FOLDER_WORDS: [&str; 6] = ["dir", "directory", "folder", "context", "chart", "path"];

/// The arguments of a block that its provider or module gets.
pub fn arguments<'a>(definition: &Definition<'a>) -> impl Iterator<Item = &'a (Rc<str>, Expr)> {
    definition.attributes().filter(|(name, _)| !META_ARGUMENTS.contains(&&**name))
}

/// Evaluates `instance` once for each instance of a block, and returns what a reference to the block gives.
pub fn for_each_instance(
    definition: &Definition<'_>,
    max_instances: usize,
    context: Context<'_>,
    evaluator: &mut Evaluator<'_>,
    mut instance: impl FnMut(Context<'_>, &mut Evaluator<'_>) -> Value,
) -> Value {
    if let Some(collection) = definition.attribute("for_each") {
        // A list can only come from a variable whose type makes it a set.
        let collection = evaluator.evaluate(collection, context);
        let collection = collection.items().map_or(collection.clone(), |items| Value::set(items.to_vec()));
        return iterate(&collection, "each", max_instances, context, evaluator, instance);
    }
    let Some(count) = definition.attribute("count") else { return instance(context, evaluator) };
    let count = evaluator.evaluate(count, context).as_index().filter(|count| *count <= max_instances);
    let mut at = |index: Value, evaluator: &mut Evaluator<'_>| {
        instance(context.with(&[("count", Value::map([("index".into(), index)]))]), evaluator)
    };
    match count {
        Some(0) => {
            evaluator.reached_if(false, |evaluator| at(Value::Number(0.0), evaluator));
            Value::list([])
        }
        Some(count) => Value::list((0..count).map(|index| at(Value::Number(index as f64), evaluator))),
        None => {
            at(Value::Unknown, evaluator);
            Value::Unknown
        }
    }
}

/// Evaluates `instance` with each item of `collection` under `name`, and returns the results by key.
fn iterate(
    collection: &Value,
    name: &str,
    max_instances: usize,
    context: Context<'_>,
    evaluator: &mut Evaluator<'_>,
    mut instance: impl FnMut(Context<'_>, &mut Evaluator<'_>) -> Value,
) -> Value {
    let unknown = || (Value::Unknown, Value::Unknown);
    let entries_of = |collection: &Value| {
        collection.entries().filter(|entries| entries.len() <= max_instances).unwrap_or_else(|| {
            let known = collection
                .known_fields()
                .take(max_instances)
                .map(|(key, value)| (Value::Text(key.clone()), value.clone()));
            known.chain([unknown()]).collect()
        })
    };
    let mut entries: Vec<_> = collection.possibilities().iter().flat_map(entries_of).collect();
    let is_reached = !entries.is_empty();
    if !is_reached || entries.contains(&unknown()) {
        evaluator.record_paths(collection, Use::Value, context.scope);
        if !is_reached {
            entries.push(unknown());
        }
    }
    let result = |(key, value): (Value, Value)| {
        let item = [(name, Value::map([("key".into(), key.clone()), ("value".into(), value)]))];
        let result = evaluator.reached_if(is_reached, |evaluator| instance(context.with(&item), evaluator));
        key.known_text().map(|key| (key, result))
    };
    let results: Vec<_> = entries.into_iter().map(result).collect();
    match results.into_iter().collect::<Option<Vec<_>>>() {
        _ if !is_reached => Value::map([]),
        Some(results) if collection.is_decided() => Value::map(results),
        _ => Value::Unknown,
    }
}

/// Evaluates a block other than a module call, and returns the arguments of its instances. `on_instance` is called with
/// the arguments of each instance.
pub fn evaluate_block(
    definition: &Definition<'_>,
    usage: Use,
    context: Context<'_>,
    evaluator: &mut Evaluator<'_>,
    mut on_instance: impl FnMut(&Value, &mut Evaluator<'_>),
) -> Value {
    let Some(block) = definition.block() else { return Value::Unknown };
    for_each_instance(definition, MAX_RESOURCE_INSTANCES, context, evaluator, |context, evaluator| {
        if matches!(&*block.kind, "data" | "ephemeral") && PROGRAM_DATA_SOURCES.contains(&block.label(0)) {
            evaluator.mark_open(OpenReason::RunsAProgram(format!("data.{}.{}", block.label(0), block.label(1))));
        }
        let instance = evaluator.bounded(context, |evaluator| body(definition, block, usage, context, evaluator));
        on_instance(&instance, evaluator);
        instance
    })
}

fn body(
    definition: &Definition<'_>,
    block: &Block,
    usage: Use,
    context: Context<'_>,
    evaluator: &mut Evaluator<'_>,
) -> Value {
    let mut fields = Vec::new();
    for (name, value) in arguments(definition) {
        let value = evaluator.evaluate(value, context);
        let is_read = PATH_ARGUMENTS.contains(&(&block.kind, block.label(0), name));
        evaluator.record_paths(&value, if is_read { Use::Read } else { use_of(name, &value, usage) }, context.scope);
        fields.push((name.clone(), value));
    }
    for inner in &block.body.blocks {
        let definition = Definition::of(inner);
        // These blocks decide nothing that a plan shows.
        let usage = if matches!(&*inner.kind, "provisioner" | "connection" | "lifecycle") {
            usage.min(Use::Value)
        } else {
            usage
        };
        match &*inner.kind {
            "dynamic" => dynamic_block(inner, usage, context, evaluator),
            _ => fields.push((inner.kind.clone(), evaluate_block(&definition, usage, context, evaluator, |_, _| {}))),
        }
    }
    Value::partial_map(fields)
}

fn dynamic_block(block: &Block, usage: Use, context: Context<'_>, evaluator: &mut Evaluator<'_>) {
    let iterator = block.body.attribute("iterator").and_then(|name| name.as_variable().or(name.as_text()));
    let collection =
        block.body.attribute("for_each").map_or(Value::Unknown, |items| evaluator.evaluate(items, context));
    iterate(
        &collection,
        iterator.unwrap_or(block.label(0)),
        MAX_RESOURCE_INSTANCES,
        context,
        evaluator,
        |context, evaluator| {
            for content in block.body.blocks_of("content") {
                evaluate_block(&Definition::of(content), usage, context, evaluator, |_, _| {});
            }
            Value::Unknown
        },
    );
}

/// An argument such as `source_dir = ".."` is read as a folder, even if that lies at or above the root.
pub fn use_of(name: &str, value: &Value, usage: Use) -> Use {
    let is_a_folder = name.rsplit('_').next().is_some_and(|word| FOLDER_WORDS.contains(&word)) && name != "working_dir";
    let is_a_path = value.known_text().is_some_and(|text| text.starts_with('.') || text.starts_with(CHECKOUT));
    if usage == Use::Argument && is_a_folder && is_a_path { Use::Read } else { usage }
}
