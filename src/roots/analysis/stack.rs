//! Terragrunt's stacks: files that generate units, and further stacks, by copying folders.

use std::{collections::BTreeSet, sync::Arc};

use super::{Subject, run::Run, terragrunt::Terragrunt, unit::source_dir};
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
/// A stack that nests deeper most likely includes itself.
const DEEPEST: usize = 10;

/// A unit that a committed stack generates.
#[derive(Clone, PartialEq)]
pub struct StackUnit {
    /// The directory of the committed stack.
    pub stack: RepoPath,
    /// The name of each stack on the way, and last the unit's own.
    names: Vec<String>,
}

/// What a committed stack generates.
#[derive(Default)]
pub struct Stack {
    /// By the directory that each is generated in.
    pub units: Vec<(RepoPath, StackUnit)>,
    /// The folders that it copies, which are therefore neither roots nor stacks by themselves.
    pub templates: BTreeSet<RepoPath>,
    /// The stack files, here or in a template, that generate something which cannot be told.
    pub unreadable: BTreeSet<RepoPath>,
}

/// A `unit` or a `stack` block.
struct Part {
    name: String,
    is_a_stack: bool,
    /// `None` if its path does not work out.
    dir: Option<RepoPath>,
    /// `None` if it is copied from another repository, or its source does not work out.
    template: Option<RepoPath>,
    values: Value,
}

impl Stack {
    pub fn read(dir: &RepoPath, server: &Variables, reader: &Reader<'_>) -> Self {
        let root = RootId::at(dir.clone());
        let subject = Subject { root, is_for_any_workspace: true, workflow: Arc::default(), stack_unit: None };
        let (mut stack, evaluator) = (Self::default(), &mut Evaluator::new(Files::new(reader), dir.clone()));
        let route = StackUnit { stack: dir.clone(), names: Vec::new() };
        stack.add(dir, None, &route, &Run::without_steps(&subject, server), evaluator);
        stack
    }

    fn add(
        &mut self,
        dir: &RepoPath,
        values: Option<Value>,
        route: &StackUnit,
        run: &Run<'_>,
        evaluator: &mut Evaluator<'_>,
    ) {
        let (parts, mut is_complete) = parts_of(dir, values, None, run, evaluator);
        for part in parts {
            let route = StackUnit { names: [&route.names[..], &[part.name]].concat(), ..route.clone() };
            self.templates.extend(part.template.iter().map(|template| evaluator.files.original(template)));
            match (part.dir, part.template) {
                (Some(generated), _) if !part.is_a_stack => self.units.push((generated, route)),
                (Some(generated), Some(template)) if route.names.len() < DEEPEST && evaluator.spend(1000) => {
                    evaluator.files.copy(&template, generated.clone());
                    self.add(&generated, Some(part.values), &route, run, evaluator);
                }
                _ => is_complete = false,
            }
        }
        self.unreadable
            .extend(dir.join(STACK_FILE).filter(|_| !is_complete).map(|file| evaluator.files.original(&file)));
    }
}

impl StackUnit {
    /// Lets the evaluator see the folders that Terragrunt would generate for this unit, and returns the unit's values.
    pub(super) fn generate(&self, run: &Run<'_>, evaluator: &mut Evaluator<'_>) -> Value {
        let (mut dir, mut values) = (self.stack.clone(), None);
        for (number, name) in (1..).zip(&self.names) {
            let (parts, _) = parts_of(&dir, values, Some(name), run, evaluator);
            let part = parts.into_iter().find(|part| part.is_a_stack == (number < self.names.len()));
            let Some(Part { dir: Some(generated), template: Some(template), values: given, .. }) = part else {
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

/// A unit from another repository can find these with `find_in_parent_folders`, and nothing here tells which it does.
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

/// The blocks of the stack in `dir`, or only those called `only`. The flag tells whether the whole file could be read.
fn parts_of(
    dir: &RepoPath,
    values: Option<Value>,
    only: Option<&str>,
    run: &Run<'_>,
    evaluator: &mut Evaluator<'_>,
) -> (Vec<Part>, bool) {
    let Some(file) = dir.join(STACK_FILE) else { return (Vec::new(), false) };
    let is_wanted = |block: &Block| only.is_none_or(|name| block.label(0) == name);
    let terragrunt = Terragrunt::new(run, dir.clone(), values, evaluator);
    let stack = terragrunt.read(&file, &is_wanted, evaluator);
    if terragrunt.lacks_values_for(&stack, evaluator) {
        return (Vec::new(), false);
    }
    // A mistyped block must not pass for a unit that is gone.
    let document = evaluator.files.document(&file, Syntax::Native);
    let is_known = |block: &Block| {
        matches!(&*block.kind, "locals" | "unit" | "stack") && (&*block.kind == "locals") == block.labels.is_empty()
    };
    let mut parts = Vec::new();
    for kind in ["unit", "stack"] {
        for (name, block) in stack.field(kind).known_fields() {
            let is_beside = block.field("no_dot_terragrunt_stack").as_bool() == Some(true);
            let folder = if is_beside { Some(dir.clone()) } else { dir.join(GENERATED_FOLDER) };
            let template = source_dir(block.field("source").decided(), dir, evaluator);
            parts.push(Part {
                name: name.to_string(),
                is_a_stack: kind == "stack",
                dir: folder.zip(block.field("path").known_text()).and_then(|(folder, path)| folder.join(&path)),
                template: template.filter(|template| evaluator.files.entry(template) == Entry::Folder),
                values: Some(block.field("values")).filter(|values| *values != Value::Error).unwrap_or(Value::map([])),
            });
        }
    }
    (parts, document.is_complete && document.body.blocks.iter().all(is_known))
}
