//! Fills the inventory from the audit trail, after an upgrade from a release that had no inventory.

use std::collections::BTreeMap;

use super::{FetchedPull, TreeFetcher};
use crate::{
    domain::{
        base::{Repo, Sha, SubjectId, SubjectNumber, Tree},
        command::PlanScope,
        decide::{FinishedApply, InputsSince, recall},
        records::AuditFilter,
        rules::CheckoutStrategy,
        terraform::RootId,
    },
    fault::Fault,
    store::Cursor,
};

impl TreeFetcher {
    /// This can be repeated: what the inventory already knows of a root stays as it is.
    pub async fn fill_inventory(&self) -> Result<(), Fault> {
        for repo in self.store.repos().await?.iter().filter(|repo| self.config.current().serves(repo)) {
            match self.recall_applies(repo).await {
                Err(Fault::Broken(cause)) => {
                    tracing::warn!(%repo, cause, "cannot fill the inventory from the audit trail")
                }
                filled => filled?,
            }
        }
        Ok(())
    }

    async fn recall_applies(&self, repo: &Repo) -> Result<(), Fault> {
        let tip = self.default_branch_of(repo).await?;
        let fetched = self.fetch(&tip).await?;
        let trees = fetched.trees(CheckoutStrategy::Merge, &PlanScope::default().invoked_by(None)).await;
        let current = trees.map_err(|failure| failure.into_error(|why| Fault::broken(format!("{why:?}"))))?.planned;
        let mut by_commit: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for finished in self.last_applies(repo).await?.into_values() {
            by_commit.entry(finished.plan.commit.clone()).or_default().push(finished);
        }
        for (commit, applies) in by_commit {
            let changed_since = fetched.files_changed_since(&commit).await?;
            let mut changes = Vec::new();
            for finished in applies {
                let pull = match finished.pull {
                    Some(number) => {
                        self.store
                            .subject(&SubjectId { repo: repo.clone(), number: SubjectNumber::Pull(number) })
                            .await?
                            .header
                            .last_seen
                    }
                    None => None,
                };
                let root = finished.root.clone();
                let inputs = match &changed_since {
                    _ if !current.may_have(&root) => InputsSince::RootIsGone,
                    Some(files) if !files.0.keys().any(current.reads(&root)) => InputsSince::Unchanged,
                    _ => InputsSince::MayHaveChanged,
                };
                changes.extend(recall(finished, pull.as_ref(), inputs).map(|change| (root, change)));
            }
            self.store.change_inventory(repo, &changes).await?;
        }
        Ok(())
    }

    async fn last_applies(&self, repo: &Repo) -> Result<BTreeMap<RootId, FinishedApply>, Fault> {
        let filter = AuditFilter {
            repo: Some(self.config.current().repo_names.current(repo)),
            event: Some("apply_finished".to_owned()),
            ..AuditFilter::default()
        };
        let (mut last, mut after) = (BTreeMap::new(), 0);
        loop {
            let page = self.store.audit_page(&filter, Cursor::After(after)).await?;
            let Some((end, _)) = page.last() else { return Ok(last) };
            after = *end;
            // An apply that the engine never began has another result, and does not parse.
            let applies = page.iter().filter_map(|(_, record)| serde_json::from_str::<FinishedApply>(record).ok());
            last.extend(applies.map(|finished| (finished.root.clone(), finished)));
        }
    }
}

impl FetchedPull<'_> {
    /// The files in which the base differs from `commit`. `None` if the forge no longer has that commit.
    async fn files_changed_since(&self, commit: &Sha) -> Result<Option<Tree>, Fault> {
        if !self.has_commit(commit).await? {
            return Ok(None);
        }
        let line = [commit.clone(), self.tips.base.clone()];
        Ok(self.mirror.repository.changes_along(&line).await?.pop().map(|changed| changed.files))
    }
}
