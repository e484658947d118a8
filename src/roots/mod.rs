//! Which roots a tree has, what each reads, and which of them a change affects. Nothing here runs any code.

mod facts;
mod json;
mod layers;
mod modules;
mod named_paths;
mod projects;
mod states;
mod survey;
mod term;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use self::{
    layers::Layers,
    modules::{Module, Modules},
    states::ValueFiles,
};
pub use self::{
    modules::{Reader, SIZE_LIMIT},
    states::Surroundings,
    survey::{Protected, Trees},
};
use crate::domain::{
    args::PlanArgs,
    manifest::{DiscoveryMode, Manifest, Project},
    path::RepoPath,
    plan::Digest,
    root::{Fate, Root, RootId, Selector, Source, Workspace},
    state::StateHome,
    tree::Tree,
    workflow::Recipe,
};

/// Code in these folders is there to be called or tested, not applied.
const LIBRARY_FOLDERS: [&str; 8] =
    ["modules", "module", "examples", "example", "test", "tests", "testdata", "fixtures"];

/// The Terraform code of one tree.
pub struct Index {
    source: Source,
    tree: Tree,
    modules: Modules,
    manifest: Manifest,
    projects: BTreeMap<RootId, Project>,
    /// The directories that look like roots, listed or not.
    root_dirs: BTreeSet<RepoPath>,
    roots: BTreeSet<RootId>,
    surroundings: Arc<Surroundings>,
    value_files: ValueFiles,
}

impl Index {
    pub fn build(
        source: Source,
        tree: Tree,
        manifest: Manifest,
        surroundings: Arc<Surroundings>,
        reader: &mut Reader<'_>,
    ) -> std::io::Result<Self> {
        let projects = projects::present(&manifest, &tree);
        let modules = Modules::read(&tree, projects.keys().map(|id| &id.dir), reader)?;
        let used: BTreeSet<&RepoPath> =
            modules.iter().flat_map(|(_, module)| module.calls.iter().chain(&module.borrows)).collect();
        let is_root = |(dir, module): &(&RepoPath, &Module)| {
            let in_library =
                dir.segments().any(|name| LIBRARY_FOLDERS.iter().any(|folder| folder.eq_ignore_ascii_case(name)));
            module.declarations.backend.is_some() || !(used.contains(dir) || in_library)
        };
        let listed: BTreeSet<_> = projects.keys().map(|id| &id.dir).collect();
        let found: BTreeSet<_> = modules.iter().filter(is_root).map(|(dir, _)| dir).collect();
        let discovered =
            found.difference(&listed).map(|dir| RootId::at((*dir).clone())).filter(|id| manifest.discovers(id));
        let roots = discovered.chain(projects.keys().cloned()).collect();
        let root_dirs = found.union(&listed).map(|dir| (*dir).clone()).collect();
        let mut index = Self {
            source,
            tree,
            modules,
            manifest,
            projects,
            root_dirs,
            roots,
            surroundings,
            value_files: ValueFiles::new(),
        };
        index.value_files = index.read_value_files(reader)?;
        Ok(index)
    }

    fn recipe(&self, root: &RootId) -> &Recipe {
        self.projects.get(root).map_or(&self.manifest.recipe, |project| &project.recipe)
    }

    fn projects_in(&self, dir: &RepoPath) -> impl Iterator<Item = &Project> {
        let dir = dir.clone();
        let first = RootId { dir: dir.clone(), workspace: Workspace::first(), name: None };
        self.projects.range(first..).map(|(_, project)| project).take_while(move |project| project.id.dir == dir)
    }

    /// The roots that `asked` names beside the `affected` ones: another directory, or another workspace of theirs.
    fn named_by(&self, asked: &Selector, affected: &BTreeSet<RootId>) -> BTreeSet<RootId> {
        let is_listed = |dir: &RepoPath| self.projects_in(dir).next().is_some();
        let named: BTreeSet<RootId> = match (&asked.project, &asked.dir) {
            (Some(_), _) => self.projects.keys().filter(|id| id.name == asked.project).cloned().collect(),
            (None, Some(dir)) if is_listed(dir) => self.projects_in(dir).map(|project| project.id.clone()).collect(),
            // With discovery turned off, the list is all that may be planned.
            (None, _) if self.manifest.discovery.mode == DiscoveryMode::Disabled => BTreeSet::new(),
            (None, dir) => {
                let dirs = dir.iter().chain(
                    affected
                        .iter()
                        .map(|id| &id.dir)
                        .filter(|found| dir.is_none() && asked.workspace.is_some() && !is_listed(found)),
                );
                dirs.map(|dir| RootId {
                    workspace: asked.workspace.clone().unwrap_or_default(),
                    ..RootId::at(dir.clone())
                })
                .collect()
            }
        };
        &named - affected
    }

