//! Finds which roots a tree has, what each reads, and which of them a change affects. Nothing here runs any code.
//!
//! An [`Index`] describes one tree: `discovery` finds its roots, and `analysis` and `eval` evaluate their code. A
//! [`Diff`] compares two indexes, and [`Trees`] turns the indexes of a pull request into the roots to plan.

mod analysis;
mod cache;
mod changes;
mod discovery;
mod environment_files;
mod eval;
mod history;
mod inputs;
mod layers;
mod links;
mod modules;
mod projects;
mod reader;
mod setup;
mod states;
pub mod tree_cache;
mod trees;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, OnceLock},
};

use self::{
    analysis::{Analysis, StackUnit, Unit},
    environment_files::{UnusedValues, Variant},
    inputs::RootsByPath,
    layers::RootLinks,
    links::Links,
    modules::Modules,
    projects::Projects,
    setup::VersionFiles,
};
use crate::domain::{
    base::{Digest, RepoPath, Tree},
    command::Selector,
    decide::ProtectedRoots,
    terraform::{
        AtlantisYaml, BaseRelation, InputScope, PathPattern, PlanArgs, Project, Root, RootChange, RootCondition,
        RootId, RulesRoot, Source, StateAliases, Variables, Workspace,
    },
};

pub use self::{
    cache::Cache,
    changes::Diff,
    history::{BranchCommit, root_histories},
    reader::{SIZE_LIMIT, Syntax},
    trees::{PossibleOwner, Trees},
};

/// The Terraform code of one tree.
pub struct Index {
    tree: Arc<Tree>,
    links: Arc<Links>,
    modules: Modules,
    version_files: VersionFiles,
    /// Terragrunt's files and backend files.
    settings_files: BTreeSet<RepoPath>,
    atlantis_yaml: AtlantisYaml,
    /// The server's environment variables, which every run gets.
    variables: Arc<Variables>,
    /// Only the forge can tell which addresses name the same state, so `TreeCache` sets this once the index is built.
    state_aliases: StateAliases,

    projects: Projects,
    /// The listed projects whose directory the tree lacks.
    missing_projects: Projects,
    /// The roots that values files and backend files define.
    variants: BTreeMap<RootId, Variant>,
    /// The files that are inputs only of the roots that name them, and not of every root in their directory. Each has
    /// the name of its environment, if a root there is named after that environment.
    environment_files: BTreeMap<RepoPath, Option<String>>,
    /// For each directory of roots, the values files that define no root.
    unused_values: BTreeMap<RepoPath, UnusedValues>,
    /// The units that stacks generate, by the directory that each is generated in.
    stack_units: BTreeMap<RepoPath, StackUnit>,
    /// The folders that stacks copy.
    stack_templates: BTreeSet<RepoPath>,
    /// The stacks that may generate more units than are known, each with the stack files that cannot be evaluated.
    unreadable_stacks: BTreeMap<RepoPath, BTreeSet<RepoPath>>,

    /// The directories that look like roots or units, whether or not they are planned.
    root_dirs: BTreeSet<RepoPath>,
    roots: BTreeSet<RootId>,
    analyses: BTreeMap<RootId, Analyses>,

    /// Digest of the files that may matter to any root.
    other_files: OnceLock<Digest>,
    links_between_roots: OnceLock<RootLinks>,
    /// The roots that may have an input at or below each path.
    roots_by_path: OnceLock<RootsByPath>,
    /// A cache of the protected roots, by the workspaces that were searched.
    protected: Mutex<BTreeMap<BTreeSet<Workspace>, Arc<ProtectedRoots>>>,
}

struct Analyses {
    own: Arc<Analysis>,
    /// Set if the code would read differently in another workspace, which a command can ask for.
    in_any_workspace: Option<Arc<Analysis>>,
    /// The files that the directory would read only in a workspace that is not a root.
    of_other_workspaces: Vec<RepoPath>,
}

/// An index, with one of the commits that have its tree.
#[derive(Clone)]
pub struct Snapshot {
    pub source: Source,
    pub index: Arc<Index>,
}

impl std::ops::Deref for Snapshot {
    type Target = Index;

    fn deref(&self) -> &Index {
        &self.index
    }
}

/// An id that sorts before every root in `dir`.
fn first_in(dir: &RepoPath) -> RootId {
    RootId { dir: dir.clone(), workspace: Workspace::first(), name: None, former_state: None }
}

