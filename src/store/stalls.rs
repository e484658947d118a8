//! Finds the work that does not go on, for the metrics and for `plangate doctor`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{Store, millis_before};
use crate::{
    domain::records::{RootLine, RunRecord, RunState, Stall, StallKind},
    fault::Fault,
};

/// A sync counts as stalled after this many failures in a row, or if an event or a comment has waited this long.
const MAX_FAILURES: i64 = 3;
const MAX_WAIT: SignedDuration = SignedDuration::from_mins(5);
/// An event that was set aside is listed until it is this old.
const SET_ASIDE_PERIOD: SignedDuration = SignedDuration::from_hours(1);

/// A failing poll is listed for this long after the repository's last news, because it may have been deleted.
const POLL_PERIOD: SignedDuration = SignedDuration::from_hours(24);

const SYNCS: &str = "SELECT id, COALESCE(problem, '') FROM pulls WHERE due_at IS NOT NULL AND (setbacks >= $2
    OR EXISTS (SELECT 1 FROM inbox WHERE pull = pulls.id AND state = 'pending' AND received_at < $1)
    OR EXISTS (SELECT 1 FROM reports WHERE pull = pulls.id AND reports.due_at < $1)) ORDER BY id";
const SET_ASIDE: &str = "SELECT DISTINCT pull FROM inbox WHERE received_at > $1 AND state = 'set_aside' ORDER BY pull";
const POLLS: &str =
    "SELECT repo, poll_problem FROM known_repos WHERE poll_problem IS NOT NULL AND active_at > $1 ORDER BY repo";

impl Store {
    pub async fn stalls(&self, now: Timestamp) -> Result<Vec<Stall>, Fault> {
        let before = |age| millis_before(now, age);
        let mut stalls = self.stalls_in_queue().await?;
        let syncs = sqlx::query_as::<_, (String, String)>(SYNCS).bind(before(MAX_WAIT)?).bind(MAX_FAILURES);
        for (id, problem) in syncs.fetch_all(&self.reader).await? {
            let cause = Some(problem).filter(|problem| !problem.is_empty());
            stalls.push(Stall::of(StallKind::Sync, &id.parse().map_err(Fault::broken)?, cause));
        }
        let set_aside = sqlx::query_scalar::<_, String>(SET_ASIDE).bind(before(SET_ASIDE_PERIOD)?);
        for id in set_aside.fetch_all(&self.reader).await? {
            stalls.push(Stall::of(StallKind::Event, &id.parse().map_err(Fault::broken)?, None));
        }
        let polls = sqlx::query_as::<_, (String, String)>(POLLS).bind(before(POLL_PERIOD)?);
        for (repo, problem) in polls.fetch_all(&self.reader).await? {
            let repo = repo.parse().map_err(Fault::broken)?;
            stalls.push(Stall { kind: StallKind::Poll, repo, number: None, cause: Some(problem) });
        }
        Ok(stalls)
    }

    /// Lists each subject once for its pauses, and once for its postponed runs.
    async fn stalls_in_queue(&self) -> Result<Vec<Stall>, Fault> {
        let queue = self.queue().await?;
        let paused: BTreeSet<_> = queue.pauses.values().map(|pause| &pause.subject).collect();
        let mut stalls: Vec<_> = paused.into_iter().map(|id| Stall::of(StallKind::Pause, id, None)).collect();
        let postponed = queue.runs.values().filter(|run| matches!(run.run_state, RunState::Postponed { .. }));
        for (id, run) in postponed.map(|run| (run.subject(), run)).collect::<BTreeMap<_, _>>() {
            let cause = match self.line_of(&RunRecord::of(run)).await? {
                Some(RootLine::Postponed { cause }) => Some(cause),
                _ => None,
            };
            stalls.push(Stall::of(StallKind::Run, id, cause));
        }
        Ok(stalls)
    }
}
