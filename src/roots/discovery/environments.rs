//! Finds the roots of a directory that serves several environments.

use super::Discovery;
use crate::{
    domain::{
        base::RepoPath,
        terraform::{EngineStep, RootCondition, RootId, StateLocation, Workspace},
    },
    roots::{
        analysis::Analysis,
        environment_files::{EnvironmentFiles, Variant, environment_among, is_environment_file},
    },
};

impl Discovery<'_> {
    /// If projects share a directory, a values or backend file that one project names is not an input of the others.
    pub(super) fn find_files_of_listed_environments(&mut self) {
        let index = &self.index;
        let shared = index.roots.iter().filter(|root| index.roots_in(&root.dir).nth(1).is_some());
        let files = shared.flat_map(|root| {
            let named = index.analysis(root).into_iter().flat_map(|analysis| &analysis.inputs.paths);
            named.filter(|file| index.modules.owner_of(file) == Some(&root.dir) && is_environment_file(file, &root.dir))
        });
        self.index.environment_files = files.map(|file| (file.clone(), self.environment_of(file))).collect();
    }

    fn environment_of(&self, file: &RepoPath) -> Option<String> {
        let dir = self.index.modules.owner_of(file)?;
        environment_among(file, dir, self.index.roots_in(dir))
    }

    /// Adds the directory's plain root (no name, default workspace), or the roots that its files define, or both.
    pub(super) fn add_roots_in(&mut self, plain: &RootId) {
        match self.environment_files_of(plain) {
            Some(files) => self.add_environments(plain, files),
            None => _ = self.index.roots.insert(plain.clone()),
        }
        self.add_files_of_other_workspaces(plain);
    }

    /// Returns `None` if files cannot define roots in this directory. That needs a `backend` block, and built-in steps
    /// to pass the files to.
    fn environment_files_of(&self, plain: &RootId) -> Option<EnvironmentFiles> {
        let index = &self.index;
        let dir = &plain.dir;
        let analysis = index.analysis(plain)?;
        let workflow = &index.atlantis_yaml.setup.workflow;
        let has_step = |wanted| workflow.plan.iter().any(|step| step.is(wanted));
        let takes_flags = has_step(EngineStep::Init) && has_step(EngineStep::Plan) && analysis.unit.is_none();
        if !takes_flags || !index.modules.get(dir)?.has_a_backend {
            return None;
        }
        // A file that the server's workflow gives to every root belongs to no single environment.
        let gives_values = !workflow.values_files().is_empty();
        let is_given = |file: &RepoPath| gives_values && analysis.inputs.paths.contains(file);
        let own = index.tree.under(dir).filter(|file| index.modules.owner_of(file) == Some(dir) && !is_given(file));
        Some(EnvironmentFiles::among(own, dir))
    }

    fn add_environments(&mut self, plain: &RootId, mut files: EnvironmentFiles) {
        let all: Vec<_> = files.all().cloned().collect();
        let workflow = self.index.atlantis_yaml.setup.workflow.clone();
        let pairs = files.take_pairs(&plain.dir, &workflow);
        let paired: Vec<_> = pairs.iter().map(|(root, _)| root.clone()).collect();
        self.add_variants(pairs);

        // If there are pairs of values and backend files, the plain root and its workspaces have a state only if the
        // `backend` block names another one.
        let is_its_own = |state: StateLocation| {
            state != StateLocation::Checkout
                && paired.iter().all(|root| self.index.state(root).as_ref() != Some(&state))
        };
        if paired.is_empty() || self.index.state(plain).is_some_and(is_its_own) {
            let workspaces = files.take_workspaces(&plain.dir, &workflow);
            self.add_workspaces(plain, workspaces, &all, !paired.is_empty());
        }
        let named: Vec<_> = all.into_iter().map(|file| (file.clone(), self.environment_of(&file))).collect();
        self.index.environment_files.extend(named);
        self.index.unused_values.extend(files.into_unused().map(|unused| (plain.dir.clone(), unused)));
    }

    /// Adds the `workspaces` that values files define, the workspaces that other files are named after, and the plain
    /// root.
    fn add_workspaces(
        &mut self,
        plain: &RootId,
        mut workspaces: Vec<(RootId, Variant)>,
        environment_files: &[RepoPath],
        has_pairs: bool,
    ) {
        let workflow = self.index.atlantis_yaml.setup.workflow.clone();
        // Code such as `file("${terraform.workspace}.json")` would find a file in each of these workspaces.
        let named = self.in_any_workspace(plain).into_iter().flat_map(|analysis| &analysis.inputs.workspaces);
        let named = named.filter(|(_, file)| !environment_files.contains(file));
        let named: Vec<(Workspace, _)> =
            named.filter_map(|(name, file)| Some((name.parse().ok()?, file.clone()))).collect();
        let lacks_files = !named.is_empty() && !named.iter().any(|(workspace, _)| workspace.is_default());
        for (workspace, values) in named {
            let root = RootId { workspace, ..plain.clone() };
            if root != *plain && workspaces.iter().all(|(known, _)| *known != root) {
                let condition = RootCondition::IfWorkspaceExists { values, is_changed: false };
                workspaces.push((root, Variant { workflow: workflow.clone(), condition }));
            }
        }

        let lacks_values = self.index.analysis(plain).is_some_and(|analysis| analysis.lacks_values);
        if (lacks_values || lacks_files) && !workspaces.is_empty() {
            let names = workspaces.iter().map(|(root, _)| root.workspace.clone()).collect();
            self.index
                .variants
                .insert(plain.clone(), Variant { workflow, condition: RootCondition::UnlessEmptyAndOneExists(names) });
        }
        let is_only_for_its_pairs = has_pairs && lacks_values && workspaces.is_empty();
        if !is_only_for_its_pairs {
            self.index.roots.insert(plain.clone());
        }
        self.add_variants(workspaces);
    }

    fn in_any_workspace(&self, root: &RootId) -> Option<&Analysis> {
        self.index.analyses.get(root)?.in_any_workspace.as_deref()
    }

    /// The directory's workspaces are not listed, so a file that only an unknown workspace would read affects the plain
    /// root.
    fn add_files_of_other_workspaces(&mut self, plain: &RootId) {
        let (index, Some(any)) = (&self.index, self.in_any_workspace(plain)) else { return };
        let known: Vec<_> = index.roots_in(&plain.dir).filter_map(|root| index.analysis(root)).collect();
        let is_new = |path: &&RepoPath| {
            known.iter().all(|analysis| !analysis.inputs.paths.contains(*path))
                && !index.environment_files.contains_key(*path)
        };
        let paths = any.inputs.paths.iter().filter(is_new).cloned().collect();
        self.index.analyses.entry(plain.clone()).and_modify(|analyses| analyses.of_other_workspaces = paths);
    }

    fn add_variants(&mut self, variants: Vec<(RootId, Variant)>) {
        for (root, variant) in variants {
            self.index.variants.insert(root.clone(), variant);
            self.analyse(&root);
            self.index.roots.insert(root);
        }
    }
}
