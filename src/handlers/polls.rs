//! Asks each repository what has changed, to make up for webhooks that were lost. `domain/decide/poll.rs` has the rules.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::NameCheck;
use crate::{
    config::LiveConfig,
    domain::{
        base::{Digest, Repo, Sha},
        decide::{PollMark, SubjectTx, missed, poll_interval},
        pull::ListedPull,
        records::BackgroundJob,
        rules::Calendar,
    },
    fault::{Fault, retry_outages},
    forge::{Forge, Forges, PullPage},
    git::Mirrors,
    store::{Acknowledgement, DuePoll, Store},
};

/// One server starts this many polls in a second, so that thousands of repositories do not meet a forge's limits.
const POLLS_PER_SECOND: usize = 4;
const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(20);
const DEADLINE: Duration = Duration::from_secs(5 * 60);

pub struct Poller {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub store: Arc<Store>,
    pub mirrors: Arc<Mirrors>,
    pub names: Arc<NameCheck>,
}

impl Poller {
    /// Runs for as long as the server does. Each poll is a task of its own, so that a slow repository delays no other.
    pub async fn run(self: Arc<Self>) {
        if let Err(fault) = retry_outages(|| self.store.make_all_polls_due()).await {
            tracing::warn!(%fault, "cannot poll the repositories at the start");
        }
        let mut tasks = JoinSet::new();
        loop {
            // An error is not logged here, because the heartbeat reports an outage of the database.
            for due in self.store.due_polls(Timestamp::now(), POLLS_PER_SECOND).await.unwrap_or_default() {
                if self.claim(&due).await.unwrap_or_default() {
                    let span = tracing::info_span!("poll", repo = %due.repo);
                    tasks.spawn(self.clone().poll_and_record(due).instrument(span));
                }
            }
            while tasks.try_join_next().is_some() {}
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Returns whether this server is to poll the repository now.
    async fn claim(&self, due: &DuePoll) -> Result<bool, Fault> {
        let (now, forge) = (Timestamp::now(), self.forges.of(&due.repo).ok());
        let interval = poll_interval(now.duration_since(due.active_at), forge.and_then(Forge::rate_limit_remaining));
        let is_claimed = self.store.claim_poll(due, now.checked_add(interval).map_err(Fault::broken)?).await?;
        Ok(is_claimed && forge.is_some())
    }

    async fn poll_and_record(self: Arc<Self>, due: DuePoll) {
        let polled = tokio::time::timeout(DEADLINE, self.poll(&due)).await;
        let Err(fault) = polled.unwrap_or_else(|_| Err(Fault::outage("the poll did not end in time"))) else { return };
        tracing::warn!(%fault, "cannot ask the repository what has changed");
        let retry_at = match fault {
            Fault::Outage { retry_after: None, .. } => Timestamp::now().saturating_add(RETRY_DELAY).ok(),
            _ => None,
        };
        _ = self.store.fail_poll(&due.repo, &fault, retry_at.unwrap_or(Timestamp::MAX)).await;
    }

    async fn poll(&self, due: &DuePoll) -> Result<(), Fault> {
        let (mut mark, mut etag) = (due.mark.clone().unwrap_or_default(), due.etag.clone());
        if !self.config.current().serves(&due.repo) {
            if self.store.queue().await?.has_holds_in(&due.repo) {
                return Err(Fault::broken("it is not in --repo-allowlist, and its pull requests still hold states"));
            }
            return self.store.mark_inactive(&due.repo).await;
        }
        if let Some(mut first) = self.first_page(due).await? {
            let new_etag = first.etag.take();
            let listed = self.with_later_pages(due, first).await?;
            let missed_at = self.catch_up(due, &listed).await?;
            if due.mark.is_none() {
                mark = PollMark::first(&listed);
            }
            let is_settled = mark.record_pulls(&listed, missed_at);
            etag = new_etag.filter(|_| is_settled);
        }
        self.refresh_deploy_freezes(&due.repo).await?;
        // A git host that is down must not make the next poll read the pull requests again.
        let followed = self.follow_bases(&due.repo, &mut mark).await;
        self.store.finish_poll(due, &mark, etag.as_deref()).await.and(followed)?;
        tracing::debug!("polled the repository");
        Ok(())
    }

    /// No webhook tells that a freeze was lifted, so one that holds is read again.
    async fn refresh_deploy_freezes(&self, repo: &Repo) -> Result<(), Fault> {
        let queue = self.store.queue().await?;
        if Calendar::default().closed_period(Timestamp::now(), queue.deploy_freezes_of(repo)).is_none() {
            return Ok(());
        }
        let freezes = self.forges.of(repo)?.deploy_freezes(repo).await?;
        self.store.with_queue(|queue_tx| queue_tx.record_deploy_freezes(repo, Some(&freezes))).await
    }

    /// Reads the first page, and learns of a rename on the way. Returns `None` if nothing has changed.
    async fn first_page(&self, due: &DuePoll) -> Result<Option<PullPage>, Fault> {
        let page = self.forges.of(&due.repo)?.updated_pulls(&due.repo, 1, due.etag.as_deref()).await;
        let answered = match &page {
            Ok(Some(PullPage { repository: Some(found), .. })) => Some(found),
            Err(Fault::Broken(_)) => None,
            _ => return page,
        };
        if self.names.record_answer(&due.repo, answered).await? {
            page
        } else {
            Err(Fault::outage("the repository has another name now"))
        }
    }

    /// Reads on until the pull requests are older than the mark.
    async fn with_later_pages(&self, due: &DuePoll, first: PullPage) -> Result<Vec<ListedPull>, Fault> {
        let PullPage { pulls: mut listed, mut has_next, .. } = first;
        let Some(mark) = &due.mark else { return Ok(listed) };
        let mut number = 1;
        while has_next && listed.last().is_some_and(|last| Some(last.updated_at) >= mark.updated_at) {
            number += 1;
            let Some(page) = self.forges.of(&due.repo)?.updated_pulls(&due.repo, number, None).await? else { break };
            has_next = page.has_next && !page.pulls.is_empty();
            listed.extend(page.pulls);
        }
        Ok(listed)
    }

    /// Returns the latest update among the pull requests that have news.
    async fn catch_up(&self, due: &DuePoll, listed: &[ListedPull]) -> Result<Option<Timestamp>, Fault> {
        let mut missed_at = None;
        for listed in listed.iter().rev() {
            let id = &listed.pull.id;
            if let Some(missed) = missed(listed, self.store.last_seen(id).await?.as_ref(), due.mark.as_ref()) {
                tracing::info!(pull = %id, ?missed, "a poll has found a change before its webhook");
                self.store.with_subject(id, Acknowledgement::None, |tx| tx.catch_up(&listed.pull, missed)).await?;
                missed_at = missed_at.max(Some(listed.updated_at));
            } else if listed.closed_at.is_none()
                && due.mark.as_ref().is_some_and(|mark| Some(listed.updated_at) > mark.updated_at)
                && self.store.subject(id).await?.awaits_reviews(&self.config.current())
            {
                self.store.with_subject(id, Acknowledgement::None, SubjectTx::read_reviews_again).await?;
            }
        }
        // The first poll reads one page, and after an upgrade a pull request beyond it may hold a state.
        if due.mark.is_none() {
            let queue = self.store.queue().await?;
            let holders: BTreeSet<_> = queue.holds.values().map(|hold| &hold.holder).collect();
            for id in holders.into_iter().filter(|id| id.repo == due.repo) {
                self.store.request_resync(id).await?;
            }
        }
        Ok(missed_at)
    }

    /// This asks git and not the API, so it costs none of the rate limit.
    async fn follow_bases(&self, repo: &Repo, mark: &mut PollMark) -> Result<(), Fault> {
        let Some(followed) = self.store.branch_mark(repo).await? else { return Ok(()) };
        let remote = self.forges.of(repo)?.remote(repo).await?;
        let tips = self.mirrors.of(repo).await?.tips_of(&remote, &Vec::from_iter(mark.bases.keys())).await?;
        let mut moved = mark.clone();
        for push in moved.record_tips(repo, &tips, Some(&followed.commit)) {
            let key = Digest::of([repo.as_str(), push.branch.as_str(), tips.get(&push.branch).map_or("", Sha::as_str)]);
            self.store.add_background_job(key.as_str(), &BackgroundJob::FollowBranch(push)).await?;
        }
        *mark = moved;
        Ok(())
    }
}
