//! A tree's directories of code, with what their files say before anything is evaluated.

use std::collections::{BTreeMap, BTreeSet};

use super::{analysis::UNIT_FILES, cache::Cache, reader::Reader};
use crate::{
    domain::{
        base::{FileKind, RepoPath, Tree, VersionConstraint},
        terraform::{
            Distribution, is_code, is_in_a_cache, is_named_as_a_backend_file, is_override, is_values,
            may_be_for_terragrunt,
        },
    },
    hcl::{Block, Document},
};

const TERRAGRUNT_SETTINGS: [&str; 7] =
    ["locals", "inputs", "include", "terraform", "remote_state", "generate", "dependency"];

/// What one file says literally.
#[derive(Default, PartialEq)]
pub struct Summary {
    /// Each `source` that starts with `./` or `../`.
    local_modules: Vec<String>,
    has_a_backend: bool,
    required_versions: Vec<VersionConstraint>,
    /// Other tools use HCL too, so only the content tells whether a file is for Terragrunt or for `-backend-config`.
    has_terragrunt_settings: bool,
    has_only_attributes: bool,
}

#[derive(Default)]
pub struct Module {
    pub code_files: usize,
    pub has_a_unit_file: bool,
    pub has_a_backend: bool,
    /// The module's `required_version`, as each engine would read it.
    pub requires: BTreeMap<Distribution, VersionConstraint>,
    /// The directories of the local modules that this module calls by a literal source.
    pub calls: Vec<RepoPath>,
    /// The directories that the module's symlinked files of code really lie in.
    pub symlinked_dirs: Vec<RepoPath>,
}

pub struct Modules {
    by_dir: BTreeMap<RepoPath, Box<Module>>,
}

impl Summary {
    pub fn of(Document { body, is_complete }: &Document) -> Self {
        let mut names = body.attributes.iter().map(|(name, _)| name).chain(body.blocks.iter().map(|block| &block.kind));
        let sources = body.blocks_of("module").filter_map(|module| module.body.attribute("source")?.as_text());
        let sources = sources.map(|source| source.replace('\\', "/"));
        let mut settings = body.blocks_of("terraform").flat_map(|block| &block.body.blocks);
        let required_version = |block: &Block| block.body.attribute("required_version")?.as_text()?.parse().ok();
        Self {
            local_modules: sources.filter(|source| matches!(source.split('/').next(), Some("." | ".."))).collect(),
            has_terragrunt_settings: names.any(|name| TERRAGRUNT_SETTINGS.contains(&&**name)),
            has_only_attributes: *is_complete && body.blocks.is_empty() && !body.attributes.is_empty(),
            has_a_backend: settings.any(|block| matches!(&*block.kind, "backend" | "cloud")),
            required_versions: body.blocks_of("terraform").filter_map(required_version).collect(),
        }
    }
}

/// The files, other than values, that are for Terragrunt or for `-backend-config` by their name and their content.
pub fn settings_files(reader: &Reader<'_>, cache: &Cache) -> BTreeSet<RepoPath> {
    let files = || reader.tree.0.keys().filter(|file| !is_values(file) && !file.file_name().starts_with('.'));
    let is_terragrunt_file =
        |file: &RepoPath| file.file_name().starts_with("terragrunt.") && may_be_for_terragrunt(file);
    let has_terragrunt = files().any(is_terragrunt_file);
    let is_a_setting = |file: &&RepoPath| {
        let has_values_beside_it = || {
            file.as_str()
                .strip_suffix(".hcl")
                .is_some_and(|stem| reader.tree.0.contains_key(&*format!("{stem}.tfvars")))
        };
        is_terragrunt_file(file)
            || (has_terragrunt && may_be_for_terragrunt(file) && cache.summary(file, reader).has_terragrunt_settings)
            || ((is_named_as_a_backend_file(file) || has_values_beside_it())
                && cache.summary(file, reader).has_only_attributes)
    };
    files().filter(is_a_setting).cloned().collect()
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
    pub fn read<'a>(listed: impl Iterator<Item = &'a RepoPath>, reader: &Reader<'_>, cache: &Cache) -> Self {
        let tree = reader.tree;
        let links = reader.links;
        let mut modules = Self { by_dir: listed.map(|dir| (links.follow(dir), Box::default())).collect() };
        let is_a_unit_file = |path: &RepoPath| UNIT_FILES.contains(&path.file_name());
        let files = tree.0.iter().filter(|(path, _)| (is_code(path) || is_a_unit_file(path)) && !is_in_a_cache(path));
        let mut files: Vec<_> = files.collect();
        files.sort_by_cached_key(|(path, _)| is_override(path));
        for files in files.chunk_by(|(one, _), (other, _)| one.folders().next() == other.folders().next()) {
            let dir = files[0].0.parent().unwrap_or_else(RepoPath::top);
            let module = modules.by_dir.entry(dir.clone()).or_default();
            for &(path, file) in files {
                if is_a_unit_file(path) {
                    module.has_a_unit_file = true;
                    continue;
                }
                let summary = cache.summary(path, reader);
                module.code_files += 1;
                module.has_a_backend |= summary.has_a_backend;
                module
                    .calls
                    .extend(summary.local_modules.iter().filter_map(|source| Some(links.follow(&dir.join(source)?))));
                module.add_constraints(path, tree, &summary.required_versions);
                let home = (file.kind == FileKind::Symlink).then(|| links.follow(path).parent()).flatten();
                module.symlinked_dirs.extend(home.filter(|home| *home != dir));
            }
        }
        modules
    }

    pub fn get(&self, dir: &RepoPath) -> Option<&Module> {
        self.by_dir.get(dir).map(AsRef::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&RepoPath, &Module)> {
        self.by_dir.iter().map(|(dir, module)| (dir, &**module))
    }

    /// These directories, and those of the modules that they call by literal sources, at any depth.
    pub fn reached_from(&self, dirs: impl IntoIterator<Item = RepoPath>) -> BTreeSet<RepoPath> {
        let mut reached = BTreeSet::new();
        let mut pending = Vec::from_iter(dirs);
        while let Some(dir) = pending.pop() {
            let calls = self.get(&dir).map_or(&[][..], |module| &module.calls);
            if reached.insert(dir) {
                pending.extend_from_slice(calls);
            }
        }
        reached
    }

    /// The nearest module above the file. What lies in a hidden folder belongs to no module outside that folder.
    pub fn owner_of(&self, file: &RepoPath) -> Option<&RepoPath> {
        let is_hidden = |dir: &str| dir.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
        let nearest = file.folders().find(|dir| self.by_dir.contains_key(*dir) || is_hidden(dir))?;
        self.by_dir.get_key_value(nearest).map(|(dir, _)| dir)
    }
}

impl Module {
    fn add_constraints(&mut self, path: &RepoPath, tree: &Tree, constraints: &[VersionConstraint]) {
        for constraint in constraints {
            for distribution in Distribution::ALL.into_iter().filter(|kind| is_loaded_by(*kind, path, tree)) {
                let combined = match self.requires.remove(&distribution) {
                    Some(earlier) if !is_override(path) => constraint.clone().and(earlier),
                    _ => constraint.clone(),
                };
                self.requires.insert(distribution, combined);
            }
        }
    }
}
