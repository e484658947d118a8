//! The forge's side of a watch: reading the default branch for it, and keeping its issue current.

use super::survey::{Fetched, Stop};
use crate::{
    app::App,
    domain::{
        base::{Digest, SubjectId},
        command::PlanScope,
        pull::PullRequest,
        records::{DriftIssue, DriftMonitor, Job, ScanRequest, SubjectState, Unplannable, default_branch_as_pull},
    },
    fault::Fault,
    forge::{IssueText, PostedIssue},
    render,
    store::{Acknowledgement, Delivery},
};

/// The watch, at the default branch's tip.
pub async fn at_the_tip(app: &App, subject: &SubjectState) -> Result<PullRequest, Fault> {
    let (repo, forge) = (&subject.id.repo, app.forges.of(&subject.id.repo)?);
    let head = "HEAD".parse().map_err(Fault::broken)?;
    let (branch, tip) = app.mirrors.of(repo).await?.look_up(&forge.remote(repo).await?, &head).await?;
    let fresh = default_branch_as_pull(subject.id.clone(), branch, tip, &forge.account().user);
    Ok(PullRequest { details: subject.header.last_seen.as_ref().map_or(&fresh, |seen| seen).details.clone(), ..fresh })
}

pub async fn start_scan(app: &App, id: &SubjectId, delivery: &Delivery, scan: &ScanRequest) -> Result<(), Fault> {
    if !app.config.allowlist.allows(&id.repo) {
        return Err(Fault::broken("the repository is not in the server's --repo-allowlist"));
    }
    let tip = at_the_tip(app, &app.store.subject(id).await?).await?;
    let (config, monitor) = (&app.config, DriftMonitor::new(scan.environment.clone()));
    let roots = match Fetched::new(app, &tip)
        .await?
        .trees(config.planning.checkout, &PlanScope::default().invoked_by(None))
        .await
    {
        Ok(trees) => trees.monitored_roots(config, &id.repo, &monitor).map(|survey| survey.named),
        Err(Stop::Unplannable(why)) => Err(why),
        Err(Stop::Fault(fault)) => return Err(fault),
    };
    let limit = config.planning.max_roots;
    let roots = roots.and_then(|roots| {
        if roots.len() > limit { Err(Unplannable::TooManyRoots { found: roots.len(), limit }) } else { Ok(roots) }
    });
    app.store.with_subject(id, Acknowledgement::Event(delivery), |tx| tx.start_scan(scan, &tip, roots.as_deref())).await
}

/// Opens, edits or closes the issue, once no scan is under way.
pub async fn update_issue(app: &App, id: &SubjectId) -> Result<(), Fault> {
    let (subject, queue) = app.store.snapshot(id).await?;
    let Some(monitor) = subject.kind().drift_monitor().filter(|_| queue.runs_of(id).all(|run| run.job != Job::Scan))
    else {
        return Ok(());
    };
    let (forge, marker) = (app.forges.of(&id.repo)?, format!("<!-- plangate:{} -->", id.number));
    let (title, body) = render::drift_issue(monitor, &app.config.commands.bot_name);
    let text = IssueText { title, body: format!("{marker}\n{body}"), is_open: !monitor.is_clear() };
    let says = text.is_open.then(|| Digest::of([&text.title, &text.body]));
    if !monitor.in_doubt
        && says.as_ref() == monitor.open_issue().and_then(|issue| issue.text_digest.as_ref())
        && monitor.notified == monitor.findings_digest()
    {
        return Ok(());
    }

    let unheard = if monitor.in_doubt { forge.find_issue(&id.repo, &marker).await? } else { None };
    let mut posted = match unheard.map(|issue| issue.number).or(monitor.open_issue().map(|issue| issue.number)) {
        Some(number) => forge.edit_issue(&id.repo, number, &text).await?,
        None => None,
    };
    if posted.is_none() && text.is_open {
        if !monitor.in_doubt {
            app.store
                .with_subject(id, Acknowledgement::None, |tx| {
                    if let Some(monitor) = tx.subject.header.kind.drift_monitor_mut() {
                        monitor.in_doubt = true;
                    }
                })
                .await?;
        }
        posted = Some(forge.open_issue(&id.repo, &text).await?);
    }
    let issue = posted.map(|PostedIssue { number, url, .. }| DriftIssue { number, url, text_digest: says });
    app.store.with_subject(id, Acknowledgement::None, |tx| tx.record_drift_issue(monitor, issue)).await
}
