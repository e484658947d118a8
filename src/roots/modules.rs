//! A tree's directories of Terraform code, and how they lead to each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::{
    facts::{Declarations, Facts},
    links::Links,
    named_paths::NamedPath,
    reader::Reader,
    terragrunt::Units,
};
use crate::domain::{
    path::RepoPath,
    plan::Distribution,
    tree::{FileKind, Tree},
    version::Constraint,
};

#[derive(Default)]
pub struct Module {
    pub has_code: bool,
    /// Its `required_version`, as each engine would read it.
    pub requires: BTreeMap<Distribution, Constraint>,
    pub declarations: Declarations,
    /// The directories of the local modules that it calls.
    pub calls: Vec<RepoPath>,
    /// The directories that its symlinked code lives in.
    pub borrows: Vec<RepoPath>,
    /// Its own files, with those of subfolders that hold no code.
    pub files: Vec<RepoPath>,
    /// Its own symlinks, and those on the way to its modules.
    pub links: Vec<RepoPath>,
    pub named: Vec<NamedPath>,
}

pub struct Modules {
    by_dir: BTreeMap<RepoPath, Module>,
}

/// Whether the engine would load the file as code.
pub fn is_code(path: &RepoPath) -> bool {
    let stem = path.file_name().trim_end_matches(".json");
    (stem.ends_with(".tf") || stem.ends_with(".tofu")) && !is_hidden(path)
}

pub fn is_hidden(path: &RepoPath) -> bool {
    path.file_name().starts_with('.')
        || path.segments().any(|folder| matches!(folder, ".terraform" | ".terragrunt-cache"))
}

fn is_override(path: &RepoPath) -> bool {
    path.file_name().split('.').next().is_some_and(|stem| stem.ends_with("override"))
}

/// Terraform knows no `.tofu` file, and for OpenTofu one hides the `.tf` file of the same name.
fn is_loaded_by(distribution: Distribution, path: &RepoPath, tree: &Tree) -> bool {
    match (path.as_str().rsplit_once(".tf").filter(|(_, rest)| matches!(*rest, "" | ".json")), distribution) {
        (Some((stem, rest)), Distribution::OpenTofu) => !tree.0.contains_key(format!("{stem}.tofu{rest}").as_str()),
        (Some(_), Distribution::Terraform) | (None, Distribution::OpenTofu) => true,
        (None, Distribution::Terraform) => false,
    }
}

impl Modules {
    /// The `listed` directories count as modules even with no code, since a workflow may bring its own.
    pub fn read<'a>(
        tree: &Tree,
        links: &Links,
        listed: impl Iterator<Item = &'a RepoPath>,
        units: &Units,
        reader: &mut Reader<'_>,
    ) -> io::Result<Self> {
        let mut modules = Self { by_dir: BTreeMap::new() };
        let mut code: Vec<_> = tree.0.keys().filter(|path| is_code(path)).collect();
        // The engine reads override files last, so their backend wins.
        code.sort_by_key(|path| is_override(path));
        for path in code {
            let facts =
                links.open(tree, path).map(|file| reader.facts(path, &file.blob)).transpose()?.unwrap_or_default();
            let module = modules.at(&path.parent().unwrap_or_else(RepoPath::top));
            module.add_code(path, links, &facts);
            module.add_constraints(path, tree, &facts.required_versions);
        }
        for dir in listed {
            modules.at(dir).call(links.has_one_in(dir).then_some(dir), links);
        }
        for (dir, unit) in units {
            modules.at(dir).call(unit.source.as_ref(), links);
        }
        modules.share_out(tree);
        Ok(modules)
    }

    fn at(&mut self, dir: &RepoPath) -> &mut Module {
        self.by_dir.entry(dir.clone()).or_default()
    }

    pub fn get(&self, dir: &RepoPath) -> Option<&Module> {
        self.by_dir.get(dir)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RepoPath, &Module)> {
        self.by_dir.iter()
    }

    /// The module in `root`, and those that it calls at any depth.
    pub fn reached_from(&self, root: &RepoPath) -> Vec<(&RepoPath, &Module)> {
        let (mut reached, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![root]);
        while let Some(dir) = pending.pop() {
            if let Some((dir, module)) = self.by_dir.get_key_value(dir).filter(|(dir, _)| seen.insert(*dir)) {
                pending.extend(&module.calls);
                reached.push((dir, module));
            }
        }
        reached
    }

    /// Gives each file to the nearest module above it. Prose and hidden folders belong to none.
    fn share_out(&mut self, tree: &Tree) {
        for (path, file) in tree.0.iter().filter(|(path, _)| !path.file_name().to_ascii_lowercase().ends_with(".md")) {
            let mut folders = path.parent().into_iter().flat_map(RepoPath::upwards);
            let owner = folders.find(|dir| self.by_dir.contains_key(dir) || dir.file_name().starts_with('.'));
            if let Some(module) = owner.and_then(|dir| self.by_dir.get_mut(&dir)) {
                module.files.push(path.clone());
                if file.kind == FileKind::Symlink {
                    module.links.push(path.clone());
                }
            }
        }
    }
}

impl Module {
    fn add_code(&mut self, path: &RepoPath, links: &Links, facts: &Facts) {
        let dir = path.parent().unwrap_or_else(RepoPath::top);
        facts.local_modules.iter().for_each(|source| self.call(dir.join(source).as_ref(), links));
        self.has_code = true;
        self.borrows.extend(links.follow(path).parent().filter(|home| *home != dir));
        self.named.extend(facts.named.iter().cloned());
        self.declarations.absorb(facts.declarations.clone());
    }

    fn add_constraints(&mut self, path: &RepoPath, tree: &Tree, constraints: &[Constraint]) {
        for constraint in constraints {
            for distribution in Distribution::ALL.into_iter().filter(|kind| is_loaded_by(*kind, path, tree)) {
                let earlier = self.requires.remove(&distribution).filter(|_| !is_override(path));
                self.requires.insert(distribution, earlier.into_iter().fold(constraint.clone(), Constraint::and));
            }
        }
    }

    fn call(&mut self, dir: Option<&RepoPath>, links: &Links) {
        let steps = dir.map(|dir| links.through(dir)).unwrap_or_default();
        self.calls.extend(steps.last().cloned());
        self.links.extend(steps.into_iter().filter(|step| links.has_one_in(step)));
    }
}
