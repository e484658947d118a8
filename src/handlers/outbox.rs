//! Bringing the forge up to date with one pull request's comments and statuses.

use jiff::Timestamp;

use crate::{
    app::App,
    domain::{
        names::PullId,
        report::Report,
        status::{CommitStatus, Signal, Stage, of_each_root, status},
    },
    fault::Fault,
    forge::{Forge, PostedComment},
    render,
    store::{Draft, Receipt},
};

struct Outbox<'a> {
    app: &'a App,
    forge: &'a dyn Forge,
    pull: &'a PullId,
}

/// Sends what is due, and returns when more will be.
pub async fn flush(app: &App, pull: &PullId) -> Result<Option<Timestamp>, Fault> {
    let Ok(forge) = app.forges.of(&pull.repo) else { return Ok(None) };
    let outbox = Outbox { app, forge, pull };
    if pull.is_a_call() {
        return outbox.keep_for_the_caller().await.map(|()| None);
    }
    // Statuses are read before comments and sent after them, so a final status never comes before its comment.
    let (wanted, sent) = (outbox.statuses().await?, app.store.sent_statuses(pull).await?);
    let news: Vec<_> = wanted.iter().filter(|status| !sent.contains(status)).collect();
    let has_final = news.iter().any(|status| status.signal != Signal::Pending);
    let now = Timestamp::now();
    let drafts = app.store.drafts(pull).await?;
    let (due, later): (Vec<_>, Vec<_>) =
        drafts.iter().partition(|draft| has_final || draft.in_doubt || draft.due_at <= now);
    for draft in due {
        outbox.send_comment(draft).await?;
    }
    outbox.send_statuses(&news, sent).await?;
    Ok(later.iter().map(|draft| draft.due_at).min())
}

impl Outbox<'_> {
    /// A call's answer takes the place of its comments.
    async fn keep_for_the_caller(&self) -> Result<(), Fault> {
        for draft in self.app.store.drafts(self.pull).await? {
            self.acknowledge(&draft, None, draft.revision, &self.app.store.report(draft.id, None).await?).await?;
        }
        Ok(())
    }

    async fn statuses(&self) -> Result<Vec<CommitStatus>, Fault> {
        let ((docket, queue), policy) = (self.app.store.snapshot(self.pull).await?, &self.app.policy);
        let Some(pull) = &docket.cover.seen else { return Ok(Vec::new()) };
        let of_stage = |stage| {
            let of_roots =
                of_each_root(stage, &docket, &queue, policy).into_iter().map(|(root, status)| (Some(root), status));
            let all = of_roots.chain(status(stage, &docket, &queue, policy).map(|status| (None, status)));
            all.map(move |(root, status)| render::commit_status(policy, &pull.head, stage, root, &status))
        };
        Ok([Stage::Plan, Stage::Apply].into_iter().flat_map(of_stage).collect())
    }

    async fn send_statuses(&self, news: &[&CommitStatus], mut sent: Vec<CommitStatus>) -> Result<(), Fault> {
        if news.is_empty() {
            return Ok(());
        }
        // Until the forge answers, it may have either the old status or the new one.
        sent.retain(|old| news.iter().all(|new| new.context != old.context));
        self.app.store.set_sent_statuses(self.pull, &sent).await?;
        for status in news {
            self.forge.set_status(&self.pull.repo, status).await?;
            sent.push((*status).clone());
        }
        self.app.store.set_sent_statuses(self.pull, &sent).await
    }

    async fn send_comment(&self, draft: &Draft) -> Result<(), Fault> {
        let (store, marker) = (&self.app.store, format!("<!-- plangate:{}:", draft.marker));
        let mut comment = draft.comment;
        if draft.in_doubt
            && let Some(found) = self.forge.find_comment(self.pull, &marker).await?
        {
            let revision =
                found.body[marker.len()..].split(' ').next().and_then(|number| number.parse().ok()).unwrap_or(0);
            self.acknowledge(draft, Some(&found), revision, &store.report(draft.id, Some(revision)).await?).await?;
            if revision == draft.revision {
                return Ok(());
            }
            comment = Some(found.id);
        }
        let report = store.report(draft.id, None).await?;
        let body = format!(
            "{marker}{} -->\n{}",
            draft.revision,
            render::comment(&report, &self.app.policy.commands.address).map_err(Fault::broken)?
        );
        store.doubt(draft.id, &self.app.server.id).await?;
        let posted = self.forge.write_comment(self.pull, comment, &body).await?;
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
        let plans: Vec<_> = report.lines.iter().filter_map(|(root, line)| Some((root, &*line.shown()?.plan))).collect();
        let receipt = Receipt::Comment { report: draft.id, comment: posted.map(|posted| posted.id), revision };
        let at = posted.map_or_else(Timestamp::now, |posted| posted.updated_at);
        self.app.store.with_desk(self.pull, receipt, |desk| desk.mark_shown(plans, at)).await
    }
}
