//! Bringing the forge up to date with one pull request's comments and statuses.

use jiff::Timestamp;

use crate::{
    app::App,
    domain::{
        docket::Docket,
        names::PullId,
        policy::Policy,
        queue::Queue,
        report::{Heading, Report},
        status::{CommitStatus, Scrutiny, Signal, Stage, of_each_root, of_the_checks, status},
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
    /// Where its comments go. A call has no such place, nor has a watch without an issue.
    thread: Option<PullId>,
}

/// Sends what is due, and returns when more will be.
pub async fn flush(app: &App, pull: &PullId) -> Result<Option<Timestamp>, Fault> {
    let Ok(forge) = app.forges.of(&pull.repo) else { return Ok(None) };
    // Statuses are read before comments and sent after them, so a final status never comes before its comment.
    let (docket, queue) = app.store.snapshot(pull).await?;
    let outbox = Outbox { app, forge, pull, thread: docket.thread() };
    let (wanted, sent) = (statuses(&docket, &queue, &app.policy), app.store.sent_statuses(pull).await?);
    let news: Vec<_> = wanted.iter().filter(|status| !sent.contains(status)).collect();
    let has_final = news.iter().any(|status| status.signal != Signal::Pending);
    let now = Timestamp::now();
    let drafts = app.store.drafts(pull).await?;
    let (due, later): (Vec<_>, Vec<_>) =
        drafts.iter().partition(|draft| has_final || outbox.thread.is_none() || draft.in_doubt || draft.due_at <= now);
    for draft in due {
        outbox.send_comment(&app.store.take_up(draft).await?).await?;
    }
    outbox.send_statuses(&docket, &news, sent).await?;
    if pull.is_a_watch() {
        super::drift::update_issue(app, pull).await?;
    }
    Ok(later.iter().map(|draft| draft.due_at).min())
}

fn statuses(docket: &Docket, queue: &Queue, policy: &Policy) -> Vec<CommitStatus> {
    let Some(pull) = docket.cover.seen.as_ref().filter(|pull| pull.id.number.on_the_forge().is_some()) else {
        return Vec::new();
    };
    let of_stage = |stage| {
        let of_roots =
            of_each_root(stage, docket, queue, policy).into_iter().map(|(root, status)| (Some(root), status));
        let all = of_roots.chain(status(stage, docket, queue, policy).map(|status| (None, status)));
        all.map(move |(root, status)| render::commit_status(policy, &pull.head, stage, root, &status))
    };
    let of_checks = |scrutiny| {
        Some(render::commit_status(
            policy,
            &pull.head,
            scrutiny,
            None,
            &of_the_checks(scrutiny, docket, policy, Timestamp::now())?,
        ))
    };
    let of_checks = [Scrutiny::Checks, Scrutiny::PolicyCheck].into_iter().filter_map(of_checks);
    [Stage::Plan, Stage::Apply].into_iter().flat_map(of_stage).chain(of_checks).collect()
}

impl Outbox<'_> {
    async fn send_statuses(
        &self,
        docket: &Docket,
        news: &[&CommitStatus],
        mut sent: Vec<CommitStatus>,
    ) -> Result<(), Fault> {
        if news.is_empty() {
            return Ok(());
        }
        // Until the forge answers, it may have either the old status or the new one.
        sent.retain(|old| news.iter().all(|new| new.context != old.context));
        self.app.store.set_sent_statuses(self.pull, &sent).await?;
        let only_run =
            docket.entries.values().next().filter(|_| docket.entries.len() == 1).and_then(|entry| entry.last_run);
        let link =
            self.app.web.links(self.pull)?.map(|links| only_run.map_or_else(|| links.pull(), |run| links.run(run)));
        for status in news {
            self.forge.set_status(&self.pull.repo, status, link.as_deref()).await?;
            sent.push((*status).clone());
        }
        self.app.store.set_sent_statuses(self.pull, &sent).await
    }

    async fn send_comment(&self, draft: &Draft) -> Result<(), Fault> {
        let (store, marker) = (&self.app.store, format!("<!-- plangate:{}:", draft.marker));
        let (mut comment, report) = (draft.comment, store.report(draft.id, None).await?);
        // A call's answer takes the place of its comments, and the drift issue that of a scan's.
        let Some(thread) = self.thread.as_ref().filter(|_| report.heading != Heading::Scan) else {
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
        let setting = render::Setting {
            policy: &self.app.policy,
            account: self.forge.account(),
            pull: self.pull,
            links: self.app.web.links(self.pull)?,
        };
        let body =
            format!("{marker}{} -->\n{}", draft.revision, render::comment(&report, &setting).map_err(Fault::broken)?);
        store.doubt(draft.id, &self.app.server.id).await?;
        let posted = self.forge.write_comment(thread, comment, &body).await?;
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
        let receipt = Receipt::Comment { report: draft.id, comment: posted.map(|posted| posted.id), revision };
        let at = posted.map_or_else(Timestamp::now, |posted| posted.updated_at);
        self.app.store.with_desk(self.pull, receipt, |desk| desk.mark_shown(plans, at)).await
    }
}