    /// Any directory with code in it can be planned, when someone names it.
    pub fn root(&self, id: &RootId, args: &PlanArgs) -> Option<Root> {
        let project = self.projects.get(id);
        // A directory that is listed, but not under this name or workspace, must not shed its project's rules.
        self.modules.get(&id.dir).filter(|_| project.is_some() || self.projects_in(&id.dir).next().is_none())?;
        let mut read = self.reads(id);
        read.extend(args.files().filter_map(|file| id.dir.join(file)).flat_map(|file| self.files_at(&file)));
        let patterns = project.and_then(|project| project.when_modified.as_deref()).unwrap_or_default();
        read.extend(projects::selected(patterns, |dir| self.tree.under(dir)));
        let files = read.into_iter().filter_map(|path| self.tree.0.get_key_value(path));
        Some(Root {
            id: id.clone(),
            source: self.source.clone(),
            inputs: Digest::of(files.map(|(path, file)| format!("{path}\0{:?}\0{}", file.kind, file.blob.0))),
            fate: Fate::Changed,
            state: self.state(id),
            twin: None,
            reads: self.states_read(id),
            below: BTreeSet::new(),
            order: project.map_or(0, |project| project.order),
            recipe: self.recipe(id).clone(),
            requirements: project.map(|project| project.requirements.clone()).unwrap_or_default(),
        })
    }

    /// The roots that read a file which differs from `before`, each with those files.
    pub fn affected_since(&self, before: &Self) -> BTreeMap<RootId, Vec<RepoPath>> {
        self.affected_between(before, self)
    }

    /// Of this index's roots, those that the change from `before` to `after` affects.
    fn affected_between(&self, before: &Self, after: &Self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let files = after
            .tree
            .0
            .iter()
            .chain(&before.tree.0)
            .filter(|(path, _)| after.tree.0.get(*path) != before.tree.0.get(*path));
        let changed = Tree(files.map(|(path, file)| (path.clone(), file.clone())).collect());
        let changes = |root: &RootId| match self.projects.get(root).and_then(|project| project.when_modified.as_ref()) {
            Some(patterns) => projects::selected(patterns, |dir| changed.under(dir)).into_iter().cloned().collect(),
            None => after.changes_since(before, root),
        };
        self.roots.iter().map(|root| (root.clone(), changes(root))).filter(|(_, files)| !files.is_empty()).collect()
    }

    /// The roots that are deleted and leave a state behind, each with the files that went.
    pub fn destroyed_since(&self, before: &Self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let layers = Layers::new(self, &BTreeSet::new());
        let leaves_a_state = |root: &RootId| match before.state(root) {
            Some(StateHome::Checkout) => false,
            Some(StateHome::Backend(state)) => !layers.has_writer(&state),
            None => true,
        };
        self.deleted_since(before)
            .into_iter()
            .filter(leaves_a_state)
            .map(|root| (root.clone(), self.changes_since(before, &root)))
            .collect()
    }

    fn deleted_since(&self, before: &Self) -> BTreeSet<RootId> {
        before.roots.iter().filter(|root| !self.has_root(root)).cloned().collect()
    }

    /// In any workspace.
    fn has_root(&self, root: &RootId) -> bool {
        self.root_dirs.contains(&root.dir)
    }

    fn changes_since(&self, before: &Self, root: &RootId) -> Vec<RepoPath> {
        let mut read = self.reads(root);
        read.extend(before.reads(root));
        read.into_iter().filter(|path| self.tree.0.get(*path) != before.tree.0.get(*path)).cloned().collect()
    }

    /// The file or folder at `path`, with the symlinks on the way.
    fn files_at(&self, path: &RepoPath) -> Vec<&RepoPath> {
        self.modules.through_links(path).iter().flat_map(|step| self.tree.under(step)).collect()
    }

    /// The root's own files, those of the modules that it reaches, and those that any of them names.
    fn reads(&self, id: &RootId) -> BTreeSet<&RepoPath> {
        let given = self.backend_files(id).into_iter().chain(self.variable_files(id));
        let (mut files, root): (BTreeSet<_>, _) = (given.flat_map(|file| self.files_at(&file)).collect(), &id.dir);
        for (dir, module) in self.modules.reached_from(root) {
            files.extend(&module.files);
            let named = module.named.iter().filter_map(|named| named.resolve(dir, root));
            for path in named.chain(module.links.iter().cloned()) {
                files.extend(self.files_at(&path));
            }
        }
        files
    }
}

#[cfg(test)]
mod tests;
