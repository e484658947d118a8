//! Terragrunt's stacks: files that generate units, and further stacks, by copying folders.

use std::{collections::BTreeSet, sync::Arc};

use super::{Target, engine_inputs::EngineInputs, terragrunt::Terragrunt, unit::source_dir};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{OpenReason, RootId, Variables},
    },
    hcl::Block,
    roots::{
        eval::{Entry, Evaluator, Files, Value},
        reader::{Reader, Syntax},
    },
};

pub const STACK_FILE: &str = "terragrunt.stack.hcl";
const GENERATED_FOLDER: &str = ".terragrunt-stack";
/// A stack that nests deeper than this most likely includes itself.
const MAX_DEPTH: usize = 10;

/// A unit that a committed stack generates.
#[derive(Clone, PartialEq)]
pub struct StackUnit {
    /// The directory of the committed stack.
    pub stack: RepoPath,
    /// The names of the nested stacks that lead to the unit, followed by the unit's name.
    names: Vec<String>,
}

/// What a committed stack generates.
#[derive(Default)]
pub struct Stack {
    /// Each unit, with the directory that it is generated in.
    pub units: Vec<(RepoPath, StackUnit)>,
    /// The folders that the stack copies, which are therefore neither roots nor stacks by themselves.
    pub templates: BTreeSet<RepoPath>,
    /// The stack files, here or in a template, whose units and stacks cannot all be evaluated.
    pub unreadable: BTreeSet<RepoPath>,
}

/// A `unit` or a `stack` block.
struct StackBlock {
    name: String,
    is_a_stack: bool,
    /// The directory to generate, or `None` if its path cannot be evaluated.
    dir: Option<RepoPath>,
    /// The folder to copy, or `None` if the source is another repository or cannot be evaluated.
    template: Option<RepoPath>,
    values: Value,
}

impl Stack {
    pub fn read(dir: &RepoPath, server: &Variables, reader: &Reader<'_>) -> Self {
        let root = RootId::at(dir.clone());
        let target = Target { root, is_for_any_workspace: true, workflow: Arc::default(), stack_unit: None };
        let mut stack = Self::default();
        let evaluator = &mut Evaluator::new(Files::new(reader), dir.clone());
        let route = StackUnit { stack: dir.clone(), names: Vec::new() };
        stack.add(dir, None, &route, &EngineInputs::without_steps(&target, server), evaluator);
        stack
    }

    fn add(
        &mut self,
        dir: &RepoPath,
        values: Option<Value>,
        route: &StackUnit,
        engine_inputs: &EngineInputs<'_>,
        evaluator: &mut Evaluator<'_>,
    ) {
        let (blocks, mut is_complete) = stack_blocks(dir, values, None, engine_inputs, evaluator);
        for block in blocks {
            let route = StackUnit { names: [&route.names[..], &[block.name]].concat(), ..route.clone() };
            self.templates.extend(block.template.iter().map(|template| evaluator.files.original(template)));
            match (block.dir, block.template) {
                (Some(generated), _) if !block.is_a_stack => self.units.push((generated, route)),
                (Some(generated), Some(template)) if route.names.len() < MAX_DEPTH && evaluator.spend(1000) => {
                    evaluator.files.copy(&template, generated.clone());
                    self.add(&generated, Some(block.values), &route, engine_inputs, evaluator);
                }
                _ => is_complete = false,
            }
        }
        if !is_complete && let Some(file) = dir.join(STACK_FILE) {
            self.unreadable.insert(evaluator.files.original(&file));
        }
    }
}

impl StackUnit {
    /// Lets the evaluator see the folders that Terragrunt would generate for this unit, and returns the unit's values.
    pub(super) fn generate(&self, engine_inputs: &EngineInputs<'_>, evaluator: &mut Evaluator<'_>) -> Value {
        let mut dir = self.stack.clone();
        let mut values = None;
        for (number, name) in (1..).zip(&self.names) {
            let (blocks, _) = stack_blocks(&dir, values, Some(name), engine_inputs, evaluator);
            let block = blocks.into_iter().find(|block| block.is_a_stack == (number < self.names.len()));
            let Some(StackBlock { dir: Some(generated), template: Some(template), values: given, .. }) = block else {
                add_settings_above(&dir, evaluator);
                evaluator.mark_open(OpenReason::UnknownSource(evaluator.files.original(&dir)));
                return Value::Unknown;
            };
            evaluator.files.copy(&template, generated.clone());
            (dir, values) = (generated, Some(given));
        }
        values.unwrap_or(Value::Unknown)
    }
}

/// Records the settings files above `dir` as inputs. A unit from another repository can read any of them with
/// `find_in_parent_folders`.
fn add_settings_above(dir: &RepoPath, evaluator: &mut Evaluator<'_>) {
    for dir in dir.clone().ancestors() {
        for file in evaluator.files.children(&dir) {
            let is_a_setting =
                [".hcl", ".yaml", ".yml", ".json", ".tfvars"].iter().any(|end| file.as_str().ends_with(end));
            if is_a_setting && !file.file_name().starts_with('.') && evaluator.files.entry(&file) == Entry::File {
                evaluator.add(&file);
            }
        }
    }
}

/// The blocks of the stack in `dir`, or only the blocks named `only`. The flag says whether the whole file could be
/// read.
fn stack_blocks(
    dir: &RepoPath,
    values: Option<Value>,
    only: Option<&str>,
    engine_inputs: &EngineInputs<'_>,
    evaluator: &mut Evaluator<'_>,
) -> (Vec<StackBlock>, bool) {
    let Some(file) = dir.join(STACK_FILE) else { return (Vec::new(), false) };
    let is_wanted = |block: &Block| only.is_none_or(|name| block.label(0) == name);
    let terragrunt = Terragrunt::new(engine_inputs, dir.clone(), values, evaluator);
    let stack = terragrunt.read(&file, &is_wanted, evaluator);
    if terragrunt.lacks_values_for(&stack, evaluator) {
        return (Vec::new(), false);
    }
    // A mistyped block must not look like a unit that was deleted.
    let document = evaluator.files.document(&file, Syntax::Native);
    let is_known = |block: &Block| {
        matches!(&*block.kind, "locals" | "unit" | "stack") && (&*block.kind == "locals") == block.labels.is_empty()
    };
    let mut blocks = Vec::new();
    for kind in ["unit", "stack"] {
        for (name, block) in stack.field(kind).known_fields() {
            let is_beside = block.field("no_dot_terragrunt_stack").as_bool() == Some(true);
            let folder = if is_beside { Some(dir.clone()) } else { dir.join(GENERATED_FOLDER) };
            let template = source_dir(block.field("source").decided(), dir, evaluator);
            blocks.push(StackBlock {
                name: name.to_string(),
                is_a_stack: kind == "stack",
                dir: folder.zip(block.field("path").known_text()).and_then(|(folder, path)| folder.join(&path)),
                template: template.filter(|template| evaluator.files.entry(template) == Entry::Folder),
                values: Some(block.field("values")).filter(|values| *values != Value::Error).unwrap_or(Value::map([])),
            });
        }
    }
    (blocks, document.is_complete && document.body.blocks.iter().all(is_known))
}
