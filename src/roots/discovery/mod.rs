//! Builds a tree's index: finds its roots, and analyses each.

mod environments;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use super::{
    Analyses, Cache, Index,
    analysis::{Analysis, STACK_FILE, Stack, Target, UNIT_FILES, Unit},
    links::Links,
    modules::{Module, Modules, settings_files},
    projects,
    reader::{Blobs, ReadBlob, Reader},
    setup::read_version_files,
};
use crate::domain::{
    base::{RepoPath, Tree},
    terraform::{AtlantisYaml, RootId, SAMPLE_FOLDERS, StateLocation, Variables, is_in_a_cache},
};

/// Code in these folders is there to be called, not applied.
const MODULE_FOLDERS: [&str; 2] = ["modules", "module"];

/// The evaluator recurses as deep as the code nests and refers, up to its own limit. Only the used stack takes memory.
const STACK_BYTES: usize = 256 << 20;

struct Discovery<'a> {
    index: Index,
    reader: &'a Reader<'a>,
    cache: &'a Cache,
}

impl Index {
    /// Builds the index on a thread with a large stack. `variables` are the server's environment variables.
    pub fn build(
        tree: Arc<Tree>,
        atlantis_yaml: AtlantisYaml,
        variables: Arc<Variables>,
        cache: &Cache,
        read: &mut ReadBlob<'_>,
    ) -> io::Result<Self> {
        let build = || {
            cache.clear_if_too_large(tree.0.len());
            let read = RefCell::new(read);
            let read = |blob: &_| read.borrow_mut()(blob);
            let blobs = Blobs::new(&read);
            let links = Arc::new(Links::read(&tree, &blobs));
            let reader = Reader::new(&tree, &links, &blobs);
            let index = Self::without_roots(tree.clone(), links.clone(), atlantis_yaml, variables, &reader, cache);
            let index = Discovery { index, reader: &reader, cache }.find_roots();
            blobs.finish().map(|()| index)
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, build)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn without_roots(
        tree: Arc<Tree>,
        links: Arc<Links>,
        atlantis_yaml: AtlantisYaml,
        variables: Arc<Variables>,
        reader: &Reader<'_>,
        cache: &Cache,
    ) -> Self {
        let stack_files = tree.0.keys().filter(|file| file.file_name() == STACK_FILE && !is_in_a_cache(file));
        let read_stack = |dir: RepoPath| (Stack::read(&dir, &variables, reader), dir);
        let mut stacks: Vec<_> = stack_files.filter_map(RepoPath::parent).map(read_stack).collect();
        let stack_templates: BTreeSet<_> = stacks.iter().flat_map(|(stack, _)| &stack.templates).cloned().collect();
        stacks.retain(|(_, dir)| !stack_templates.contains(dir));
        let stack_units: BTreeMap<_, _> = stacks.iter().flat_map(|(stack, _)| &stack.units).cloned().collect();
        let unreadable = stacks.into_iter().filter(|(stack, _)| !stack.unreadable.is_empty());

        let (projects, missing_projects) = projects::find(&atlantis_yaml, |dir| stack_units.contains_key(dir), reader);
        Self {
            modules: Modules::read(projects.keys().map(|id| &id.dir), reader, cache),
            settings_files: settings_files(reader, cache),
            version_files: read_version_files(reader),
            unreadable_stacks: unreadable.map(|(stack, dir)| (dir, stack.unreadable)).collect(),
            tree,
            links,
            atlantis_yaml,
            variables,
            projects,
            missing_projects,
            stack_units,
            stack_templates,
            analyses: BTreeMap::new(),
            variants: BTreeMap::new(),
            environment_files: BTreeMap::new(),
            unused_values: BTreeMap::new(),
            root_dirs: BTreeSet::new(),
            roots: BTreeSet::new(),
            other_files: Default::default(),
            state_aliases: Default::default(),
            links_between_roots: Default::default(),
            roots_by_path: Default::default(),
            protected: Default::default(),
        }
    }
}

impl Discovery<'_> {
    fn find_roots(mut self) -> Index {
        let listed: Vec<_> = self.index.projects.keys().cloned().collect();
        listed.iter().for_each(|root| self.analyse(root));
        self.index.root_dirs = listed.iter().map(|root| root.dir.clone()).collect();
        self.index.roots = listed.into_iter().collect();
        self.find_files_of_listed_environments();

        let units = self.analyse_units();
        let included = self.of_units(|unit| &unit.included);
        let is_run = |dir: &&RepoPath| {
            let is_included = UNIT_FILES.iter().filter_map(|name| dir.join(name)).any(|file| included.contains(&file));
            !is_included && self.index.unit(&RootId::at((*dir).clone())).is_some_and(|unit| !unit.is_skipped)
        };
        let runnable: Vec<_> = units.iter().filter(is_run).cloned().collect();
        let others = self.analyse_other_dirs();

        for root in runnable.into_iter().chain(others.iter().cloned()).map(RootId::at) {
            if self.index.atlantis_yaml.discovers(&root) {
                self.add_roots_in(&root);
            }
        }
        // A unit that is skipped or included is not a root. It is not deleted either, so nothing may destroy its state.
        self.index.root_dirs.extend(units.into_iter().chain(others).chain(self.index.stack_templates.clone()));
        self.index
    }

