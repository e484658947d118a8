//! Finds which commits of the default branch are a merged pull request's.

use super::{FetchedPull, default_branch::MAX_COMMITS};
use crate::{
    domain::{
        base::Sha,
        decide::{LoggedCommit, commits_of_merge},
        pull::PullState,
        terraform::MergedChange,
    },
    fault::Fault,
};

/// What a pull request's merge has done to the default branch.
pub struct Merge {
    pub commits: Vec<MergedChange>,
    /// The branch's tip before the merge.
    pub base: Option<Sha>,
}

impl FetchedPull<'_> {
    /// The commits that the pull request's merge has added to the default branch. `None` until the inventory has them.
    /// `known_base` is a commit that the branch had before the merge.
    pub async fn merge(&self, known_base: Option<&Sha>) -> Result<Option<Merge>, Fault> {
        let PullState::Merged { commit } = &self.pull.state else { return Ok(None) };
        let (repository, last) = (&self.mirror.repository, commit.as_ref().unwrap_or(&self.pull.head));
        let Some(tip) = self.follow_default_branch().await? else { return Ok(None) };
        if !self.has_commit(last).await? {
            return Ok(Some(Merge { commits: Vec::new(), base: None }));
        }
        // The forge can report a merge before its git server shows it. The branch's next move brings another try.
        if *last != self.tips.base && repository.is_ancestor(&self.tips.base, last).await? {
            return Ok(None);
        }
        let line = repository.log(None, last, MAX_COMMITS).await?;
        let since = match known_base.or(self.pull.merge_base.as_ref()) {
            Some(base) if self.has_commit(base).await? => Some(base),
            _ => line.first().and_then(|commit| commit.parents.first()),
        };
        let added = commits_of_merge(&line, &repository.log(since, &self.pull.head, MAX_COMMITS).await?);
        let base = added.last().and_then(|first| first.parents.first()).cloned();
        // A merge that has left the first-parent line is part of a later change, which has no pull request.
        let later = repository.log(Some(last), &self.tips.base, MAX_COMMITS).await?;
        let is_on_the_line = later.last().map_or(*last == self.tips.base, |next| next.parents.first() == Some(last));
        let change = |(commit, distance): (&LoggedCommit, _)| MergedChange {
            position: tip.before(distance),
            commit: commit.id.clone(),
            pull: self.pull.id.number.pull_number(),
        };
        let commits = if is_on_the_line { added.iter().zip(later.len()..).map(change).collect() } else { Vec::new() };
        Ok(Some(Merge { commits, base }))
    }
}
