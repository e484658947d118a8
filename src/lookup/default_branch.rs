//! Brings the inventory up to date with the default branch. Whoever fetches a tip that the inventory lacks does that.

use std::collections::BTreeMap;

use super::{FetchedPull, TreeFetcher, trees::TreeToCompare};
use crate::{
    domain::{
        base::{BranchPosition, Repo, RepoPath, Sha, SubjectId, SubjectNumber},
        command::{Invocation, PlanScope},
        decide::{LoggedCommit, RootHistory, inventory_changes, line_since},
        pull::{PullRequest, PullState},
        records::{BranchMark, BranchPush, Interest, InventoryKey, default_branch_as_pull},
        terraform::{HookResult, RootId, Source, Workspace},
    },
    fault::{Fault, blocking, split},
    git::ChangedCommit,
    roots::{BranchCommit, Snapshot, root_histories},
};

/// More new commits than this are recorded as one change.
pub(super) const MAX_COMMITS: usize = 500;

impl TreeFetcher {
    /// Describes the tip of the default branch as a pull request, for work that belongs to no subject.
    pub async fn default_branch_of(&self, repo: &Repo) -> Result<PullRequest, Fault> {
        let (branch, tip) = self.resolve_ref(repo, &"HEAD".parse().map_err(Fault::broken)?).await?;
        let id = SubjectId { repo: repo.clone(), number: SubjectNumber::DriftMonitor(0) };
        Ok(default_branch_as_pull(id, branch, tip, &self.forges.of(repo)?.account().user))
    }

    /// Has the pull requests into the pushed branch looked at again. A repository that has never had a plan is not fetched.
    pub async fn follow_push(&self, BranchPush { repo, branch, is_default }: &BranchPush) -> Result<(), Fault> {
        if *is_default && self.store.branch_mark(repo).await?.is_some() {
            let follow =
                async { self.fetch(&self.default_branch_of(repo).await?).await?.follow_default_branch().await };
            match follow.await {
                // Whoever advances the inventory's mark also tells the pull requests.
                Ok(Some(_)) => return Ok(()),
                Ok(None) => {}
                Err(Fault::Broken(cause)) => {
                    tracing::warn!(%repo, cause, "the inventory cannot follow the default branch")
                }
                Err(outage) => return Err(outage),
            }
        }
        self.store.announce(&Interest::in_base(repo, branch)).await
    }
}

