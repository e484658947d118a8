//! Bringing the forge up to date with one pull request's commit statuses.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::{
    app::App,
    domain::{
        docket::Docket,
        names::Sha,
        policy::Policy,
        queue::Queue,
        status::{CommitStatus, Scrutiny, Signal, Stage, of_each_root, of_the_checks, status},
    },
    fault::Fault,
    forge::Forge,
    render,
};

/// The statuses that a pull request should have, sorted by what is left to do.
pub struct StatusBatch {
    /// The forge has these already.
    sent: Vec<CommitStatus>,
    /// These go first, because branch protection as a rule requires only them.
    overall: Vec<CommitStatus>,
    /// There can be more of these than a rate limit allows in an hour.
    per_root: Vec<CommitStatus>,
}

impl StatusBatch {
    /// `known` is what the forge is known to have.
    pub fn new(docket: &Docket, queue: &Queue, policy: &Policy, known: Vec<CommitStatus>) -> Self {
        let (mut overall, mut per_root) = (Vec::new(), Vec::new());
        for commit in commits(docket) {
            for stage in [Stage::Plan, Stage::Apply] {
                let render = |root, status| render::commit_status(policy, commit, stage, root, &status);
                overall.extend(status(stage, docket, queue, policy).map(|status| render(None, status)));
                let of_roots = of_each_root(stage, docket, queue, policy).into_iter();
                per_root.extend(of_roots.map(|(root, status)| render(Some(root), status)));
            }
            for checks in [Scrutiny::Checks, Scrutiny::PolicyCheck] {
                let status = of_the_checks(checks, docket, policy, Timestamp::now());
                overall.extend(status.map(|status| render::commit_status(policy, commit, checks, None, &status)));
            }
        }
        let known = HashSet::<_>::from_iter(known);
        let mut sent: Vec<_> = overall.extract_if(.., |status| known.contains(status)).collect();
        sent.extend(per_root.extract_if(.., |status| known.contains(status)));
        Self { sent, overall, per_root }
    }

    /// Whether it will turn any status green or red.
    pub fn has_final(&self) -> bool {
        self.overall.iter().chain(&self.per_root).any(|status| status.signal != Signal::Pending)
    }

    /// Records how far it got, so that after a rate limit the next batch goes on from there.
    pub async fn send(mut self, app: &App, forge: &dyn Forge, docket: &Docket) -> Result<(), Fault> {
        if self.overall.is_empty() && self.per_root.is_empty() {
            return Ok(());
        }
        // Until the forge answers, it may have either an old status or the new one, so neither is on record.
        app.store.set_sent_statuses(&docket.pull, &self.sent).await?;
        let outcome = self.send_each(app, forge, docket).await;
        app.store.set_sent_statuses(&docket.pull, &self.sent).await?;
        outcome
    }

    async fn send_each(&mut self, app: &App, forge: &dyn Forge, docket: &Docket) -> Result<(), Fault> {
        let (pull, link) = (&docket.pull, link(app, docket)?);
        for status in self.overall.drain(..) {
            forge.set_status(&pull.repo, &status, link.as_deref()).await?;
            self.sent.push(status);
        }
        let merge_may_need_them =
            docket.cover.seen.as_ref().is_some_and(|seen| docket.is_due_a_merge(seen, &app.policy));
        for status in self.per_root.drain(..) {
            // A command must not wait for all of these. The visit sends the rest after it has handled the event.
            if !merge_may_need_them && app.store.next_event(pull).await?.is_some() {
                break;
            }
            forge.set_status(&pull.repo, &status, link.as_deref()).await?;
            self.sent.push(status);
        }
        Ok(())
    }
}

/// The head, and then what a merge queue has made of it, newest first. Calls and drift scans have no statuses.
fn commits(docket: &Docket) -> Vec<&Sha> {
    match &docket.cover.seen {
        Some(pull) if pull.id.number.on_the_forge().is_some() => {
            [&pull.head].into_iter().chain(docket.cover.merge_queue_commits.iter().rev()).collect()
        }
        _ => Vec::new(),
    }
}

/// The page of the latest run if the pull request has only one root, or else the pull request's page.
fn link(app: &App, docket: &Docket) -> Result<Option<String>, Fault> {
    let only_run = match docket.entries.first_key_value() {
        Some((_, entry)) if docket.entries.len() == 1 => entry.last_run,
        _ => None,
    };
    Ok(app.web.links(&docket.pull)?.map(|links| only_run.map_or_else(|| links.pull(), |run| links.run(run))))
}
