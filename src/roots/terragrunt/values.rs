//! Working out one unit's values: locals, other files' locals, and the functions that make paths. The rest is unknown.

use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use super::{Outline, UNIT_FILE};
use crate::{
    domain::{path::RepoPath, state::Variables, tree::Tree},
    roots::term::Term,
};

/// Stands for the checkout's path. It is no absolute path, so a local state below it counts as one in the checkout.
const TOP: &str = "\u{1}";
/// Bounds the work on one value, and so ends a reference to itself.
const STEPS: usize = 200;
const LONGEST: usize = 4096;

pub struct Config {
    pub dir: RepoPath,
    pub outline: Arc<Outline>,
}

pub type Configs = BTreeMap<RepoPath, Config>;

/// A term, with what gives it its meaning.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    term: &'a Term,
    pub file: &'a Config,
    /// The unit's, except in a file that is read and not included.
    dir: &'a RepoPath,
}

pub struct Evaluator<'a> {
    tree: &'a Tree,
    configs: &'a Configs,
    variables: &'a Variables,
    unit: &'a Config,
    steps: Cell<usize>,
}

impl<'a> Value<'a> {
    pub fn of_file(file: &'a Config, dir: &'a RepoPath) -> Self {
        Self { term: &file.outline.config, file, dir }
    }

    pub fn mentions(self) -> impl Iterator<Item = Self> {
        self.file.outline.mentions.iter().map(move |term| self.with(term))
    }

    fn with(self, term: &'a Term) -> Self {
        Self { term, ..self }
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(tree: &'a Tree, configs: &'a Configs, variables: &'a Variables, unit: &'a Config) -> Self {
        Self { tree, configs, variables, unit, steps: Cell::new(0) }
    }

    pub fn own_file(&self) -> Value<'a> {
        Value::of_file(self.unit, &self.unit.dir)
    }

    pub fn get(&self, value: Value<'a>, fields: &[&str]) -> Option<Value<'a>> {
        self.afresh().descend(value, fields)
    }

    /// Those of a map with their names, or those of a list.
    pub fn items(&self, value: Option<Value<'a>>) -> Vec<(&'a str, Value<'a>)> {
        match value.and_then(|value| self.afresh().resolve(value)) {
            Some(map @ Value { term: Term::Map(fields), .. }) => {
                fields.iter().map(|(name, term)| (name.as_str(), map.with(term))).collect()
            }
            Some(list @ Value { term: Term::List(items), .. }) => {
                items.iter().map(|term| ("", list.with(term))).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn text(&self, value: Value<'a>, fields: &[&str]) -> Option<String> {
        self.evaluate(self.get(value, fields)?)
    }

    /// It may stand at the end of a word, as in `-var-file=${get_repo_root()}/common.tfvars`.
    pub fn path(&self, value: Value<'a>, fields: &[&str]) -> Option<RepoPath> {
        locate(&self.text(value, fields)?, value.dir)
    }

    fn afresh(&self) -> &Self {
        self.steps.set(STEPS);
        self
    }

    fn descend(&self, value: Value<'a>, fields: &[impl AsRef<str>]) -> Option<Value<'a>> {
        fields.iter().try_fold(self.resolve(value)?, |found, field| match found.term {
            Term::Map(inner) => self.resolve(found.with(inner.get(field.as_ref())?)),
            _ => None,
        })
    }

    /// Follows references, into other files too.
    fn resolve(&self, value: Value<'a>) -> Option<Value<'a>> {
        self.steps.set(self.steps.get().checked_sub(1)?);
        match value.term {
            Term::Reference(path) => match &path[..] {
                [kind, fields @ ..] if kind == "local" => {
                    self.descend(self.descend(Value::of_file(value.file, value.dir), &["locals"])?, fields)
                }
                [kind, label, fields @ ..] if kind == "include" => match self.included(Some(label)) {
                    Some(file) => self.descend(Value::of_file(file, value.dir), fields),
                    None => self.descend(Value::of_file(self.included(Some(""))?, value.dir), &path[1..]),
                },
                _ => None,
            },
            Term::Fields(inner, fields) => self.descend(value.with(inner), fields),
            Term::Call(name, args) if name == "read_terragrunt_config" => {
                let file = self.configs.get(&locate(&self.evaluate(value.with(args.first()?))?, value.dir)?)?;
                Some(Value::of_file(file, &file.dir))
            }
            _ => Some(value),
        }
    }

    /// With no label, the first.
    fn included(&self, label: Option<&str>) -> Option<&'a Config> {
        let includes = self.descend(self.own_file(), &["include"])?;
        let Term::Map(labels) = includes.term else { return None };
        let label = label.or(labels.keys().next().map(String::as_str))?;
        self.configs.get(&locate(&self.evaluate(self.descend(includes, &[label, "path"])?)?, &self.unit.dir)?)
    }

    fn evaluate(&self, value: Value<'a>) -> Option<String> {
        let value = self.resolve(value)?;
        let all =
            |terms: &'a [Term]| terms.iter().map(|term| self.evaluate(value.with(term))).collect::<Option<Vec<_>>>();
        let text = match value.term {
            Term::Text(text) => text.clone(),
            Term::Joined(parts) => all(parts)?.concat(),
            Term::Call(name, args) => self.call(name, &all(args)?, value)?,
            _ => return None,
        };
        (text.len() <= LONGEST).then_some(text)
    }

    fn call(&self, name: &str, args: &[String], at: Value<'a>) -> Option<String> {
        let first = args.first().map(String::as_str);
        let is_included = at.file.dir != *at.dir;
        let parent = || if is_included { &at.file.dir } else { self.included(first).map_or(at.dir, |file| &file.dir) };
        Some(match name {
            "get_repo_root" => TOP.to_owned(),
            "get_terragrunt_dir" => absolute(at.dir),
            "get_original_terragrunt_dir" => absolute(&self.unit.dir),
            "get_parent_terragrunt_dir" => absolute(parent()),
            "get_path_from_repo_root" => at.dir.to_string(),
            "get_path_to_repo_root" => RepoPath::top().seen_from(at.dir),
            "path_relative_to_include" => at.dir.seen_from(parent()),
            "path_relative_from_include" => parent().seen_from(at.dir),
            "find_in_parent_folders" => {
                let mut candidates = at.dir.parent()?.upwards().filter_map(|dir| dir.join(first.unwrap_or(UNIT_FILE)));
                candidates
                    .find(|path| self.tree.under(path).next().is_some())
                    .map(|path| absolute(&path))
                    .or(args.get(1).cloned())?
            }
            "dirname" => first?.rsplit_once('/').map_or(".", |(dir, _)| dir).to_owned(),
            "basename" => first?.rsplit('/').next()?.to_owned(),
            "get_env" => self.variables.get(first?).or(args.get(1))?.clone(),
            _ => return None,
        })
    }
}

fn absolute(path: &RepoPath) -> String {
    [TOP].into_iter().chain(path.segments()).collect::<Vec<_>>().join("/")
}

fn locate(text: &str, dir: &RepoPath) -> Option<RepoPath> {
    match text.split_once(TOP) {
        Some((_, rest)) => RepoPath::top().join(rest.trim_start_matches('/')),
        None => dir.join(text),
    }
}

pub fn is_local(source: &str) -> bool {
    source.starts_with(TOP) || matches!(source.split('/').next(), Some("." | ".."))
}