impl FetchedPull<'_> {
    /// Returns the position of the default branch's tip, or `None` if the inventory cannot follow the branch that far.
    pub async fn follow_default_branch(&self) -> Result<Option<BranchPosition>, Fault> {
        let mark = self.fetcher.store.branch_mark(&self.pull.id.repo).await?;
        if let Some(mark) = mark.filter(|mark| mark.commit == self.tips.default_branch) {
            return Ok(Some(mark.position));
        }
        self.trust_default_branch().await?;
        let invocation = PlanScope::default().invoked_by(None);
        let tip = Source::Commit(self.tips.default_branch.clone());
        let Ok(tree) = split(self.tree_to_plan(&tip, &invocation).await)? else { return Ok(None) };
        let tip = TreeToCompare { snapshot: tree.snapshot, has_valid_config: tree.hooks == HookResult::Passed };
        self.follow_default_branch_to(&tip, tree.has_generated_config.then_some(&invocation)).await
    }

    /// Like [`Self::follow_default_branch`], for a caller that has indexed the `tip`.
    pub(super) async fn follow_default_branch_to(
        &self,
        tip: &TreeToCompare,
        for_hooks: Option<&Invocation>,
    ) -> Result<Option<BranchPosition>, Fault> {
        // `atlantis.yaml` can have other projects for another base.
        if self.pull.base != self.pull.default_branch {
            return Ok(None);
        }
        let (store, repo, commit) = (&self.fetcher.store, &self.pull.id.repo, &self.tips.default_branch);
        // The lock can be held during a fetch, so only a task with something to do waits for it.
        if let Some(mark) = store.branch_mark(repo).await?.filter(|mark| mark.commit == *commit) {
            return Ok(Some(mark.position));
        }
        let _guard = self.mirror.following.lock().await;
        // Each turn stores a new mark, or finds that another server has stored one.
        loop {
            match store.branch_mark(repo).await? {
                Some(mark) if mark.commit == *commit => return Ok(Some(mark.position)),
                _ if !tip.has_valid_config => return Ok(None),
                None => self.set_first_mark(&tip.snapshot, for_hooks).await?,
                Some(mark) => {
                    let has_mark = self.has_commit(&mark.commit).await?;
                    let is_ahead = has_mark && self.mirror.repository.is_ancestor(&mark.commit, commit).await?;
                    if !is_ahead && !self.is_still_the_tip().await? {
                        return if has_mark { self.position_before(&mark).await } else { Ok(None) };
                    }
                    let before = if has_mark {
                        Some(self.tree_to_compare(&mark.commit, for_hooks).await?.snapshot)
                    } else {
                        None
                    };
                    self.advance(&mark, before, &tip.snapshot).await?;
                }
            }
        }
    }

    /// History from before the server is owed nothing. The merge through which the server first sees the branch is owed.
    async fn set_first_mark(&self, tip: &Snapshot, for_hooks: Option<&Invocation>) -> Result<(), Fault> {
        let commit = &self.tips.default_branch;
        let is_own_merge = matches!(&self.pull.state, PullState::Merged { commit: Some(merge) } if merge == commit);
        let parent = if is_own_merge { self.mirror.repository.commit(&format!("{commit}^")).await? } else { None };
        let (commit, tree) = match parent {
            Some(parent) => (parent.clone(), self.tree_to_compare(&parent, for_hooks).await?.snapshot),
            None => (commit.clone(), tip.clone()),
        };
        let roots = blocking(move || Ok::<_, Fault>(tree.listed_roots(&[]))).await?;
        self.store_roots(None, &BranchMark { commit, position: BranchPosition::default() }, roots).await
    }

    /// `before` is the tree at the `mark`, and `None` if a force-push has taken that from the forge.
    async fn advance(&self, mark: &BranchMark, before: Option<Snapshot>, tip: &Snapshot) -> Result<(), Fault> {
        let (config, store) = (&self.fetcher.config.current(), &self.fetcher.store);
        let (repo, tip) = (self.pull.id.repo.clone(), tip.clone());
        let Some(before) = before else {
            let to = BranchMark { commit: self.tips.default_branch.clone(), position: mark.position.after(1) };
            let everything = [(to.clone(), [RepoPath::top()].into())];
            return self.store_roots(Some(mark), &to, tip.listed_roots(&everything)).await;
        };
        let line = line_since(
            &mark.commit,
            &self.tips.default_branch,
            &self.log_since(&mark.commit, &self.tips.default_branch).await?,
        );
        let to = BranchMark { commit: self.tips.default_branch.clone(), position: mark.position.after(line.len() - 1) };
        let numbered = |(ChangedCommit { id, files }, count)| BranchCommit {
            mark: BranchMark { commit: id, position: mark.position.after(count) },
            files,
        };
        let commits: Vec<_> =
            self.mirror.repository.changes_along(&line).await?.into_iter().zip(1..).map(numbered).collect();
        let entries = store.inventory_with(&repo, &InventoryKey::BeyondCode).await?;
        let unlisted: Vec<_> = entries.into_iter().filter(|entry| !entry.is_on_default_branch).collect();
        let (after, atlantis_yaml) = (tip.clone(), config.for_repo(&repo).file());
        let roots =
            blocking(move || Ok::<_, Fault>(root_histories(&before, &after, &commits, &unlisted, atlantis_yaml)));
        self.store_roots(Some(mark), &to, roots.await?).await?;
        // This fills a cache for the next pull request. It looks at every root, so the merge does not wait for it.
        let config = config.clone();
        tokio::task::spawn_blocking(move || tip.protected_roots(&config, &repo, &[&Workspace::default()]));
        Ok(())
    }

    async fn store_roots(
        &self,
        from: Option<&BranchMark>,
        to: &BranchMark,
        roots: BTreeMap<RootId, RootHistory>,
    ) -> Result<(), Fault> {
        let (store, repo) = (&self.fetcher.store, &self.pull.id.repo);
        let deleted: Vec<_> = roots
            .iter()
            .filter(|(_, history)| !matches!(history, RootHistory::Present { .. }))
            .map(|(root, _)| root)
            .collect();
        let former = store.inventory_entries(repo, deleted).await?;
        let changes = inventory_changes(roots, &former, &self.fetcher.config.current(), repo);
        store.advance_branch_mark((repo, &self.pull.default_branch), from, to, &changes).await
    }

    /// The position of a tip that the branch has left since it was fetched.
    async fn position_before(&self, mark: &BranchMark) -> Result<Option<BranchPosition>, Fault> {
        let later = self.log_since(&self.tips.default_branch, &mark.commit).await?;
        let is_on_the_line = later.last().is_some_and(|first| first.parents.first() == Some(&self.tips.default_branch));
        Ok(is_on_the_line.then(|| mark.position.before(later.len())))
    }

    async fn log_since(&self, since: &Sha, tip: &Sha) -> Result<Vec<LoggedCommit>, Fault> {
        self.mirror.repository.log(Some(since), tip, MAX_COMMITS).await
    }

    /// Tells a force-push from a fetch that another task has overtaken.
    async fn is_still_the_tip(&self) -> Result<bool, Fault> {
        let repo = &self.pull.id.repo;
        let remote = self.fetcher.forges.of(repo)?.remote(repo).await?;
        let [tip] = self.mirror.fetch_branches(&remote, [&self.pull.default_branch]).await?;
        Ok(tip == self.tips.default_branch)
    }

    /// Whether the mirror has the commit, or can fetch it.
    pub(super) async fn has_commit(&self, commit: &Sha) -> Result<bool, Fault> {
        match self.tree_id(&Source::Commit(commit.clone())).await {
            Err(Fault::Broken(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }
}