impl Index {
    pub fn roots(&self) -> impl Iterator<Item = &RootId> {
        self.roots.iter()
    }

    /// The listed projects whose directory the tree lacks, unless a hook may still create it.
    pub fn missing_projects(&self) -> impl Iterator<Item = &RootId> {
        self.missing_projects.values().filter(|project| !project.setup.needs_hooks).map(|project| &project.id)
    }

    /// The names that decide the root's environment.
    pub fn rules_root(&self, root: &RootId) -> RulesRoot {
        RulesRoot::of(root, &self.configured_setup(root).workflow)
    }

    /// The roots in `dir`, in any workspace and under any name.
    fn roots_in(&self, dir: &RepoPath) -> impl Iterator<Item = &RootId> + use<'_> {
        let dir = dir.clone();
        self.roots.range(first_in(&dir)..).take_while(move |root| root.dir == dir)
    }

    fn project(&self, root: &RootId) -> Option<&Project> {
        self.projects.get(root).or_else(|| self.missing_projects.get(root))
    }

    /// The `when_modified` of the root's project, which is empty if the project or the key is absent.
    fn when_modified(&self, root: &RootId) -> &[PathPattern] {
        self.projects.get(root).and_then(|project| project.when_modified.as_deref()).unwrap_or_default()
    }

    fn projects_in(&self, dir: &RepoPath) -> impl Iterator<Item = &Project> + use<'_> {
        self.roots_in(dir).filter_map(|root| self.projects.get(root))
    }

    /// The root's analysis. If this tree has the root only in another workspace or under another name, the closest one.
    fn analysis(&self, root: &RootId) -> Option<&Analysis> {
        if let Some(exact) = self.analyses.get(root) {
            return Some(&exact.own);
        }
        let siblings = self.analyses.range(first_in(&root.dir)..).take_while(|(other, _)| other.dir == root.dir);
        let (_, closest) =
            siblings.min_by_key(|(other, _)| (other.name != root.name, !other.workspace.is_default()))?;
        Some(closest.in_any_workspace.as_ref().unwrap_or(&closest.own))
    }

    fn unit(&self, root: &RootId) -> Option<&Unit> {
        self.analysis(root)?.unit.as_ref()
    }

    fn condition(&self, root: &RootId) -> RootCondition {
        let from_stack =
            || self.stack_units.get(&root.dir).map(|unit| RootCondition::WhileStackHasIt(unit.stack.clone()));
        self.variants.get(root).map(|variant| variant.condition.clone()).or_else(from_stack).unwrap_or_default()
    }

    /// The roots of this tree that may be another tree's root, which can have another name here, or none.
    fn counterparts_of(&self, other: &RootId) -> Vec<RootId> {
        let alike: Vec<_> =
            self.roots_in(&other.dir).filter(|root| root.workspace == other.workspace).cloned().collect();
        match alike.len() {
            0 => self.has_dir_of(other).then(|| other.clone()).into_iter().collect(),
            _ if alike.contains(other) => vec![other.clone()],
            _ => alike,
        }
    }

    /// Like [`Self::counterparts_of`] for a root of `earlier`, but without the other roots that `earlier` already had.
    fn successors_of(&self, root: &RootId, earlier: &Self) -> Vec<RootId> {
        let mut found = self.counterparts_of(root);
        found.retain(|other| other == root || !earlier.roots.contains(other));
        if found.is_empty() && self.has_dir_of(root) { vec![root.clone()] } else { found }
    }

    /// The roots that `asked` names and that are not `affected`: another directory, or another workspace of an affected
    /// one.
    fn named_by(&self, asked: &Selector, affected: &BTreeSet<RootId>) -> BTreeSet<RootId> {
        let dirs: Vec<&RepoPath> = match (&asked.project, &asked.dir) {
            (Some(_), _) => Vec::new(),
            (None, Some(dirs)) if dirs.is_pattern() => {
                self.roots.iter().map(|id| &id.dir).filter(|dir| dirs.matches(dir)).collect()
            }
            (None, Some(dir)) => vec![&dir.typed],
            (None, None) if asked.workspace.is_some() => affected.iter().map(|id| &id.dir).collect(),
            (None, None) => Vec::new(),
        };
        // A directory whose roots all have names is planned only under those names.
        let has_only_names =
            |dir| self.roots_in(dir).next().is_some() && self.roots_in(dir).all(|root| root.name.is_some());
        let is_unlisted =
            |dir: &&RepoPath| self.projects_in(dir).next().is_none() && self.atlantis_yaml.allows_unlisted(dir);
        let unlisted = dirs.into_iter().filter(is_unlisted).filter(|dir| !has_only_names(*dir));
        let unlisted = unlisted
            .map(|dir| RootId { workspace: asked.workspace.clone().unwrap_or_default(), ..RootId::at(dir.clone()) });
        let known = self.projects.keys().chain(self.variants.keys());
        let known = known.filter(|id| asked.has_dir_or_project() && asked.matches_id(id)).cloned();
        known.chain(unlisted).filter(|id| !affected.contains(id)).collect()
    }

    /// Whether `root` would be a root in a workspace that no file names. Only a directory without projects has such
    /// roots.
    fn takes_workspace(&self, root: &RootId) -> bool {
        let is_plain = root.name.is_none() && root.former_state.is_none() && !root.workspace.is_default();
        is_plain
            && !self.roots.contains(root)
            && self.roots_in(&root.dir).any(|other| other.name.is_none())
            && self.projects_in(&root.dir).next().is_none()
    }

    /// Whether the root's directory still holds a root, in any workspace. A directory in a submodule is assumed to.
    fn has_dir_of(&self, root: &RootId) -> bool {
        self.root_dirs.contains(&root.dir) || self.tree.submodule_at(&root.dir).is_some()
    }

    /// Whether this tree deletes another tree's root, which existed there under `condition`.
    fn has_deleted(&self, root: &RootId, condition: &RootCondition) -> bool {
        match condition {
            _ if root.former_state.is_some() => true,
            RootCondition::WhileStackHasIt(stack) if self.unreadable_stacks.contains_key(stack) => false,
            RootCondition::WhileFilesExist(files) if !self.roots.contains(root) => {
                !self.has_dir_of(root) || !files.iter().any(|file| self.tree.0.contains_key(file))
            }
            _ => !self.has_dir_of(root),
        }
    }
}

