//! Telling from a root's code and settings that it reads no other root's code. When in doubt, it may.

use std::collections::BTreeSet;

use super::{Index, facts::Straying, term::Term};
use crate::domain::{
    confinement::{Confinement, is_for_the_engine},
    path::RepoPath,
    plan::Digest,
    root::RootId,
    state::Backend,
    workflow::{Recipe, Step},
};

impl Index {
    /// `read` is all that the root is known to read.
    pub(super) fn confinement(
        &self,
        root: &RootId,
        recipe: &Recipe,
        read: &BTreeSet<&RepoPath>,
    ) -> Option<Confinement> {
        let modules = self.modules.reached_from(&root.dir);
        let of_values =
            self.variable_files(root).into_iter().filter_map(|file| Some(self.value_files.get(&file)?.straying));
        let straying = modules.iter().map(|(_, module)| module.declarations.straying).chain(of_values).max()?;
        if straying == Straying::Always || !self.runs_plainly(recipe) {
            return None;
        }
        let dirs: BTreeSet<_> = modules.iter().map(|(dir, _)| (*dir).clone()).collect();
        let is_elsewhere = |file: &&&RepoPath| is_for_the_engine(file) && !file.folders().any(|dir| dirs.contains(dir));
        let places: BTreeSet<_> = read.iter().filter(is_elsewhere).copied().chain(&dirs).cloned().collect();
        let own = self.digest_of(places.iter().flat_map(|place| self.tree.under(place)));
        let common = self
            .common_files
            .get_or_init(|| self.digest_of(self.tree.0.keys().filter(|file| !is_for_the_engine(file))));
        Some(Confinement {
            places,
            sight: Digest::of([own.as_str(), common.as_str()]),
            provisions: straying == Straying::InAnApply,
            backend: self.literal_backend(root),
        })
    }

    /// Nothing but the engine runs, and nothing points it elsewhere.
    fn runs_plainly(&self, recipe: &Recipe) -> bool {
        let is_plain = |step: &Step| matches!(step, Step::Engine(_, args) if args.iter().all(|arg| !arg.contains("..") && !arg.contains('$')));
        let mut variables = self.surroundings.variables.iter();
        recipe.workflow.plan.iter().chain(&recipe.workflow.apply).all(is_plain)
            && !(recipe.is_scripted() || recipe.needs_hooks)
            && recipe.links.is_empty()
            && !variables.any(|(name, value)| name.starts_with("TF_") && value.contains(".."))
    }

    /// The `init` of HCP Terraform also chooses a workspace.
    fn literal_backend(&self, root: &RootId) -> Option<Digest> {
        let module = self.modules.get(&root.dir)?;
        let (kind, settings) = module.declarations.backend.as_deref()?;
        let is_whole = settings.values().all(Term::is_literal) && self.backend_config(root).next().is_none();
        let backend = Backend { kind: kind.clone(), settings: self.scope(root, module).flatten(settings) };
        (is_whole && !matches!(kind.as_str(), "cloud" | "remote")).then(|| backend.digest())
    }
}
