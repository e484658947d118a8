//! A tree's directories of Terraform code, and how they lead to each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::{
    facts::{Declarations, Facts, Values},
    links::Links,
    named_paths::NamedPath,
    reader::Reader,
    terragrunt::Units,
};
use crate::domain::{
    path::RepoPath,
    plan::Distribution,
    tree::{File, FileKind, Tree},
    version::Constraint,
};

#[derive(Default)]
pub struct Module {
    pub has_code: bool,
    /// Its `required_version`, as each engine would read it.
    pub requires: BTreeMap<Distribution, Constraint>,
    pub declarations: Declarations,
    /// Empty unless its declarations need them.
    pub values: Values,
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
    by_dir: BTreeMap<RepoPath, Box<Module>>,
}

/// Whether the engine would load the file as code.
pub fn is_code(path: &RepoPath) -> bool {
    let stem = path.file_name().trim_end_matches(".json");
    (stem.ends_with(".tf") || stem.ends_with(".tofu")) && !is_hidden(path)
}

pub fn is_hidden(path: &RepoPath) -> bool {
    let is_a_cache = |folder| matches!(folder, ".terraform" | ".terragrunt-cache");
    path.file_name().starts_with('.') || (path.as_str().contains(".terra") && path.segments().any(is_a_cache))
}

fn is_prose(path: &RepoPath) -> bool {
    path.as_str().rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("md"))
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
        let mut code: Vec<_> = tree.0.iter().filter(|(path, _)| is_code(path)).collect();
        // The engine reads override files last, so their backend wins.
        code.sort_by_cached_key(|(path, _)| is_override(path));
        let open = |path, file| match file {
            &File { kind: FileKind::Plain | FileKind::Executable, .. } => Some(file),
            _ => links.open(tree, path),
        };
        let by_dir = || code.chunk_by(|(one, _), (other, _)| one.folders().next() == other.folders().next());
        for files in by_dir() {
            let dir = files[0].0.parent().unwrap_or_else(RepoPath::top);
            let module = modules.at(&dir);
            for &(path, file) in files {
                let facts =
                    open(path, file).map(|file| reader.facts(path, &file.blob)).transpose()?.unwrap_or_default();
                module.add_code(&dir, links, &facts);
                module.add_constraints(path, tree, &facts.required_versions);
                let home = (file.kind == FileKind::Symlink).then(|| links.follow(path).parent()).flatten();
                module.borrows.extend(home.filter(|home| *home != dir));
            }
        }
        for files in by_dir() {
            let module = modules.at(&files[0].0.parent().unwrap_or_else(RepoPath::top));
            let needed = if module.declarations.need_values() { files } else { &[] };
            for (path, file) in needed.iter().filter_map(|&(path, file)| Some((path, open(path, file)?))) {
                let values = reader.values(path, &file.blob)?;
                module.values.defaults.extend(values.defaults.clone());
                module.values.locals.extend(values.locals.clone());
            }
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
        self.by_dir.get(dir).map(AsRef::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RepoPath, &Module)> {
        self.by_dir.iter().map(|(dir, module)| (dir, &**module))
    }

    /// The module in `root`, and those that it calls at any depth.
    pub fn reached_from(&self, root: &RepoPath) -> Vec<(&RepoPath, &Module)> {
        let (mut reached, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![root]);
        while let Some(dir) = pending.pop() {
            if let Some((dir, module)) = self.by_dir.get_key_value(dir).filter(|(dir, _)| seen.insert(*dir)) {
                pending.extend(&module.calls);
                reached.push((dir, &**module));
            }
        }
        reached
    }

    /// Gives each file to the nearest module above it. Prose and hidden folders belong to none.
    fn share_out(&mut self, tree: &Tree) {
        let files: Vec<_> = tree.0.iter().filter(|(path, _)| !is_prose(path)).collect();
        for files in files.chunk_by(|(one, _), (other, _)| one.folders().next() == other.folders().next()) {
            let is_hidden = |dir: &str| dir.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
            let owner = files[0].0.folders().find(|dir| self.by_dir.contains_key(*dir) || is_hidden(dir));
            if let Some(module) = owner.and_then(|dir| self.by_dir.get_mut(dir)) {
                module.files.extend(files.iter().map(|(path, _)| (*path).clone()));
                module.links.extend(
                    files.iter().filter(|(_, file)| file.kind == FileKind::Symlink).map(|(path, _)| (*path).clone()),
                );
            }
        }
    }
}

impl Module {
    fn add_code(&mut self, dir: &RepoPath, links: &Links, facts: &Facts) {
        facts.local_modules.iter().for_each(|source| self.call(dir.join(source).as_ref(), links));
        self.has_code = true;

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
