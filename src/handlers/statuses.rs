//! Sends the commit statuses of one pull request that the forge does not have yet.

use std::collections::HashSet;

use jiff::Timestamp;

use super::Outbox;
use crate::{
    domain::{
        base::{Sha, Stage},
        decide::{CheckContext, checks_status, overall_status, root_statuses, status_of_head},
        pull::{CommitStatus, StatusState},
        records::{Queue, SubjectState},
        rules::ServerConfig,
    },
    fault::Fault,
    forge::Forge,
    render,
    web::Web,
};

/// One refused status holds up no other. After this many, the forge probably refuses all, and the rest wait for the next try.
const MAX_REFUSALS: usize = 10;

/// The statuses that a pull request should have, sorted by what is left to do.
pub struct StatusBatch {
    /// The statuses that the forge already has.
    sent: Vec<CommitStatus>,
    /// The overall statuses go first, because branch protection usually requires only them.
    overall: Vec<CommitStatus>,
    /// There can be more statuses of single roots than a rate limit allows in an hour.
    per_root: Vec<CommitStatus>,
}

impl StatusBatch {
    /// `sharing_head` are the other pull requests with the same head, and `known` lists the statuses that the forge is known to have.
    pub fn new(
        subject: &SubjectState,
        sharing_head: &[SubjectState],
        queue: &Queue,
        config: &ServerConfig,
        known: Vec<CommitStatus>,
    ) -> Self {
        let mut overall = Vec::new();
        let mut per_root = Vec::new();
        for (index, commit) in commits(subject).into_iter().enumerate() {
            // A merge queue's commit is this pull request's alone.
            let others = if index == 0 { sharing_head } else { &[] };
            for stage in [Stage::Plan, Stage::Apply] {
                let render = |root, status| render::commit_status(config, commit, stage, root, &status);
                let status = status_of_head(subject, others, config, |one| overall_status(stage, one, queue, config));
                overall.extend(status.map(|status| render(None, status)));
                let of_roots = root_statuses(stage, subject, queue, config).into_iter();
                per_root.extend(of_roots.map(|(root, status)| render(Some(root), status)));
            }
            for checks in [CheckContext::Checks, CheckContext::PolicyCheck] {
                let status =
                    status_of_head(subject, others, config, |one| checks_status(checks, one, config, Timestamp::now()));
                overall.extend(status.map(|status| render::commit_status(config, commit, checks, None, &status)));
            }
        }
        let known = HashSet::<_>::from_iter(known);
        let mut sent: Vec<_> = overall.extract_if(.., |status| known.contains(status)).collect();
        sent.extend(per_root.extract_if(.., |status| known.contains(status)));
        Self { sent, overall, per_root }
    }

    /// Whether sending the batch will turn any status green or red.
    pub fn has_final(&self) -> bool {
        self.overall.iter().chain(&self.per_root).any(|status| status.state != StatusState::Pending)
    }

    /// While a comment is unsent, nothing may turn green. A status that turns pending or red must not wait for it.
    pub fn without_successes(mut self) -> Self {
        self.overall.retain(|status| status.state != StatusState::Success);
        self.per_root.retain(|status| status.state != StatusState::Success);
        self
    }

    /// Sends the batch and records how far it got, so that after a rate limit the next batch goes on from there.
    pub async fn send(mut self, outbox: &Outbox, forge: &dyn Forge, subject: &SubjectState) -> Result<(), Fault> {
        if self.overall.is_empty() && self.per_root.is_empty() {
            return Ok(());
        }
        outbox.names.confirm(&subject.id.repo).await?;
        // Until the forge answers, it may have either an old status or the new one, so neither is on record.
        outbox.store.set_sent_statuses(&subject.id, &self.sent).await?;
        let outcome = self.send_each(outbox, forge, subject).await;
        outbox.store.set_sent_statuses(&subject.id, &self.sent).await?;
        outcome
    }

    async fn send_each(&mut self, outbox: &Outbox, forge: &dyn Forge, subject: &SubjectState) -> Result<(), Fault> {
        let id = &subject.id;
        let link = link(&outbox.web, subject)?;
        let merge_may_need_them =
            subject.header.last_seen.as_ref().is_some_and(|seen| subject.should_automerge(seen, &outbox.config));
        let overall = self.overall.drain(..).map(|status| (status, true));
        let mut refusals = Vec::new();
        for (status, is_urgent) in overall.chain(self.per_root.drain(..).map(|status| (status, merge_may_need_them))) {
            // A command must not wait for the statuses of all roots. The sync sends the rest after it has handled the event.
            if !is_urgent && (refusals.len() >= MAX_REFUSALS || outbox.store.next_event(id).await?.is_some()) {
                break;
            }
            match forge.set_status(&id.repo, &status, link.as_deref()).await {
                Ok(()) => self.sent.push(status),
                Err(refusal @ Fault::Broken(_)) => refusals.push(refusal),
                Err(outage) => return Err(outage),
            }
        }
        refusals.pop().map_or(Ok(()), Err)
    }
}

/// Lists the commits that get statuses: the head, and then the commits that a merge queue has made of it, newest first.
/// API requests and drift monitors have none.
fn commits(subject: &SubjectState) -> Vec<&Sha> {
    match &subject.header.last_seen {
        Some(pull) if subject.kind().has_statuses() => {
            [&pull.head].into_iter().chain(subject.header.merge_queue_commits.iter().rev()).collect()
        }
        _ => Vec::new(),
    }
}

/// Links to the page of the latest run if the pull request has only one root, or else to the pull request's page.
fn link(web: &Web, subject: &SubjectState) -> Result<Option<String>, Fault> {
    let only_run = match subject.entries.values().next() {
        Some(entry) if subject.entries.len() == 1 => entry.last_run,
        _ => None,
    };
    Ok(web.links(&subject.id)?.map(|links| only_run.map_or_else(|| links.subject_url(), |run| links.run_url(run))))
}
