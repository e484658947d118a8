//! Gathers from the trees what the rules in `domain/decide/protection.rs` need to know.

use std::{collections::BTreeSet, sync::Arc};

use super::Trees;
use crate::{
    domain::{
        base::Repo,
        decide::{ProtectedRoots, TrustedRoot, TrustedSettings, with_protected_alias},
        records::Unplannable,
        rules::{ServerConfig, protected_workspaces},
        terraform::{Root, RootId, Workspace},
    },
    roots::Index,
    system::sync::lock,
};

impl Trees {
    /// Gives each root its protected alias, if it has one, and then the settings that the default branch decides.
    pub(super) fn protect(
        &self,
        roots: Vec<Root>,
        config: &ServerConfig,
        repo: &Repo,
    ) -> Result<Vec<Root>, Unplannable> {
        let workspaces: Vec<_> = roots.iter().map(|root| &root.id.workspace).collect();
        let protected = self.protected_roots(config, repo, &workspaces);
        let diff = self.diff(config, repo);
        let protect = |root| {
            let root = with_protected_alias(self.with_base(root, &diff, config, repo), &protected);
            self.with_trusted_settings(root, config, repo)
        };
        roots.into_iter().map(protect).collect()
    }

    /// `before` counts too, so that a pull request that moves a protected root does not end its protection by being
    /// merged.
    pub fn protected_roots(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        workspaces: &[&Workspace],
    ) -> Vec<Arc<ProtectedRoots>> {
        let mut protected = vec![self.default_branch.protected_roots(config, repo, workspaces)];
        if !Arc::ptr_eq(&self.before.index, &self.default_branch.index) {
            protected.push(self.before.protected_roots(config, repo, workspaces));
        }
        protected.push(ProtectedRoots::in_inventory(&self.inventory, config).into());
        protected
    }

    pub(super) fn with_trusted_settings(
        &self,
        root: Root,
        config: &ServerConfig,
        repo: &Repo,
    ) -> Result<Root, Unplannable> {
        let trusted = &*self.default_branch;
        let id = root.id.clone();
        let projects = || trusted.projects_in(&id.dir).filter(|project| project.id.workspace == id.workspace);
        let settings = TrustedSettings {
            atlantis_yaml: &trusted.atlantis_yaml,
            projects: projects().collect(),
            unlisted_projects: projects().filter(|project| !self.planned.projects.contains_key(&project.id)).collect(),
            setups: trusted.counterparts_of(&id).iter().map(|id| trusted.configured_setup(id)).collect(),
            has_dir: trusted.has_dir_of(&id),
            is_unlisted: trusted.projects.contains_key(&id) && !self.planned.roots.contains(&id),
            base_is_default: self.base_is_default,
        };
        settings.enforce(root, config, repo, || self.planned.digest_of(trusted.inputs(&id).among(&self.planned.tree)))
    }
}

impl Index {
    /// Looks at each root in `workspaces` and in every protected workspace too, since `-w` can ask for any of them.
    pub fn protected_roots(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        workspaces: &[&Workspace],
    ) -> Arc<ProtectedRoots> {
        let protected = protected_workspaces(config.for_repo(repo).environments());
        let workspaces: BTreeSet<_> = workspaces.iter().copied().cloned().chain(protected).collect();
        let roots = self.roots.iter().map(|root| self.trusted_root(root, &workspaces));
        let mut known = lock(&self.protected);
        known.entry(workspaces.clone()).or_insert_with(|| ProtectedRoots::among(roots, config, repo).into()).clone()
    }

    fn trusted_root(&self, root: &RootId, workspaces: &BTreeSet<Workspace>) -> TrustedRoot {
        let others = workspaces.iter().filter(|name| **name != root.workspace);
        let others = others.map(|name| RootId { workspace: name.clone(), ..root.clone() });
        TrustedRoot {
            rules_root: self.rules_root(root),
            state: self.state(root),
            in_other_workspaces: others.map(|other| (other.clone(), self.state(&other))).collect(),
            roots_in_dir: self.roots_in(&root.dir).cloned().collect(),
        }
    }
}
