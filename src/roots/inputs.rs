//! The files of a tree that a root reads: its modules' own files and those that its code names, through any symlinks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Index, environment_files::is_named_after};
use crate::domain::{
    base::{Digest, RepoPath, Tree},
    terraform::{Distribution, InputScope, OpenReason, RootId, is_code_or_values, is_documentation, is_markdown},
};

pub type RootsByPath = BTreeMap<RepoPath, Vec<RootId>>;

pub struct RootInputs<'a> {
    index: &'a Index,
    root: RootId,
    /// Files, and folders of which every file counts.
    paths: BTreeSet<RepoPath>,
    /// The directories whose own files count.
    pub modules: BTreeSet<RepoPath>,
    /// The symlinks that the root reads through.
    pub links: BTreeSet<RepoPath>,
    pub open: Option<OpenReason>,
}

impl Index {
    pub(super) fn inputs(&self, root: &RootId) -> RootInputs<'_> {
        let found = self.analysis(root).map(|analysis| &analysis.inputs);
        let open = self.open_reason(root);
        let of_other_workspaces =
            self.analyses.get(root).into_iter().flat_map(|analyses| &analyses.of_other_workspaces);
        let named = found.into_iter().flat_map(|found| &found.paths).chain(of_other_workspaces);
        let dirs = || found.into_iter().flat_map(|found| &found.modules).chain([&root.dir]);
        let mut inputs = RootInputs {
            index: self,
            paths: BTreeSet::new(),
            modules: self.modules.reached_from(dirs().map(|dir| self.links.follow(dir))),
            links: BTreeSet::new(),
            root: root.clone(),
            open,
        };
        let own_links = inputs.modules.iter().flat_map(|dir| self.links.under(dir)).filter(|link| inputs.owns(link));
        let on_the_way = dirs().flat_map(|dir| self.links.through(dir)).filter(|step| self.links.has_link_in(step));
        let on_the_way: Vec<_> = on_the_way.collect();
        let own_links: Vec<_> = own_links.cloned().collect();
        // A symlink on the way to a module is an input itself, while the module adds only its own files.
        inputs.paths.extend(on_the_way.iter().cloned());
        let pins = Distribution::ALL.into_iter().filter_map(|distribution| self.version_file(&root.dir, distribution));
        inputs.add(named.cloned().chain(own_links).chain(pins));
        inputs.links.extend(on_the_way);
        inputs
    }

    /// The roots that may have one of `files` among their inputs. Any other root has none of them, so the cost of a
    /// change does not grow with the roots that it has nothing to do with.
    pub(super) fn roots_near<'f>(&self, files: impl Iterator<Item = &'f RepoPath>) -> BTreeSet<&RootId> {
        let by_path = self.roots_by_path.get_or_init(|| {
            let mut by_path = RootsByPath::new();
            for root in &self.roots {
                let RootInputs { paths, modules, .. } = self.inputs(root);
                let patterns = self.when_modified(root);
                let selected = patterns
                    .iter()
                    .filter_map(|pattern| Some(pattern.glob.glob().parse::<RepoPath>().ok()?.glob_base()));
                for path in paths.into_iter().chain(modules).chain(selected) {
                    by_path.entry(path).or_insert_with(|| Vec::with_capacity(1)).push(root.clone());
                }
            }
            by_path
        });
        let paths: BTreeSet<_> = files.flat_map(|file| [file.as_str()].into_iter().chain(file.folders())).collect();
        paths.into_iter().filter_map(|path| by_path.get(path)).flatten().collect()
    }

    /// Why the root's inputs cannot all be known, if they cannot.
    pub fn open_reason(&self, root: &RootId) -> Option<OpenReason> {
        // A directory that is not a root has not been evaluated.
        let Some(analysis) = self.analysis(root) else { return Some(OpenReason::UnknownPath(root.dir.clone(), None)) };
        let hook = || OpenReason::RunsAProgram("a hook that makes files".to_owned());
        analysis.inputs.open.clone().or_else(|| self.atlantis_yaml.setup.needs_hooks.then(hook))
    }

    /// Whether the root may read a file of this tree that `is_wanted`.
    pub fn may_read_any(&self, root: &RootId, is_wanted: impl Fn(&RepoPath) -> bool) -> bool {
        let inputs = self.inputs(root);
        if inputs.open.is_some() {
            self.tree.0.keys().any(is_wanted)
        } else {
            inputs.among(&self.tree).into_iter().any(is_wanted)
        }
    }

    pub(super) fn digest_of<'a>(&self, files: impl IntoIterator<Item = &'a RepoPath>) -> Digest {
        let files = files.into_iter().filter_map(|path| self.tree.0.get_key_value(path));
        Digest::of(files.map(|(path, file)| format!("{path}\0{:?}\0{}", file.kind, file.blob.0)))
    }
}

impl RootInputs<'_> {
    /// Adds files and folders, and the targets of the symlinks that lead to them or lie in them.
    pub fn add(&mut self, paths: impl IntoIterator<Item = RepoPath>) {
        let index = self.index;
        let mut pending = Vec::from_iter(paths);
        while let Some(path) = pending.pop() {
            for step in index.links.through(&path) {
                let step = index.tree.submodule_at(&step).cloned().unwrap_or(step);
                pending.extend(
                    index
                        .links
                        .under(&step)
                        .filter(|link| self.links.insert((*link).clone()) && **link != step)
                        .cloned(),
                );
                self.paths.insert(step);
            }
        }
    }

    /// Whether the file belongs to one of the root's modules. Only an open root may read Markdown that it does not
    /// name.
    fn owns(&self, file: &RepoPath) -> bool {
        // An open root may choose any of these files, unless it is plainly another root's.
        let may_choose = |environment: &Option<String>| {
            self.open.is_some() && environment.as_ref().is_none_or(|name| is_named_after(&self.root, name))
        };
        self.index.modules.owner_of(file).is_some_and(|dir| self.modules.contains(dir))
            && (self.open.is_some() || !is_markdown(file))
            && self.index.environment_files.get(file).is_none_or(may_choose)
    }

    /// The subset of `files` that are inputs of the root in the index's tree.
    pub fn among<'t>(&self, files: &'t Tree) -> BTreeSet<&'t RepoPath> {
        let named = self.paths.iter().flat_map(|path| files.under(path));
        let own = self.modules.iter().flat_map(|dir| files.under(dir)).filter(|file| self.owns(file));
        named.chain(own).filter(|file| self.index.tree.0.contains_key(*file)).collect()
    }

    /// Whether an input is at or below `path`, or would be if the tree still had a file there.
    pub fn include(&self, path: &RepoPath) -> bool {
        self.paths.iter().any(|own| path.is_within(own) || own.is_within(path))
            || self.modules.iter().any(|dir| dir.is_within(path))
            || self.owns(path)
    }

    /// The input scope of a root that is not open. `selected` are the files that its `when_modified` matches.
    pub fn scope(&self, selected: &BTreeSet<&RepoPath>) -> InputScope {
        let others = || self.index.tree.0.keys().filter(|file| !is_code_or_values(file) && !is_documentation(file));
        let other_files = self.index.other_files.get_or_init(|| self.index.digest_of(others()));
        let is_covered = |path: &&RepoPath| self.modules.iter().any(|dir| path.is_within(dir));
        let paths =
            self.paths.iter().chain(selected.iter().copied()).filter(|path| !is_covered(path)).chain(&self.modules);
        InputScope::known(paths.cloned().collect(), other_files.clone())
    }
}
