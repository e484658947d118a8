//! Who has pushed to a branch, so that they cannot approve that commit in a pull request which someone else opens.

use jiff::Timestamp;

use super::{Store, repo_key};
use crate::{
    domain::{
        base::{Branch, Login, Repo},
        pull::PullRequest,
        records::Push,
    },
    fault::Fault,
};

impl Store {
    pub async fn record_push(&self, repo: &Repo, branch: &Branch, push: &Push) -> Result<(), Fault> {
        sqlx::query(
            "INSERT INTO pushes (repo, branch, head, login, pushed_at) VALUES ($1, $2, $3, $4, $5) ON \
         CONFLICT DO NOTHING",
        )
        .bind(repo_key(repo))
        .bind(branch.as_str())
        .bind(push.head.as_str())
        .bind(push.by.as_str())
        .bind(Timestamp::now().as_millisecond())
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// Whoever the webhooks of the head's branch name as the pushers of the head.
    pub async fn pushers_of_branch(&self, pull: &PullRequest) -> Result<Vec<Login>, Fault> {
        let logins: Vec<String> =
            sqlx::query_scalar("SELECT login FROM pushes WHERE repo = $1 AND branch = $2 AND head = $3")
                .bind(repo_key(&pull.id.repo))
                .bind(&pull.details.head_branch)
                .bind(pull.head.as_str())
                .fetch_all(&self.reader)
                .await?;
        logins.iter().map(|login| login.parse().map_err(Fault::broken)).collect()
    }
}