impl Snapshot {
    /// Describes the root `id`, if it may be planned. Any directory with code in it may, when someone names it.
    pub fn root(&self, id: &RootId, args: &PlanArgs) -> Option<Root> {
        // A directory that is listed under another name or workspace must not escape its project's rules.
        let is_allowed = self.projects.contains_key(id) || self.projects_in(&id.dir).next().is_none();
        is_allowed.then(|| self.root_listed_or_not(id, args))?
    }

    fn root_listed_or_not(&self, id: &RootId, args: &PlanArgs) -> Option<Root> {
        (self.analysis(id).is_some() || self.modules.get(&id.dir).is_some()).then(|| self.describe(id, args))
    }

    /// Describes the root, whether or not its directory exists.
    fn describe(&self, id: &RootId, args: &PlanArgs) -> Root {
        let project = self.project(id);
        let mut inputs = self.inputs(id);
        inputs.add(args.files().filter_map(|file| id.dir.join(file)));
        let patterns = project.and_then(|project| project.when_modified.as_deref()).unwrap_or_default();
        let selected = projects::selected(patterns, |dir| self.tree.under(dir));
        let setup = self.setup(id, &inputs);
        // A variable from a comment can point the code anywhere.
        let is_closed = inputs.open.is_none() && args.with_command().is_empty();
        Root {
            id: id.clone(),
            source: self.source.clone(),
            inputs: self.digest_of(inputs.among(&self.tree).union(&selected).copied()),
            input_scope: if is_closed { inputs.scope(&selected) } else { InputScope::Open },
            init_cache_key: is_closed.then(|| self.plain_backend(id, &setup)).flatten(),
            planned_workspace: None,
            partial_checkout: None,
            condition: self.condition(id),
            change: RootChange::Changed,
            state: self.state(id),
            protected_alias: None,
            reads: self.states_read(id),
            parameters: self.parameters(id),
            reported: None,
            base: BaseRelation::default(),
            readers: Vec::new(),
            below: BTreeSet::new(),
            order: project.map_or(0, |project| project.order),
            dependency_units: self
                .unit(id)
                .into_iter()
                .flat_map(|unit| unit.dependency_units.keys().cloned())
                .collect(),
            setup,
            requirements: project.map(|project| project.requirements.clone()).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests;
