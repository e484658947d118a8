//! Finds the roots that a subject affects, and the protected roots of the default branch.

use std::sync::Arc;

use super::TreeFetcher;
use crate::{
    domain::{
        base::Login,
        command::PlanScope,
        decide::{AffectedRoots, ProtectedRoots, with_protected_alias},
        pull::PullRequest,
        records::{SubjectState, Unplannable},
        terraform::{Root, Workspace},
    },
    fault::{Failure, Fault, blocking},
};

impl TreeFetcher {
    /// `sender` gave the command, and is `None` for an autoplan.
    pub async fn affected_roots(
        &self,
        pull: &PullRequest,
        subject: &SubjectState,
        scope: &PlanScope,
        sender: Option<&Login>,
    ) -> Result<AffectedRoots, Failure<Unplannable>> {
        let strategy = subject.kind().checkout_strategy(&self.config);
        let trees = self.fetch(pull).await?.trees(strategy, &scope.invoked_by(sender)).await?;
        let (config, pull, subject, scope) = (self.config.clone(), pull.clone(), subject.clone(), scope.clone());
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
    pub async fn with_protected_alias(&self, pull: &PullRequest, root: Root) -> Result<Root, Fault> {
        let protected = self.protected_roots(pull, root.id.workspace.clone()).await?;
        Ok(with_protected_alias(root, &[protected]))
    }

    /// Caches the default branch as a merge has left it, so that the next pull request does not wait for that.
    pub async fn cache_default_branch(&self, merged: &PullRequest) -> Result<(), Fault> {
        self.protected_roots(merged, Workspace::default()).await.map(drop)
    }

    async fn protected_roots(&self, pull: &PullRequest, workspace: Workspace) -> Result<Arc<ProtectedRoots>, Fault> {
        let snapshot = self.fetch(pull).await?.default_branch().await?;
        let (config, repo) = (self.config.clone(), pull.id.repo.clone());
        blocking(move || Ok(snapshot.protected_roots(&config, &repo, &[&workspace]))).await
    }
}
