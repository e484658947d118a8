//! Finds the roots that a subject affects, and the protected roots of the default branch.

use super::FetchedPull;
use crate::{
    domain::{
        base::Login,
        command::PlanScope,
        decide::{AffectedRoots, ProtectedRoots, with_protected_alias},
        records::{InventoryKey, SubjectState, Unplannable},
        rules::CheckoutStrategy,
        terraform::Root,
    },
    fault::{Failure, Fault, blocking, split},
    roots::Trees,
};

impl FetchedPull<'_> {
    /// `sender` gave the command, and is `None` for an autoplan or a recheck.
    pub async fn affected_roots(
        &self,
        subject: &SubjectState,
        scope: &PlanScope,
        sender: Option<&Login>,
    ) -> Result<AffectedRoots, Failure<Unplannable>> {
        let invocation = scope.invoked_by(sender);
        let trees = self.trees(subject.kind().checkout_strategy(&self.fetcher.config.current()), &invocation).await?;
        let lacks_the_tip = !self.pull.is_merged() && trees.before.source != self.base();
        let mut found = self.search(trees, subject, scope).await?;
        // A head that cannot be merged gets no further anyway.
        if lacks_the_tip && let Ok(merged) = split(self.trees(CheckoutStrategy::Merge, &invocation).await)? {
            let in_merge = self.search(merged, subject, &PlanScope::default()).await;
            found.add_behind_base(split(in_merge)?.map(|in_merge| in_merge.affected).unwrap_or_default());
        }
        Ok(found)
    }

    pub async fn search(
        &self,
        trees: Trees,
        subject: &SubjectState,
        scope: &PlanScope,
    ) -> Result<AffectedRoots, Failure<Unplannable>> {
        let (config, pull, subject, scope) =
            (self.fetcher.config.current(), self.pull.clone(), subject.clone(), scope.clone());
        blocking(move || {
            let Some(monitor) = subject.kind().drift_monitor() else {
                return trees.affected_roots(&config, &pull, &subject, &scope).map_err(Failure::User);
            };
            let mut roots = trees.monitored_roots(&config, &pull.id.repo, monitor).map_err(Failure::User)?;
            if !scope.roots.has_dir_or_project() {
                roots.named.clear();
            }
            Ok(roots)
        })
        .await
    }

    /// Gives `root` its protected alias, if its state is that of a protected root. This is for a state whose location
    /// only the engine could tell.
    pub async fn with_protected_alias(&self, root: Root) -> Result<Root, Fault> {
        let (config, store) = (&self.fetcher.config.current(), &self.fetcher.store);
        let (snapshot, repo) = (self.default_branch().await?, self.pull.id.repo.clone());
        let users = match root.state_key() {
            Some(state) => store.inventory_with(&repo, &InventoryKey::State(state.clone())).await?,
            None => Vec::new(),
        };
        let config = config.clone();
        blocking(move || {
            let by_code = snapshot.protected_roots(&config, &repo, &[&root.id.workspace]);
            Ok(with_protected_alias(root, &[by_code, ProtectedRoots::in_inventory(&users, &config).into()]))
        })
        .await
    }
}
