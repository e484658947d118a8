//! How a root is run: what its project says, completed from its code.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use super::{Index, links::Links, reader::Reader};
use crate::domain::{
    path::RepoPath,
    plan::Distribution,
    root::RootId,
    tree::{FileKind, Tree},
    version,
    version::Constraint,
    workflow::{Driver, Recipe},
};

/// The files of tfenv and tofuenv. `None` for one that names no exact version, such as `latest`.
pub type VersionFiles = BTreeMap<RepoPath, Option<semver::Version>>;

fn version_file_name(distribution: Distribution) -> &'static str {
    match distribution {
        Distribution::Terraform => ".terraform-version",
        Distribution::OpenTofu => ".opentofu-version",
    }
}

pub fn read_version_files(tree: &Tree, links: &Links, reader: &mut Reader<'_>) -> io::Result<VersionFiles> {
    let names = Distribution::ALL.map(version_file_name);
    let paths = tree.0.keys().filter(|path| names.contains(&path.file_name()));
    let files = paths.filter_map(|path| Some((path, links.open(tree, path)?)));
    let version = |text: String| {
        text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')).and_then(version::lenient)
    };
    files.map(|(path, file)| Ok((path.clone(), version(reader.text(&file.blob)?)))).collect()
}

impl Index {
    pub(super) fn configured_recipe(&self, root: &RootId) -> &Recipe {
        self.projects.get(root).map_or(&self.manifest.recipe, |project| &project.recipe)
    }

    /// `read` is all that the root reads.
    pub(super) fn recipe(&self, root: &RootId, read: &BTreeSet<&RepoPath>) -> Recipe {
        let mut recipe = self.configured_recipe(root).clone();
        for distribution in Distribution::ALL {
            if let Some(constraint) = self.constraint(&root.dir, distribution) {
                recipe.engine.versions.entry(distribution).or_insert(constraint);
            }
        }
        if let Some(unit) = self.units.get(&root.dir) {
            recipe.engine.distribution = recipe.engine.distribution.or(unit.distribution);
            let mocked = unit.fed_by.clone().into_iter().filter(|(_, outputs)| !outputs.is_empty()).collect();
            recipe.driver = Driver::Terragrunt { mocked };
        }
        let is_link = |path: &&&RepoPath| self.tree.0.get(**path).is_some_and(|file| file.kind == FileKind::Symlink);
        recipe.modules = self
            .modules
            .reached_from(&root.dir)
            .into_iter()
            // A module in a submodule is called, but has no code in this tree.
            .flat_map(|(dir, module)| {
                [dir].into_iter().chain(module.calls.iter().filter(|dir| self.modules.get(dir).is_none()))
            })
            .filter(|dir| **dir != root.dir)
            .cloned()
            .collect();
        recipe.links = read.iter().filter(is_link).map(|path| (*path).clone()).collect();
        recipe
    }

    /// The nearest.
    pub(super) fn version_file(&self, dir: &RepoPath, distribution: Distribution) -> Option<RepoPath> {
        let mut candidates = dir
            .clone()
            .upwards()
            .take_while(|_| !self.version_files.is_empty())
            .filter_map(|dir| dir.join(version_file_name(distribution)));
        candidates.find(|path| self.version_files.contains_key(path))
    }

    fn constraint(&self, dir: &RepoPath, distribution: Distribution) -> Option<Constraint> {
        let pinned = self.version_file(dir, distribution).and_then(|path| self.version_files.get(&path)?.clone());
        let modules = self.modules.reached_from(dir).into_iter();
        let required = modules.filter_map(|(_, module)| module.requires.get(&distribution).cloned());
        pinned.map(Constraint::exactly).or(required.reduce(Constraint::and))
    }
}
