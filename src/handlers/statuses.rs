//! Sends the commit statuses of one pull request that the forge does not have yet.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
};

use jiff::Timestamp;

use super::Outbox;
use crate::{
    domain::{
        base::{Sha, Stage},
        decide::{CheckContext, Status, approval_status, checks_status, overall_status, root_statuses, status_of_head},
        pull::{CommitStatus, PullOrigin, SentStatus, StatusKind, StatusState},
        records::{Queue, SubjectState},
        rules::ServerConfig,
    },
    fault::Fault,
    forge::{Forge, StatusTarget},
    render::{self, Spelling},
    web::Web,
};

/// One refused status holds up no other. After this many, the forge probably refuses all, and the rest wait for the next try.
const MAX_REFUSALS: usize = 10;
const APPROVAL: &str = "approval";

/// The statuses that a pull request should have, beside those that it has been sent.
pub struct StatusBatch {
    known: Vec<SentStatus>,
    /// The overall statuses go first, because branch protection usually requires only them.
    overall: Vec<CommitStatus>,
    /// There can be more statuses of single roots than a rate limit allows in an hour.
    per_root: Vec<CommitStatus>,
    approval_context: String,
}

impl StatusBatch {
    /// `sharing_head` are the other pull requests with the same head.
    pub fn new(
        subject: &SubjectState,
        mut sharing_head: Vec<SubjectState>,
        queue: &Queue,
        config: &ServerConfig,
        known: Vec<SentStatus>,
    ) -> Self {
        let repo = &subject.id.repo;
        let are_jobs = config.forge_of(repo).statuses == StatusKind::PipelineJob;
        if are_jobs && subject.has_ended() {
            // Only a pull request from the same branch can still need this one's pipeline.
            let branch =
                |one: &SubjectState| one.header.last_seen.as_ref().map(|pull| pull.details.head_branch.clone());
            sharing_head.retain(|other| branch(other) == branch(subject));
        }
        let approval_context = format!("{}/{APPROVAL}", config.statuses.name);
        let mut batch = Self { known, overall: Vec::new(), per_root: Vec::new(), approval_context };
        for (index, commit) in commits(subject).into_iter().enumerate() {
            // A merge queue's commit is this pull request's alone.
            let others = if index == 0 { &sharing_head[..] } else { &[] };
            let render = |name: &dyn Display, root, status: Status| {
                let status = if are_jobs { status.into_pipeline_job(subject, others, queue) } else { status };
                render::commit_status(config, repo, commit, name, root, &status)
            };
            for stage in [Stage::Plan, Stage::Apply] {
                let status = status_of_head(subject, others, config, |one| overall_status(stage, one, queue, config));
                let status = status.or_else(|| {
                    Status::of_unplanned_job(subject, config).filter(|_| are_jobs && stage == Stage::Apply)
                });
                batch.overall.extend(status.map(|status| render(&stage, None, status)));
                let of_roots = root_statuses(stage, subject, queue, config).into_iter();
                batch.per_root.extend(of_roots.map(|(root, status)| render(&stage, Some(root), status)));
            }
            let approval =
                status_of_head(subject, others, config, |one| approval_status(one, config, Timestamp::now()));
            batch.overall.extend(approval.map(|status| render(&APPROVAL, None, status)));
            for checks in [CheckContext::Checks, CheckContext::PolicyCheck] {
                let status =
                    status_of_head(subject, others, config, |one| checks_status(checks, one, config, Timestamp::now()));
                batch.overall.extend(status.map(|status| render(&checks, None, status)));
            }
        }
        if are_jobs {
            batch.end_leftover_jobs(subject, config);
        }
        // A pipeline with only green jobs would let the forge merge, if only for a moment.
        batch.overall.sort_by_key(|status| status.state == StatusState::Success);
        batch
    }

    fn end_leftover_jobs(&mut self, subject: &SubjectState, config: &ServerConfig) {
        let Some(pull) = &subject.header.last_seen else { return };
        let wanted: HashSet<_> = self.overall.iter().chain(&self.per_root).map(|status| &status.context).collect();
        let ending = Status::of_leftover_job(subject);
        let end = |left: &CommitStatus| {
            render::status_named(left.context.clone(), &pull.head, &ending, Spelling::new(config, &pull.id.repo))
        };
        let leftovers =
            self.maybe_pending().filter(|known| known.commit == pull.head && !wanted.contains(&known.context));
        let endings: Vec<_> = leftovers.map(end).collect();
        self.per_root.extend(endings);
    }

    fn maybe_pending(&self) -> impl Iterator<Item = &CommitStatus> {
        self.known.iter().map(|known| &known.status).filter(|status| status.state == StatusState::Pending)
    }

    /// The statuses that the forge is known to have.
    fn confirmed(&self) -> HashSet<CommitStatus> {
        self.known.iter().filter(|known| !known.is_in_doubt).map(|known| known.status.clone()).collect()
    }

    fn unsent(&self) -> impl Iterator<Item = &CommitStatus> {
        let confirmed = self.confirmed();
        self.overall.iter().chain(&self.per_root).filter(move |status| !confirmed.contains(status))
    }

