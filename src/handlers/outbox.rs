//! Sends a subject's comments to the forge, each exactly once, and then its statuses.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{NameCheck, statuses::StatusBatch};
use crate::{
    config::LiveConfig,
    domain::{
        base::{CommentId, SubjectId},
        decide::is_recheck_due,
        pull::{StatusKind, Thread},
        records::{Report, ReportHeading, ServerId},
    },
    fault::Fault,
    forge::{Forge, Forges, PostedComment},
    render,
    store::{Acknowledgement, Draft, Store},
    web::Web,
};

/// A comment waits at most this long for a recheck, which can add roots to it.
const RECHECK_DELAY: SignedDuration = SignedDuration::from_secs(10);

pub struct Outbox {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub store: Arc<Store>,
    /// Makes the links from comments and statuses to the web pages.
    pub web: Arc<Web>,
    pub server_id: ServerId,
    pub names: Arc<NameCheck>,
}

impl Outbox {
    /// Sends what is due, and returns when the next comment will be due.
    pub(super) async fn flush(&self, id: &SubjectId) -> Result<Option<Timestamp>, Fault> {
        let Ok(forge) = self.forges.of(&id.repo) else { return Ok(None) };
        // Statuses are read before comments and sent after them, so a final status never comes before its comment.
        let (subject, queue) = self.store.snapshot(id).await?;
        let thread = subject.thread();
        let sharing_head = self.store.subjects_sharing_head(&subject).await?;
        let statuses = StatusBatch::new(
            &subject,
            sharing_head,
            &queue,
            &self.config.current(),
            self.store.sent_statuses(id).await?,
        );
        let has_final = statuses.has_final();
        let now = Timestamp::now();
        let delay = if is_recheck_due(&subject, &queue) { RECHECK_DELAY } else { SignedDuration::ZERO };
        let due_at = |draft: &Draft| draft.due_at.saturating_add(delay).unwrap_or(Timestamp::MAX);
        let is_due = |draft: &Draft| has_final || thread.is_none() || draft.in_doubt || due_at(draft) <= now;
        let mut drafts = self.store.drafts(id).await?;
        let not_due: Vec<_> = drafts.iter().filter(|draft| !is_due(draft)).map(|draft| draft.id).collect();
        if thread.is_some() && self.update_progress(&subject, &queue, &not_due, now).await? {
            drafts = self.store.drafts(id).await?;
        }
        let (due, later): (Vec<_>, Vec<_>) = drafts.iter().partition(|draft| is_due(draft));
        let mut refusal = None;
        for draft in due {
            match self.send_comment(id, thread.as_ref(), &self.store.reload_draft(draft).await?).await {
                Ok(()) => {}
                Err(broken @ Fault::Broken(_)) => refusal = Some(broken),
                Err(outage @ Fault::Outage { retry_after: Some(_), .. }) => return Err(outage),
                Err(outage) => {
                    // Where a missing status lets the forge merge, a new head must not wait for the comment.
                    if forge.account().kind.statuses == StatusKind::PipelineJob {
                        _ = statuses.only_pending().send(self, forge, &subject).await;
                    }
                    return Err(outage);
                }
            }
        }
        if let Some(refusal) = refusal {
            statuses.without_successes().send(self, forge, &subject).await?;
            return Err(refusal);
        }
        statuses.send(self, forge, &subject).await?;
        if subject.kind().drift_monitor().is_some() {
            self.update_drift_issue(id).await?;
        }
        Ok(later.into_iter().map(due_at).min())
    }

