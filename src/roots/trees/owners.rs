//! The roots that may have a given state although their code does not tell. Only the engine can settle that.

use super::Trees;
use crate::{
    domain::{
        base::Repo,
        records::{SubjectState, Unplannable},
        rules::ServerConfig,
        terraform::{Backend, BaseRelation, PlanArgs, Root, RootId, Workspace},
    },
    roots::Snapshot,
};

/// A root that the engine must be asked about, or that the inventory already knows to have the state.
pub enum PossibleOwner {
    Known(RootId),
    ToAsk(Box<Root>),
}

impl Trees {
    /// The root that `root` was before the pull request, with the code that it had there.
    pub fn root_in_base(&self, root: &RootId, config: &ServerConfig, repo: &Repo) -> Result<Option<Root>, Unplannable> {
        let former =
            self.in_base(root).and_then(|former| self.before.root_listed_or_not(&former, &PlanArgs::default()));
        let Some(mut former) = former else { return Ok(None) };
        former.base.is_default_branch_code = self.before.source == self.default_branch.source;
        // Another base is no more trusted than a pull request is.
        if self.base_is_default { Ok(Some(former)) } else { self.with_trusted_settings(former, config, repo).map(Some) }
    }

    /// The default branch's protected roots, other than `root`, whose state may be that of `backend` in `workspace`.
    pub fn possible_protected_owners(
        &self,
        root: &RootId,
        (backend, workspace): (&Backend, &Workspace),
        config: &ServerConfig,
        repo: &Repo,
    ) -> Vec<Root> {
        let trusted = &self.default_branch;
        let protected = trusted.protected_roots(config, repo, &[&root.workspace]);
        let unlocated =
            protected.unlocated.iter().filter(|other| *other != root && self.recorded_state(other).is_none());
        let possible = unlocated.filter(|other| trusted.may_have_state_of(other, backend, workspace));
        possible.filter_map(|other| self.of_default_branch(other)).collect()
    }

    /// The planned tree's directories that may have taken over the state of the `deleted` root. A root that `subject`
    /// plans anyway is left out, because its own plan tells.
    pub fn possible_new_owners(
        &self,
        deleted: &Root,
        (backend, workspace): (&Backend, &Workspace),
        subject: &SubjectState,
        config: &ServerConfig,
    ) -> Result<Vec<PossibleOwner>, Unplannable> {
        let (planned, repo): (&Snapshot, _) = (&self.planned, &subject.id.repo);
        if let Some(new_owner) =
            deleted.state_key().and_then(|state| self.states_in_use(std::slice::from_ref(deleted)).remove(state))
        {
            return Ok(vec![PossibleOwner::Known(new_owner)]);
        }
        let diff = self.diff(config, repo);
        let (mut to_ask, mut owners) = (Vec::new(), Vec::new());
        for other in planned.roots_listed_or_not().filter(|other| !subject.entries.contains_key(other)) {
            let is_untouched = diff.inputs_of(other, planned).is_empty();
            match self.recorded_state(other).filter(|_| is_untouched) {
                Some(state) if Some(state) == deleted.state_key() => {
                    return Ok(vec![PossibleOwner::Known(other.clone())]);
                }
                None if planned.state(other).is_none() && planned.may_have_state_of(other, backend, workspace) => {
                    match self.of_default_branch(other).filter(|_| is_untouched) {
                        Some(unchanged) => owners.push(PossibleOwner::ToAsk(Box::new(unchanged))),
                        None => to_ask.extend(planned.root_listed_or_not(other, &PlanArgs::default())),
                    }
                }
                _ => {}
            }
        }
        let changed = self.protect(to_ask, config, repo)?.into_iter().map(|root| PossibleOwner::ToAsk(Box::new(root)));
        Ok(changed.chain(owners).collect())
    }

    /// A root that the default branch lists, with that branch's code. The inventory keeps what the engine says of it.
    fn of_default_branch(&self, root: &RootId) -> Option<Root> {
        let trusted = &self.default_branch;
        let base = BaseRelation { is_default_branch_code: true, ..BaseRelation::default() };
        Some(Root { base, ..trusted.root(root, &PlanArgs::default()).filter(|_| trusted.roots.contains(root))? })
    }
}
