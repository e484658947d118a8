//! The page of a pull request, an API request or a drift monitor.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use axum::{
    extract::{Path, Query},
    response::Html,
};
use jiff::Timestamp;
use serde::Deserialize;

use super::{render_page, stored_repo};
use crate::{
    app::App,
    domain::{
        base::SubjectId,
        records::{Queue, RootFindings, RootLine, RootStatus, SubjectState},
    },
    fault::Fault,
    render::Links,
    store::Store,
    web::{
        access::Requester,
        buttons,
        error::{PageError, parameter},
        views::{PlanList, PlanQuery, PullData, PullPage},
    },
};

const LATEST_RUNS: i64 = 50;

/// A repository and a number, as in `host/group/subgroup/name/12`.
#[derive(Deserialize)]
pub struct PullPath {
    path: String,
}

#[derive(Deserialize)]
pub struct PressQuery {
    /// After a button was pressed, the last report that the subject had before.
    #[serde(default)]
    pressed: String,
}

impl PullPath {
    /// Reads the subject and the queue, if the requester may see the subject.
    pub async fn open(&self, requester: &Requester) -> Result<(SubjectState, Arc<Queue>, Links), PageError> {
        let id = self.path.rsplit_once('/').and_then(|(repo, number)| format!("{repo}#{number}").parse().ok());
        let id: SubjectId = id.ok_or_else(PageError::not_found)?;
        let id = SubjectId { repo: stored_repo(&requester.app, id.repo).await?, number: id.number };
        let (subject, queue) = requester.app.store.snapshot(&id).await?;
        // This check comes before authorization, so that a made-up name costs no call to the forge.
        subject.header.last_seen.as_ref().ok_or_else(PageError::not_found)?;
        Ok((subject, queue, requester.authorize(&id).await?))
    }
}

pub async fn page(
    requester: Requester,
    Path(path): Path<PullPath>,
    Query(query): Query<PlanQuery>,
    Query(press): Query<PressQuery>,
) -> Result<Html<String>, PageError> {
    let App { store, config, forges, .. } = &*requester.app;
    let (subject, queue, links) = path.open(&requester).await?;
    if subject.has_unread_reviews(&config.current()) {
        store.request_resync(&subject.id).await?;
    }
    let mut plans = PlanList::new(query, &subject, &links)?;
    if !requester.shows(&plans.version) {
        // Outlines are loaded one at a time, since all of them together can be very large.
        for (entry, plan) in plans.wanted(&subject) {
            plans.add(entry, &store.outline(plan).await?);
        }
    }
    let mut runs = Vec::new();
    for run in store.runs_of(&subject.id, LATEST_RUNS).await? {
        let result = store.result_of(&run).await?;
        runs.push((run, result));
    }
    let offers = buttons::offers(&requester, &subject, &queue)
        .await
        .inspect_err(|fault| tracing::warn!(%fault, "cannot tell which buttons a person may use"))
        .ok();
    let held_in =
        subject.entries.values().filter_map(|entry| Some(&queue.holds.get(entry.root.state_key()?)?.holder.repo));
    let mut others = queue.repos_waited_for(|run| *run.subject() == subject.id);
    others.extend(held_in.filter(|repo| **repo != subject.id.repo));
    let data = PullData {
        readable: requester.readable_repos(others).await?,
        current: current_findings(store, &subject, &queue).await?,
        headings: store.latest_headings(&subject.id).await?,
        pressed_after: parameter("pressed", &press.pressed, "a number")?.zip(requester.login().cloned()),
        account: forges.of(&subject.id.repo).ok().map(|forge| forge.account()),
        config: &config.current(),
        subject: &subject,
        queue: &queue,
        offers,
        runs,
        now: Timestamp::now(),
    };
    render_page(PullPage::new(requester.layout()?, links, &data, plans).ok_or_else(PageError::not_found)?)
}

/// Collects the lines of the subject's comments that still hold. A failed apply or a plan that replaced a stale one is
/// in the comment of the root's last run.
async fn current_findings(store: &Store, subject: &SubjectState, queue: &Queue) -> Result<RootFindings, Fault> {
    let mut reports = BTreeMap::new();
    for id in subject.entries.values().filter_map(|entry| entry.plan_report).collect::<BTreeSet<_>>() {
        reports.insert(id, store.findings(id, None).await?);
    }
    let mut current = RootFindings::default();
    for entry in subject.entries.values() {
        let root = &entry.root.id;
        let mut take_line = |report: &mut RootFindings| {
            let line = report.lines.remove(root).filter(|line| entry.is_described_by(line))?;
            current.checks.extend(report.checks.remove_entry(root));
            Some(line)
        };
        let mut line = entry.plan_report.and_then(|id| take_line(reports.get_mut(&id)?));
        let has_a_line = matches!(
            entry.status,
            RootStatus::Planned(_) | RootStatus::PlanFailed | RootStatus::ApplyFailed | RootStatus::Interrupted(_)
        );
        if let Some(id) = entry.last_run.filter(|_| line.is_none() && has_a_line)
            && let Some(run) = store.run(id).await?
        {
            line = store.line_of(&run).await?.filter(|line| entry.is_described_by(line));
        }
        if let Some(RootLine::Planned(shown) | RootLine::Replanned { shown, .. }) = &mut line {
            shown.held_by = queue.other_holder(&subject.id, &entry.root);
        }
        let line = if queue.is_paused_by(&subject.id, root) { line } else { line.map(RootLine::resumed) };
        current.lines.extend(line.map(|line| (root.clone(), line)));
    }
    Ok(current)
}
