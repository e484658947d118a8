//! Reading from the forge who has approved, and whether they may.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use crate::{
    app::App,
    domain::{
        approval::{Access, Evidence, Mergeability, Review},
        command::Command,
        docket::{CommentApproval, Docket},
        environment::Approver,
        names::Login,
        permission::Commands,
        policy::Requirement,
        pull::PullRequest,
        rules::Rules,
        waivers::Policies,
    },
    fault::{Fault, ShortRetries},
    forge::Forge,
};

/// The reviews, and their writers' access.
pub struct Verdicts(Evidence);

/// They do not depend on the pull request's state, so they can be read beside it. `None` if no root needs them.
pub async fn read_verdicts(app: &App, docket: &Docket, more_rules: &[Rules]) -> Result<Option<Verdicts>, Fault> {
    let (repo, forge) = (&docket.pull.repo, app.forges.of(&docket.pull.repo)?);
    let are_needed = more_rules.iter().any(Rules::asks_for_reviews)
        || docket.entries.values().any(|entry| entry.rules(&app.policy, repo).asks_for_reviews());
    let docket = match docket.cover.call.as_ref().map(|call| &call.pull) {
        _ if !are_needed => return Ok(None),
        Some(None) => return Ok(None),
        Some(Some(linked)) => &app.store.docket(&linked.id).await?,
        None => docket,
    };
    let access = |login: Login| async move { forge.access(repo, &login).await.map(|access| (login, access)) };
    let likely = join_all(docket.cover.reviewers.iter().cloned().map(access));
    let (reviews, likely) = tokio::join!(reviews(forge, docket, &app.policy.commands), likely);
    let (reviews, mut known) = (reviews?, likely.into_iter().flatten().collect::<BTreeMap<_, _>>());
    known.retain(|login, _| reviews.iter().any(|review| review.by == *login));
    for review in &reviews {
        if !known.contains_key(&review.by) {
            known.insert(review.by.clone(), forge.access(repo, &review.by).await?);
        }
    }
    Ok(Some(Verdicts(Evidence { reviews, access: known, ..Evidence::default() })))
}

/// For the docket's roots, and for any further `rules`. `commenter` is looked up in the approvers' teams too.
pub async fn gather_evidence(
    app: &App,
    pull: &PullRequest,
    docket: &Docket,
    mut rules: Vec<Rules>,
    commenter: Option<(&Login, Access)>,
    just_read: Option<Verdicts>,
) -> Result<Evidence, Fault> {
    let (repo, forge) = (&docket.pull.repo, app.forges.of(&docket.pull.repo)?);
    let verdicts = match just_read {
        None => read_verdicts(app, docket, &rules).await?,
        read => read,
    };
    let mut evidence = verdicts.map(|Verdicts(evidence)| evidence).unwrap_or_default();
    rules.extend(docket.entries.values().map(|entry| entry.rules(&app.policy, repo)));
    let Some(pull) = on_the_forge(pull, docket) else { return Ok(evidence) };
    if !pull.is_merged()
        && rules.iter().any(|rules| rules.needs_mergeable || rules.to_plan.contains(&Requirement::Mergeable))
    {
        evidence.mergeability = forge.mergeability(pull).await?;
    }

    if let Some((login, access)) = commenter {
        evidence.access.insert(login.clone(), access);
        rules.extend(app.store.queue().await?.rules_guarding(docket, &app.policy));
    }

    let Policies { are_on, sets, stand_in, .. } = &app.policy.policies;
    let owners: Vec<_> = sets
        .iter()
        .chain(stand_in)
        .filter(|_| *are_on && commenter.is_some())
        .flat_map(|set| set.owners(repo))
        .collect();
    let teams: BTreeSet<_> =
        rules.iter().flat_map(Rules::approvers).chain(&owners).filter_map(Approver::team).collect();
    for (writer, _) in evidence.access.iter().filter(|(_, access)| **access == Access::Write) {
        for team in &teams {
            if forge.is_member(team, writer).await? {
                evidence.memberships.insert(((*team).clone(), writer.clone()));
            }
        }
    }
    Ok(evidence)
}

/// Asks again for a few seconds if the forge has not yet worked out whether the pull request can be merged.
pub async fn await_mergeability(
    forge: &dyn Forge,
    pull: &PullRequest,
    docket: &Docket,
    evidence: &mut Evidence,
) -> Result<(), Fault> {
    let Some(pull) = on_the_forge(pull, docket) else { return Ok(()) };
    let mut retries = ShortRetries::default();
    while evidence.mergeability == Mergeability::Unknown && retries.pause().await {
        evidence.mergeability = forge.mergeability(pull).await?;
    }
    Ok(())
}

/// The forge knows nothing of a call, only of the pull request that it may name.
fn on_the_forge<'a>(pull: &'a PullRequest, docket: &'a Docket) -> Option<&'a PullRequest> {
    docket.cover.call.as_ref().map_or(Some(pull), |call| call.pull.as_ref())
}

async fn reviews(forge: &dyn Forge, docket: &Docket, commands: &Commands) -> Result<Vec<Review>, Fault> {
    let mut reviews = Vec::new();
    // Deleting an `/approve` comment, or editing it into something else, takes the approval back.
    for CommentApproval { comment, review } in &docket.cover.approvals {
        let now = forge
            .comment(&docket.pull.repo, *comment)
            .await?
            .and_then(|comment| Command::parse(&comment.body, &review.by, commands));
        if matches!(now, Some(Ok(Command::Approve(asked))) if asked.environment == review.only) {
            reviews.push(review.clone());
        }
    }
    if !docket.pull.is_a_watch() {
        reviews.extend(forge.reviews(&docket.pull).await?);
    }
    Ok(reviews)
}
