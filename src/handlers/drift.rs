//! The forge's side of a watch: reading the default branch for it, and keeping its issue current.

use super::survey::{Fetched, Stop};
use crate::{
    app::App,
    domain::{
        command::Scope,
        docket::Docket,
        drift,
        drift::{Issue, Scan, Watch},
        names::PullId,
        plan::Digest,
        pull::PullRequest,
        queue::Job,
        report::Unplannable,
    },
    fault::Fault,
    forge::{IssueText, PostedIssue},
    render,
    store::{Delivery, Receipt},
};

/// The watch, at the default branch's tip.
pub async fn at_the_tip(app: &App, docket: &Docket) -> Result<PullRequest, Fault> {
    let (repo, forge) = (&docket.pull.repo, app.forges.of(&docket.pull.repo)?);
    let head = "HEAD".parse().map_err(Fault::broken)?;
    let (branch, tip) = app.mirrors.of(repo).await?.look_up(&forge.remote(repo).await?, &head).await?;
    let fresh = drift::as_pull(docket.pull.clone(), branch, tip, &forge.account().user);
    Ok(PullRequest { details: docket.cover.seen.as_ref().map_or(&fresh, |seen| seen).details.clone(), ..fresh })
}

pub async fn start_scan(app: &App, id: &PullId, delivery: &Delivery, scan: &Scan) -> Result<(), Fault> {
    if !app.policy.allowlist.allows(&id.repo) {
        return Err(Fault::broken("the repository is not in the server's --repo-allowlist"));
    }
    let tip = at_the_tip(app, &app.store.docket(id).await?).await?;
    let (policy, watch) = (&app.policy, Watch::new(scan.environment.clone()));
    let roots =
        match Fetched::new(app, &tip).await?.trees(policy.checkout_for(id), &Scope::default().invoked_by(None)).await {
            Ok(trees) => trees.survey_watched(policy, &id.repo, &watch).map(|survey| survey.named),
            Err(Stop::Unplannable(why)) => Err(why),
            Err(Stop::Fault(fault)) => return Err(fault),
        };
    let limit = policy.planning.max_roots;
    let roots = roots.and_then(|roots| {
        if roots.len() > limit { Err(Unplannable::TooManyRoots { found: roots.len(), limit }) } else { Ok(roots) }
    });
    app.store.with_desk(id, Receipt::Event(delivery), |desk| desk.start_scan(scan, &tip, roots.as_deref())).await
}

/// Opens, edits or closes the issue, once no scan is under way.
pub async fn update_issue(app: &App, id: &PullId) -> Result<(), Fault> {
    let (docket, queue) = app.store.snapshot(id).await?;
    let Some(watch) = docket.cover.watch.filter(|_| queue.runs_of(id).all(|run| run.job != Job::Scan)) else {
        return Ok(());
    };
    let (forge, marker) = (app.forges.of(&id.repo)?, format!("<!-- plangate:{} -->", id.number));
    let (title, body) = render::drift_issue(&watch, &app.policy.commands.address);
    let text = IssueText { title, body: format!("{marker}\n{body}"), is_open: !watch.is_clear() };
    let says = text.is_open.then(|| Digest::of([&text.title, &text.body]));
    if !watch.in_doubt
        && says.as_ref() == watch.open_issue().and_then(|issue| issue.says.as_ref())
        && watch.told == watch.gist()
    {
        return Ok(());
    }

    let unheard = if watch.in_doubt { forge.find_issue(&id.repo, &marker).await? } else { None };
    let mut posted = match unheard.map(|issue| issue.number).or(watch.open_issue().map(|issue| issue.number)) {
        Some(number) => forge.edit_issue(&id.repo, number, &text).await?,
        None => None,
    };
    if posted.is_none() && text.is_open {
        if !watch.in_doubt {
            app.store
                .with_desk(id, Receipt::None, |desk| {
                    desk.docket.cover.watch.iter_mut().for_each(|watch| watch.in_doubt = true)
                })
                .await?;
        }
        posted = Some(forge.open_issue(&id.repo, &text).await?);
    }
    let issue = posted.map(|PostedIssue { number, url, .. }| Issue { number, url, says });
    app.store.with_desk(id, Receipt::None, |desk| desk.note_issue(&watch, issue)).await
}
