//! Which roots a tree has, what each reads, and which of them a change affects. Nothing here runs any code.

mod facts;
mod json;
mod layers;
mod modules;
mod named_paths;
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
    path::RepoPath,
    plan::Digest,
    root::{Fate, Root, RootId, Selector, Source},
    state::StateHome,
    tree::Tree,
};

/// Code in these folders is there to be called or tested, not applied.
const LIBRARY_FOLDERS: [&str; 8] =
    ["modules", "module", "examples", "example", "test", "tests", "testdata", "fixtures"];

/// The Terraform code of one tree.
pub struct Index {
    source: Source,
    tree: Tree,
    modules: Modules,
    roots: BTreeSet<RootId>,
    surroundings: Arc<Surroundings>,
    value_files: ValueFiles,
}

impl Index {
    pub fn build(
        source: Source,
        tree: Tree,
        surroundings: Arc<Surroundings>,
        reader: &mut Reader<'_>,
    ) -> std::io::Result<Self> {
        let modules = Modules::read(&tree, reader)?;
        let used: BTreeSet<&RepoPath> =
            modules.iter().flat_map(|(_, module)| module.calls.iter().chain(&module.borrows)).collect();
        let is_root = |(dir, module): &(&RepoPath, &Module)| {
            let in_library =
                dir.segments().any(|name| LIBRARY_FOLDERS.iter().any(|folder| folder.eq_ignore_ascii_case(name)));
            module.declarations.backend.is_some() || !(used.contains(dir) || in_library)
        };
        let roots = modules.iter().filter(is_root).map(|(dir, _)| RootId::at(dir.clone())).collect();
        let value_files = surroundings.read_value_files(&tree, &modules, reader)?;
        Ok(Self { source, tree, modules, roots, surroundings, value_files })
    }

    /// The roots that `asked` names beside the `affected` ones: another directory, or another workspace of theirs.
    fn named_by(&self, asked: &Selector, affected: &BTreeSet<RootId>) -> BTreeSet<RootId> {
        let mut named: BTreeSet<RootId> = match &asked.dir {
            Some(dir) => [RootId::at(dir.clone())].into(),
            None => affected.clone(),
        };
        if let Some(workspace) = &asked.workspace {
            named = named.into_iter().map(|id| RootId { workspace: workspace.clone(), ..id }).collect();
        }
        &named - affected
    }

    /// Any directory with code in it can be planned, when someone names it.
    pub fn root(&self, id: &RootId, args: &PlanArgs) -> Option<Root> {
        self.modules.get(&id.dir)?;
        let mut read = self.reads(&id.dir);
        read.extend(args.files().filter_map(|file| id.dir.join(file)).flat_map(|file| self.files_at(&file)));
        let files = read.into_iter().filter_map(|path| self.tree.0.get_key_value(path));
        let inputs = Digest::of(files.map(|(path, file)| format!("{path}\0{:?}\0{}", file.kind, file.blob.0)));
        Some(Root {
            id: id.clone(),
            source: self.source.clone(),
            inputs,
            fate: Fate::Changed,
            state: self.state(id),
            twin: None,
            reads: self.states_read(id),
            below: BTreeSet::new(),
        })
    }

    /// The roots that read a file which differs from `before`, each with those files.
    pub fn affected_since(&self, before: &Self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let changes = self.roots.iter().map(|root| (root.clone(), self.changes_since(before, root)));
        changes.filter(|(_, files)| !files.is_empty()).collect()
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
        self.roots.contains(&RootId::at(root.dir.clone()))
    }

    fn changes_since(&self, before: &Self, root: &RootId) -> Vec<RepoPath> {
        let mut read = self.reads(&root.dir);
        read.extend(before.reads(&root.dir));
        read.into_iter().filter(|path| self.tree.0.get(*path) != before.tree.0.get(*path)).cloned().collect()
    }

    /// The file or folder at `path`, with the symlinks on the way.
    fn files_at(&self, path: &RepoPath) -> Vec<&RepoPath> {
        self.modules.through_links(path).iter().flat_map(|step| self.tree.under(step)).collect()
    }

    /// The root's own files, those of the modules that it reaches, and those that any of them names.
    fn reads(&self, root: &RepoPath) -> BTreeSet<&RepoPath> {
        let mut files: BTreeSet<_> =
            self.surroundings.backend_files(root).flat_map(|file| self.files_at(&file)).collect();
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
