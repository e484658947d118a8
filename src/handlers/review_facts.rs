//! Reading from the forge who has approved, and whether they may.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use crate::{
    app::App,
    domain::{
        base::{Approver, Login},
        command::{Command, CommandSettings},
        pull::{Access, Mergeability, PullRequest, Review, ReviewFacts},
        records::{ApprovalSource, CommentApproval, SubjectState},
        rules::{Policies, Rules},
        terraform::Requirement,
    },
    fault::{Fault, ShortRetries},
    forge::Forge,
};

/// The reviews, and their writers' access.
pub struct Verdicts(ReviewFacts);

/// They do not depend on the pull request's state, so they can be read beside it. `None` if no root needs them.
pub async fn read_verdicts(app: &App, subject: &SubjectState, more_rules: &[Rules]) -> Result<Option<Verdicts>, Fault> {
    let (repo, forge) = (&subject.id.repo, app.forges.of(&subject.id.repo)?);
    let are_needed = more_rules.iter().any(Rules::asks_for_reviews)
        || subject.entries.values().any(|entry| entry.rules(&app.config, repo).asks_for_reviews());
    let subject = match subject.kind().approval_source() {
        _ if !are_needed => return Ok(None),
        ApprovalSource::Nowhere => return Ok(None),
        ApprovalSource::LinkedPull(linked) => &app.store.subject(&linked.id).await?,
        ApprovalSource::Reviews | ApprovalSource::Comments => subject,
    };
    let access = |login: Login| async move { forge.access(repo, &login).await.map(|access| (login, access)) };
    let likely = join_all(subject.header.reviewers.iter().cloned().map(access));
    let (reviews, likely) = tokio::join!(reviews(forge, subject, &app.config.commands), likely);
    let (reviews, mut known) = (reviews?, likely.into_iter().flatten().collect::<BTreeMap<_, _>>());
    known.retain(|login, _| reviews.iter().any(|review| review.by == *login));
    for review in &reviews {
        if !known.contains_key(&review.by) {
            known.insert(review.by.clone(), forge.access(repo, &review.by).await?);
        }
    }
    Ok(Some(Verdicts(ReviewFacts { reviews, access: known, ..ReviewFacts::default() })))
}

/// For the docket's roots, and for any further `rules`. `commenter` is looked up in the approvers' teams too.
pub async fn fetch_review_facts(
    app: &App,
    pull: &PullRequest,
    subject: &SubjectState,
    mut rules: Vec<Rules>,
    commenter: Option<(&Login, Access)>,
    just_read: Option<Verdicts>,
) -> Result<ReviewFacts, Fault> {
    let (repo, forge) = (&subject.id.repo, app.forges.of(&subject.id.repo)?);
    let verdicts = match just_read {
        None => read_verdicts(app, subject, &rules).await?,
        read => read,
    };
    let mut review_facts = verdicts.map(|Verdicts(review_facts)| review_facts).unwrap_or_default();
    rules.extend(subject.entries.values().map(|entry| entry.rules(&app.config, repo)));
    if let Some(pull) = subject.kind().reviewed_pull(pull)
        && !pull.is_merged()
        && rules.iter().any(|rules| rules.needs_mergeable || rules.to_plan.contains(&Requirement::Mergeable))
    {
        review_facts.mergeability = forge.mergeability(pull).await?;
    }

    if let Some((login, access)) = commenter {
        review_facts.access.insert(login.clone(), access);
        rules.extend(app.store.queue().await?.rules_guarding(subject, &app.config));
    }

    let Policies { enabled, sets, fallback_set, .. } = &app.config.policies;
    let owners: Vec<_> = sets
        .iter()
        .chain(fallback_set)
        .filter(|_| *enabled && commenter.is_some())
        .flat_map(|set| set.owners(repo))
        .collect();
    let teams: BTreeSet<_> =
        rules.iter().flat_map(Rules::approvers).chain(&owners).filter_map(Approver::team).collect();
    for (writer, _) in review_facts.access.iter().filter(|(_, access)| **access == Access::Write) {
        for team in &teams {
            if forge.is_member(team, writer).await? {
                review_facts.memberships.insert(((*team).clone(), writer.clone()));
            }
        }
    }
    Ok(review_facts)
}

/// Asks again for a few seconds if the forge has not yet worked out whether the pull request can be merged.
pub async fn await_mergeability(
    forge: &dyn Forge,
    pull: &PullRequest,
    subject: &SubjectState,
    review_facts: &mut ReviewFacts,
) -> Result<(), Fault> {
    let Some(pull) = subject.kind().reviewed_pull(pull) else { return Ok(()) };
    let mut retries = ShortRetries::default();
    while review_facts.mergeability == Mergeability::Unknown && retries.pause().await {
        review_facts.mergeability = forge.mergeability(pull).await?;
    }
    Ok(())
}

async fn reviews(forge: &dyn Forge, subject: &SubjectState, commands: &CommandSettings) -> Result<Vec<Review>, Fault> {
    let mut reviews = Vec::new();
    let Some(thread) = subject.thread() else { return Ok(reviews) };
    // Deleting an `/approve` comment, or editing it into something else, takes the approval back.
    for CommentApproval { comment, review } in &subject.header.approvals {
        let now = forge
            .comment(&thread, *comment)
            .await?
            .and_then(|comment| Command::parse(&comment.body, &review.by, commands));
        if matches!(now, Some(Ok(Command::Approve(asked))) if asked.environment == review.environment) {
            reviews.push(review.clone());
        }
    }
    if matches!(subject.kind().approval_source(), ApprovalSource::Reviews) {
        reviews.extend(forge.reviews(&subject.id).await?);
    }
    Ok(reviews)
}