    /// Whether sending the batch will turn any status green or red that must come after its comment. `approval` need
    /// not, because it is about plans that have their own statuses.
    pub fn has_final(&self) -> bool {
        self.unsent().any(|status| status.state != StatusState::Pending && status.context != self.approval_context)
    }

    /// While a comment is unsent, nothing may turn green. A status that turns pending or red must not wait for it.
    pub fn without_successes(self) -> Self {
        self.sending_only(|state| state != StatusState::Success)
    }

    pub fn only_pending(self) -> Self {
        self.sending_only(|state| state == StatusState::Pending)
    }

    /// A status that is held back stays on record as the forge has it.
    fn sending_only(mut self, is_sent: fn(StatusState) -> bool) -> Self {
        let confirmed = self.confirmed();
        let known: HashMap<_, _> = confirmed.iter().map(|known| ((&known.commit, &known.context), known)).collect();
        for statuses in [&mut self.overall, &mut self.per_root] {
            let keep = |status: CommitStatus| match known.get(&(&status.commit, &status.context)) {
                _ if is_sent(status.state) => Some(status),
                Some(&known) if *known == status || known.state == StatusState::Pending => Some(known.clone()),
                _ => None,
            };
            *statuses = std::mem::take(statuses).into_iter().filter_map(keep).collect();
        }
        self
    }

    /// Sends the batch and records how far it got, so that after a rate limit the next batch goes on from there.
    pub async fn send(mut self, outbox: &Outbox, forge: &dyn Forge, subject: &SubjectState) -> Result<(), Fault> {
        let Some(pull) = &subject.header.last_seen else { return Ok(()) };
        let are_jobs = forge.account().kind.statuses == StatusKind::PipelineJob;
        let has_moved = |known: &SentStatus, pipeline| known.pipeline != pipeline || known.status.commit != pull.head;
        let may_have_moved = are_jobs && self.known.iter().any(|known| has_moved(known, pull.pipeline));
        if self.unsent().next().is_none() && !may_have_moved {
            return Ok(());
        }
        outbox.names.confirm(&subject.id.repo).await?;
        let pipeline = forge.pipeline(pull).await?;
        let pipeline_id = pipeline.as_ref().map(|pipeline| pipeline.id);
        if are_jobs && self.known.iter().any(|known| has_moved(known, pipeline_id)) {
            if self.maybe_pending().next().is_some() {
                let prefix = format!("{}/", outbox.config.current().statuses.name);
                forge.cancel_stranded_statuses(pull, pipeline.as_ref(), &prefix).await?;
            }
            // The forge does not list a pipeline that only statuses have made for a fork's earlier head.
            let is_unlisted = |known: &&SentStatus| {
                pull.origin == PullOrigin::Fork
                    && known.pipeline.is_none()
                    && known.status.commit != pull.head
                    && known.status.state == StatusState::Pending
            };
            for SentStatus { status, .. } in self.known.iter().filter(is_unlisted) {
                let ended = render::status_named(
                    status.context.clone(),
                    &status.commit,
                    &Status::Abandoned,
                    Spelling::new(&outbox.config.current(), &pull.id.repo),
                );
                match forge.set_status(&StatusTarget { pull, pipeline: None, link: None }, &ended).await {
                    Err(Fault::Broken(cause)) => tracing::warn!(cause, "cannot end a status of an earlier head"),
                    sent => sent?,
                }
            }
            self.known.clear();
        }
        let confirmed = self.confirmed();
        let overall_count = self.overall.len();
        let mut record: Vec<_> = (self.overall.into_iter().chain(self.per_root))
            .map(|status| SentStatus { is_in_doubt: !confirmed.contains(&status), pipeline: pipeline_id, status })
            .collect();
        outbox.store.set_sent_statuses(&subject.id, &record).await?;
        let target = StatusTarget { pull, pipeline, link: link(&outbox.web, subject)? };
        let merge_may_need_all = subject.should_automerge(pull, &outbox.config.current());
        let urgent_count = if merge_may_need_all { record.len() } else { overall_count };
        let outcome = send_each(outbox, forge, &target, &mut record, urgent_count).await;
        outbox.store.set_sent_statuses(&subject.id, &record).await?;
        outcome
    }
}

/// Sends the statuses that are in doubt. Those after the first `urgent_count` give way to the subject's next event.
async fn send_each(
    outbox: &Outbox,
    forge: &dyn Forge,
    target: &StatusTarget<'_>,
    record: &mut [SentStatus],
    urgent_count: usize,
) -> Result<(), Fault> {
    let mut refusals = Vec::new();
    for (index, sent) in record.iter_mut().enumerate() {
        if !sent.is_in_doubt {
            continue;
        }
        // A command must not wait for the statuses of all roots. The sync sends the rest after it has handled the event.
        if index >= urgent_count
            && (refusals.len() >= MAX_REFUSALS || outbox.store.next_event(&target.pull.id).await?.is_some())
        {
            break;
        }
        match forge.set_status(target, &sent.status).await {
            Ok(()) => sent.is_in_doubt = false,
            Err(refusal @ Fault::Broken(_)) => refusals.push(refusal),
            Err(outage) => return Err(outage),
        }
    }
    refusals.pop().map_or(Ok(()), Err)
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
