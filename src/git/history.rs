//! Reads a branch's history along its first parents, where a merge is one commit.

use super::{Repository, failure, run, text};
use crate::{
    domain::{
        base::{Sha, Tree},
        decide::LoggedCommit,
    },
    fault::Fault,
};

/// A commit, with the files in which it differs from its first parent.
pub struct ChangedCommit {
    pub id: Sha,
    pub files: Tree,
}

impl Repository {
    /// Whether `commit` is `descendant` or one of its ancestors.
    pub async fn is_ancestor(&self, commit: &Sha, descendant: &Sha) -> Result<bool, Fault> {
        let output = run(self.command(["merge-base", "--is-ancestor", commit.as_str(), descendant.as_str()])).await?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(failure(&output)),
        }
    }

    /// Up to `limit` commits from `tip` backwards, newest first, without the ancestors of `since`.
    pub async fn log(&self, since: Option<&Sha>, tip: &Sha, limit: usize) -> Result<Vec<LoggedCommit>, Fault> {
        let mut log = self.command(["rev-list", "--first-parent", "--no-commit-header", "--format=%H %P/%ae %at %s"]);
        log.command.arg(format!("--max-count={limit}")).arg(tip.as_str()).args(since.map(|since| format!("^{since}")));
        let parse = |line: &str| {
            let (ids, authorship) = line.split_once('/')?;
            let mut ids = ids.split_whitespace().map(str::parse::<Sha>);
            let id = ids.next()?.ok()?;
            Some(LoggedCommit { id, parents: ids.flatten().collect(), authorship: authorship.to_owned() })
        };
        Ok(text(log).await?.lines().filter_map(parse).collect())
    }

    /// Compares each commit of `line` with the one before it. The first is only compared with.
    pub async fn changes_along(&self, line: &[Sha]) -> Result<Vec<ChangedCommit>, Fault> {
        let mut commits = Vec::new();
        for pair in line.windows(2) {
            let changes = self.changed_files(pair[0].as_str(), pair[1].as_str()).await?;
            let files = changes.into_iter().filter_map(|change| Some((change.path, change.after.or(change.before)?)));
            commits.push(ChangedCommit { id: pair[1].clone(), files: Tree(files.collect()) });
        }
        Ok(commits)
    }
}