    fn analyse(&mut self, root: &RootId) {
        let index = &self.index;
        let target = Target {
            root: root.clone(),
            is_for_any_workspace: false,
            workflow: index.configured_setup(root).workflow,
            stack_unit: index.stack_units.get(&root.dir).cloned(),
        };
        let analysis = |target| self.cache.analysis(target, &index.variables, self.reader);
        let own = analysis(target.clone());
        let in_any_workspace =
            own.depends_on_workspace.then(|| analysis(Target { is_for_any_workspace: true, ..target }));
        self.index.analyses.insert(root.clone(), Analyses { own, in_any_workspace, of_other_workspaces: Vec::new() });
    }

    fn analyses(&self) -> impl Iterator<Item = &Analysis> {
        self.index.analyses.values().map(|analyses| &*analyses.own)
    }

    fn of_units(&self, paths: fn(&Unit) -> &BTreeSet<RepoPath>) -> BTreeSet<RepoPath> {
        self.analyses().flat_map(|analysis| &analysis.unit).flat_map(paths).cloned().collect()
    }

    /// Returns the directories of the Terragrunt units that are not listed.
    fn analyse_units(&mut self) -> BTreeSet<RepoPath> {
        let index = &self.index;
        let committed = index.modules.iter().filter(|(_, module)| module.has_a_unit_file).map(|(dir, _)| dir);
        let units = committed.filter(|dir| !index.stack_templates.contains(*dir)).chain(index.stack_units.keys());
        let units: BTreeSet<_> = units.filter(|dir| !index.root_dirs.contains(*dir)).cloned().collect();
        units.iter().for_each(|dir| self.analyse(&RootId::at(dir.clone())));
        units
    }

    /// Returns the directories that are roots by their code, and are neither units nor listed.
    fn analyse_other_dirs(&mut self) -> Vec<RepoPath> {
        let sources = self.of_units(|unit| &unit.sources);
        let templates = self.of_units(|unit| &unit.templates);
        let mut shared_files: BTreeMap<RepoPath, usize> = BTreeMap::new();
        templates.iter().filter_map(RepoPath::parent).for_each(|dir| *shared_files.entry(dir).or_default() += 1);
        self.of_units(|unit| &unit.included)
            .iter()
            .filter_map(RepoPath::parent)
            .for_each(|dir| _ = shared_files.entry(dir).or_default());

        let index = &self.index;
        let linked: BTreeSet<_> =
            index.modules.iter().flat_map(|(_, module)| module.calls.iter().chain(&module.symlinked_dirs)).collect();
        let is_in_a_library = |dir: &RepoPath| {
            let mut folders = MODULE_FOLDERS.iter().chain(&SAMPLE_FOLDERS);
            folders.any(|folder| dir.segments().any(|name| name.eq_ignore_ascii_case(folder)))
        };
        let may_be_a_root = |(dir, module): &(&RepoPath, &Module)| match shared_files.get(*dir) {
            _ if module.has_a_unit_file || index.root_dirs.contains(*dir) => false,
            _ if sources.contains(*dir) => module.has_a_backend,
            Some(templates) => module.has_a_backend && *templates < module.code_files,
            None => module.has_a_backend || (module.code_files > 0 && !linked.contains(dir) && !is_in_a_library(dir)),
        };
        let mut dirs: Vec<_> = index.modules.iter().filter(may_be_a_root).map(|(dir, _)| dir.clone()).collect();
        dirs.iter().for_each(|dir| self.analyse(&RootId::at(dir.clone())));

        // A unit's module often has a backend for Terragrunt to fill in. It is a root only with a state of its own.
        let of_units = self.index.analyses.keys().filter(|root| self.index.unit(root).is_some());
        let states_of_units: BTreeSet<_> = of_units.filter_map(|root| self.index.state(root)?.key().cloned()).collect();
        let has_its_own_state = |dir: &RepoPath| {
            let state = self.index.state(&RootId::at(dir.clone()));
            state.as_ref().and_then(StateLocation::key).is_some_and(|state| !states_of_units.contains(state))
        };
        let only_sources: Vec<_> =
            dirs.extract_if(.., |dir| sources.contains(dir) && !has_its_own_state(dir)).collect();
        self.index.root_dirs.extend(only_sources);

        // Only the evaluator finds a module whose source is computed.
        let called = |analysis: &Analysis| {
            let others = analysis.inputs.modules.iter().filter(|dir| **dir != analysis.target.root.dir);
            others.map(|dir| self.index.links.follow(dir)).collect::<Vec<_>>()
        };
        let called: BTreeSet<_> = self.analyses().flat_map(called).collect();
        dirs.retain(|dir| {
            !called.contains(dir) || self.index.modules.get(dir).is_some_and(|module| module.has_a_backend)
        });
        dirs
    }
}