    /// `thread` is `None` for an API request, and for a drift monitor that has no issue.
    async fn send_comment(&self, id: &SubjectId, thread: Option<&Thread>, draft: &Draft) -> Result<(), Fault> {
        let forge = self.forges.of(&id.repo)?;
        let report = self.store.report(draft.id, None).await?;
        // An API request's response takes the place of its comments, and the drift issue that of a scan's comments.
        let thread = match thread {
            Some(thread) if report.heading != ReportHeading::Scan => thread,
            _ => return self.acknowledge(id, draft, None, draft.revision, &report).await,
        };
        self.names.confirm(&id.repo).await?;
        let marker = format!("<!-- plangate:{}:", draft.marker);
        let mut comment = draft.comment;
        if draft.in_doubt
            && let Some(found) = forge.find_comment(thread, &marker).await?
        {
            let revision =
                found.body[marker.len()..].split(' ').next().and_then(|number| number.parse().ok()).unwrap_or(0);
            let as_posted = self.store.report(draft.id, Some(revision)).await?;
            self.acknowledge(id, draft, Some(&found), revision, &as_posted).await?;
            if revision == draft.revision {
                return Ok(());
            }
            comment = Some(found.id);
        }
        let context = render::CommentContext {
            config: &self.config.current(),
            account: forge.account(),
            subject_id: id,
            links: self.web.links(id)?,
        };
        let text = render::comment(&report, &context).map_err(Fault::broken)?;
        let body = format!("{marker}{} -->\n{text}", draft.revision);
        self.store.mark_in_doubt(draft.id, &self.server_id).await?;
        let written = match write(forge, thread, comment, &body).await {
            // A token that has lost its access for a moment gets the same answers as for a deleted comment or a
            // refused text. So the second try begins with a search, which fails while the access is lost.
            Err(Fault::Broken(_)) => {
                let found = forge.find_comment(thread, &marker).await?.map(|found| found.id);
                write_even_if_edits_are_refused(forge, thread, found, &body).await
            }
            written => written,
        };
        match written {
            Ok(posted) => self.acknowledge(id, draft, Some(&posted), draft.revision, &report).await,
            Err(Fault::Broken(cause)) => {
                self.replace_refused(thread, &Draft { comment, ..draft.clone() }, &report, &context).await?;
                tracing::error!(cause, "the forge refuses the text of a comment, so a notice has taken its place");
                Ok(())
            }
            Err(outage) => Err(outage),
        }
    }

    /// Gives up a revision whose text the forge refuses, as a firewall may. The notice is a comment of its own, so that
    /// plans which an earlier revision has shown stay there. If the notice is refused too, the text is not the cause.
    async fn replace_refused(
        &self,
        thread: &Thread,
        draft: &Draft,
        report: &Report,
        context: &render::CommentContext<'_>,
    ) -> Result<(), Fault> {
        let (id, notice) = (context.subject_id, render::refused_comment(report, context));
        let forge = self.forges.of(&id.repo)?;
        let marker = format!("<!-- plangate:{}-refused -->", draft.marker);
        let earlier = forge.find_comment(thread, &marker).await?.map(|found| found.id);
        write(forge, thread, earlier, &format!("{marker}\n{notice}")).await?;
        let given_up = Acknowledgement::Comment { report: draft.id, comment: draft.comment, revision: draft.revision };
        self.store.with_subject(id, given_up, |tx| tx.fail_unshown(report.plans())).await
    }

    /// Records that the forge has `report`, and so that reviewers can see its plans.
    async fn acknowledge(
        &self,
        id: &SubjectId,
        draft: &Draft,
        posted: Option<&PostedComment>,
        revision: i64,
        report: &Report,
    ) -> Result<(), Fault> {
        let sent = Acknowledgement::Comment { report: draft.id, comment: posted.map(|posted| posted.id), revision };
        let at = posted.map_or_else(Timestamp::now, |posted| posted.updated_at);
        self.store.with_subject(id, sent, |tx| tx.mark_shown(report, at)).await
    }
}

/// Edits `comment`, or adds a new one if there is none.
async fn write(
    forge: &dyn Forge,
    thread: &Thread,
    comment: Option<CommentId>,
    body: &str,
) -> Result<PostedComment, Fault> {
    let Some(comment) = comment else { return forge.add_comment(thread, body).await };
    forge.edit_comment(thread, comment, body).await?.ok_or_else(|| Fault::broken("the forge does not find the comment"))
}

/// Like [`write`], but adds a new comment if the edit is refused, because a firewall may refuse only edits.
async fn write_even_if_edits_are_refused(
    forge: &dyn Forge,
    thread: &Thread,
    comment: Option<CommentId>,
    body: &str,
) -> Result<PostedComment, Fault> {
    match write(forge, thread, comment, body).await {
        Err(Fault::Broken(_)) if comment.is_some() => forge.add_comment(thread, body).await,
        written => written,
    }
}
