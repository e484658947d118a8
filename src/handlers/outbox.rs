//! Bringing the forge up to date with one pull request's comments and statuses.

use jiff::Timestamp;

use super::statuses::StatusBatch;
use crate::{
    app::App,
    domain::{
        base::SubjectId,
        pull::Thread,
        records::{Report, ReportHeading},
    },
    fault::Fault,
    forge::{Forge, PostedComment},
    render,
    store::{Acknowledgement, Draft},
};

struct Outbox<'a> {
    app: &'a App,
    forge: &'a dyn Forge,
    pull: &'a SubjectId,
    /// Where its comments go. A call has no such place, nor has a watch without an issue.
    thread: Option<Thread>,
}

/// Sends what is due, and returns when more will be.
pub async fn flush(app: &App, pull: &SubjectId) -> Result<Option<Timestamp>, Fault> {
    let Ok(forge) = app.forges.of(&pull.repo) else { return Ok(None) };
    // Statuses are read before comments and sent after them, so a final status never comes before its comment.
    let (subject, queue) = app.store.snapshot(pull).await?;
    let outbox = Outbox { app, forge, pull, thread: subject.thread() };
    let statuses = StatusBatch::new(&subject, &queue, &app.config, app.store.sent_statuses(pull).await?);
    let has_final = statuses.has_final();
    let now = Timestamp::now();
    let drafts = app.store.drafts(pull).await?;
    let (due, later): (Vec<_>, Vec<_>) =
        drafts.iter().partition(|draft| has_final || outbox.thread.is_none() || draft.in_doubt || draft.due_at <= now);
    for draft in due {
        outbox.send_comment(&app.store.reload_draft(draft).await?).await?;
    }
    statuses.send(app, forge, &subject).await?;
    if subject.kind().drift_monitor().is_some() {
        super::drift::update_issue(app, pull).await?;
    }
    Ok(later.iter().map(|draft| draft.due_at).min())
}

impl Outbox<'_> {
    async fn send_comment(&self, draft: &Draft) -> Result<(), Fault> {
        let (store, marker) = (&self.app.store, format!("<!-- plangate:{}:", draft.marker));
        let (mut comment, report) = (draft.comment, store.report(draft.id, None).await?);
        // A call's answer takes the place of its comments, and the drift issue that of a scan's.
        let Some(thread) = self.thread.as_ref().filter(|_| report.heading != ReportHeading::Scan) else {
            return self.acknowledge(draft, None, draft.revision, &report).await;
        };
        if draft.in_doubt
            && let Some(found) = self.forge.find_comment(thread, &marker).await?
        {
            let revision =
                found.body[marker.len()..].split(' ').next().and_then(|number| number.parse().ok()).unwrap_or(0);
            self.acknowledge(draft, Some(&found), revision, &store.report(draft.id, Some(revision)).await?).await?;
            if revision == draft.revision {
                return Ok(());
            }
            comment = Some(found.id);
        }
        let setting = render::CommentContext {
            config: &self.app.config,
            account: self.forge.account(),
            subject_id: self.pull,
            links: self.app.web.links(self.pull)?,
        };
        let body =
            format!("{marker}{} -->\n{}", draft.revision, render::comment(&report, &setting).map_err(Fault::broken)?);
        store.mark_in_doubt(draft.id, &self.app.server.id).await?;
        let edited = match comment {
            Some(id) => self.forge.edit_comment(thread, id, &body).await?,
            None => None,
        };
        let posted = match edited {
            Some(edited) => edited,
            None => self.forge.add_comment(thread, &body).await?,
        };
        self.acknowledge(draft, Some(&posted), draft.revision, &report).await
    }

    /// Records that the forge has `report`, and so that its plans are shown.
    async fn acknowledge(
        &self,
        draft: &Draft,
        posted: Option<&PostedComment>,
        revision: i64,
        report: &Report,
    ) -> Result<(), Fault> {
        let plans: Vec<_> = report
            .lines
            .iter()
            .filter(|_| !report.is_outdated)
            .filter_map(|(root, line)| Some((root, &*line.shown()?.plan)))
            .collect();
        let receipt = Acknowledgement::Comment { report: draft.id, comment: posted.map(|posted| posted.id), revision };
        let at = posted.map_or_else(Timestamp::now, |posted| posted.updated_at);
        self.app.store.with_subject(self.pull, receipt, |tx| tx.mark_shown(plans, at)).await
    }
}
