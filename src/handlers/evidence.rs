//! Reading from the forge who has approved, and whether they may.

use std::collections::BTreeSet;

use crate::{
    app::App,
    domain::{approval::Evidence, command::Command, docket::Docket, names::Login},
    fault::Fault,
};

pub async fn gather_evidence(app: &App, docket: &Docket) -> Result<Evidence, Fault> {
    let (repo, forge) = (&docket.pull.repo, app.forges.of(&docket.pull.repo)?);
    let mut evidence = Evidence::default();
    if docket.entries.values().all(|entry| app.policy.rules(repo, &entry.root).approvals == 0) {
        return Ok(evidence);
    }
    // Deleting an `/approve` comment, or editing it into something else, takes the approval back.
    for approval in &docket.cover.approvals {
        let comment = forge.comment(repo, approval.comment).await?;
        if matches!(
            comment.and_then(|comment| Command::parse(&comment.body, &approval.review.by)),
            Some(Ok(Command::Approve))
        ) {
            evidence.reviews.push(approval.review.clone());
        }
    }
    evidence.reviews.extend(forge.reviews(&docket.pull).await?);
    let reviewers: BTreeSet<Login> = evidence.reviews.iter().map(|review| review.by.clone()).collect();
    for reviewer in reviewers {
        let access = forge.access(repo, &reviewer).await?;
        evidence.access.insert(reviewer, access);
    }
    Ok(evidence)
}
