//! When each repository is polled next, and how far its polls have got.

use jiff::Timestamp;

use super::{Store, from_json, from_millis, to_json};
use crate::{
    domain::{base::Repo, decide::PollMark},
    fault::Fault,
};

pub struct DuePoll {
    pub repo: Repo,
    pub active_at: Timestamp,
    /// `None` before the first poll.
    pub mark: Option<PollMark>,
    pub etag: Option<String>,
    due_at: i64,
}

impl Store {
    pub async fn make_all_polls_due(&self) -> Result<(), Fault> {
        sqlx::query("UPDATE known_repos SET poll_at = 0").execute(&mut self.write().await?).await?;
        Ok(())
    }

    pub async fn due_polls(&self, now: Timestamp, limit: usize) -> Result<Vec<DuePoll>, Fault> {
        let select = sqlx::query_as::<_, (String, i64, String, String, i64)>(
            "SELECT repo, active_at, COALESCE(poll_mark, 'null'), COALESCE(poll_etag, ''), poll_at
             FROM known_repos WHERE poll_at <= $1 ORDER BY poll_at, active_at DESC LIMIT $2",
        );
        let rows = select.bind(now.as_millisecond()).bind(limit as i64).fetch_all(&self.reader).await?;
        let poll = |(repo, active_at, mark, etag, due_at): (String, i64, String, String, i64)| {
            Ok(DuePoll {
                repo: repo.parse().map_err(Fault::broken)?,
                active_at: from_millis(active_at),
                mark: from_json(&mark)?,
                etag: Some(etag).filter(|etag| !etag.is_empty()),
                due_at,
            })
        };
        rows.into_iter().map(poll).collect()
    }

    /// Schedules the poll after this one. Returns `false` if another server has claimed the poll first.
    pub async fn claim_poll(&self, poll: &DuePoll, next: Timestamp) -> Result<bool, Fault> {
        let update = sqlx::query("UPDATE known_repos SET poll_at = $3 WHERE repo = $1 AND poll_at = $2");
        let update = update.bind(poll.repo.as_str()).bind(poll.due_at).bind(next.as_millisecond());
        Ok(update.execute(&mut self.write().await?).await?.rows_affected() == 1)
    }

    /// Call this only once all that the poll has found is stored.
    pub async fn finish_poll(&self, poll: &DuePoll, mark: &PollMark, etag: Option<&str>) -> Result<(), Fault> {
        let has_news = poll.mark.as_ref().is_some_and(|earlier| earlier != mark);
        let update = sqlx::query(
            "UPDATE known_repos SET poll_mark = $2, poll_etag = NULLIF($3, ''), poll_problem = NULL,
             active_at = CASE WHEN active_at < $4 THEN $4 ELSE active_at END WHERE repo = $1",
        );
        let update = update.bind(poll.repo.as_str()).bind(to_json(mark)?).bind(etag.unwrap_or_default());
        update
            .bind(if has_news { Timestamp::now().as_millisecond() } else { 0 })
            .execute(&mut self.write().await?)
            .await?;
        Ok(())
    }

    /// Until the repository next has news, it is polled rarely, and a poll that fails does not count as a stall.
    pub async fn mark_inactive(&self, repo: &Repo) -> Result<(), Fault> {
        let update = sqlx::query("UPDATE known_repos SET active_at = 0 WHERE repo = $1");
        update.bind(repo.as_str()).execute(&mut self.write().await?).await?;
        Ok(())
    }

    /// Records why the poll has failed, and brings the next one forward to `retry_at`.
    pub async fn fail_poll(&self, repo: &Repo, fault: &Fault, retry_at: Timestamp) -> Result<(), Fault> {
        let update = sqlx::query(
            "UPDATE known_repos SET poll_problem = $2, poll_at = CASE WHEN poll_at < $3 THEN poll_at ELSE $3 END
             WHERE repo = $1",
        );
        let update = update.bind(repo.as_str()).bind(fault.to_string()).bind(retry_at.as_millisecond());
        update.execute(&mut self.write().await?).await?;
        Ok(())
    }
}
