//! Reads from the forge who has approved a pull request, whether they may, and whether it can be merged.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::PullReader;
use crate::{
    domain::{
        base::{Approver, Login},
        command::{Command, CommandSettings},
        pull::{Access, Mergeability, PullRequest, Review, ReviewFacts, TeamNames},
        records::{ApprovalSource, CommentApproval, SubjectState},
        rules::{Policies, Rules},
        terraform::Requirement,
    },
    fault::{Fault, ShortRetries},
    forge::Forge,
};

/// The first part of the review facts: the reviews, and each reviewer's access to the repository.
pub struct Reviews(ReviewFacts);

impl PullReader {
    /// Reviews do not depend on the pull request's state, so both can be read at the same time. Returns `None` if
    /// neither the subject's roots nor `more_rules` need reviews, or if the subject can have none.
    pub async fn reviews(&self, subject: &SubjectState, more_rules: &[Rules]) -> Result<Option<Reviews>, Fault> {
        let (repo, config) = (&subject.id.repo, self.config.current());
        let forge = self.forges.of(repo)?;
        let are_needed = more_rules.iter().any(Rules::asks_for_reviews)
            || subject.entries.values().any(|entry| entry.rules(&config, repo).asks_for_reviews());
        if !are_needed {
            return Ok(None);
        }
        let subject = match subject.kind().approval_source() {
            ApprovalSource::Nowhere => return Ok(None),
            ApprovalSource::LinkedPull(linked) => &self.store.subject(&linked.id).await?,
            ApprovalSource::Reviews | ApprovalSource::Comments => subject,
        };
        // To save a round trip, the access of the known reviewers is read together with the reviews.
        let access_of = |login: Login| async move { forge.access(repo, &login).await.map(|access| (login, access)) };
        let known = join_all(subject.header.reviewers.iter().cloned().map(access_of));
        let (reviews, known) = tokio::join!(read_reviews(forge, subject, &config.commands), known);
        let reviews = reviews?;
        let mut access: BTreeMap<_, _> = known.into_iter().flatten().collect();
        access.retain(|login, _| reviews.iter().any(|review| review.by == *login));
        for review in &reviews {
            if !access.contains_key(&review.by) {
                access.insert(review.by.clone(), forge.access(repo, &review.by).await?);
            }
        }
        Ok(Some(Reviews(ReviewFacts { reviews, access, ..ReviewFacts::default() })))
    }

    /// Reads what the rules of the subject's roots need, and what any further `rules` need. `commenter` is looked up in
    /// the approvers' teams too. `reviews` saves reading them again, if the caller has just done so.
    pub async fn review_facts(
        &self,
        pull: &PullRequest,
        subject: &SubjectState,
        mut rules: Vec<Rules>,
        commenter: Option<(&Login, Access)>,
        mut reviews: Option<Reviews>,
    ) -> Result<ReviewFacts, Fault> {
        let (repo, config) = (&subject.id.repo, self.config.current());
        let forge = self.forges.of(repo)?;
        if reviews.is_none() {
            reviews = self.reviews(subject, &rules).await?;
        }
        let mut facts = reviews.map(|Reviews(facts)| facts).unwrap_or_default();
        rules.extend(subject.entries.values().map(|entry| entry.rules(&config, repo)));
        if let Some(pull) = subject.kind().reviewed_pull(pull)
            && !pull.is_merged()
            && rules.iter().any(|rules| rules.needs_mergeable || rules.to_plan.contains(&Requirement::Mergeable))
        {
            facts.mergeability = forge.mergeability(pull).await?;
        }

        if rules.iter().any(Rules::is_protected) {
            facts.freezes = Some(forge.deploy_freezes(repo).await?);
        }
        let queue = self.store.queue().await?;
        // A standing request and an emergency hold only while whoever has given them may still do so.
        let queued = queue
            .runs_of(&subject.id)
            .filter(|run| !run.request.mode.is_once())
            .filter_map(|run| run.request.by.as_ref());
        for requester in subject.requesters().into_iter().chain(queued) {
            if !facts.access.contains_key(requester) {
                facts.access.insert(requester.clone(), forge.access(repo, requester).await?);
            }
        }
        let mut policy_owners = Vec::new();
        if let Some((login, access)) = commenter {
            facts.access.insert(login.clone(), access);
            rules.extend(queue.rules_guarding(subject, &config));
            let Policies { enabled, sets, fallback_set, .. } = &config.policies;
            if *enabled {
                policy_owners.extend(sets.iter().chain(fallback_set).flat_map(|set| set.owners(&config, repo)));
            }
        }

        let may_be_a_team = |approver: &&Approver| match approver {
            Approver::Team(_) => true,
            Approver::Person(login) => {
                forge.account().kind.team_names == TeamNames::WholePath && !facts.access.contains_key(login)
            }
        };
        let approvers = rules.iter().flat_map(Rules::named_people).chain(&policy_owners);
        let teams: BTreeSet<_> = approvers.filter(may_be_a_team).map(Approver::as_team).collect();
        for (writer, _) in facts.access.iter().filter(|(_, access)| **access == Access::Write) {
            for team in &teams {
                if forge.is_member(team, writer).await? {
                    facts.memberships.insert((team.clone(), writer.clone()));
                }
            }
        }
        Ok(facts)
    }

    /// Asks again for a few seconds if the forge has not yet worked out whether the pull request can be merged.
    pub async fn await_mergeability(
        &self,
        pull: &PullRequest,
        subject: &SubjectState,
        facts: &mut ReviewFacts,
    ) -> Result<(), Fault> {
        let forge = self.forges.of(&subject.id.repo)?;
        let Some(pull) = subject.kind().reviewed_pull(pull) else { return Ok(()) };
        let mut retries = ShortRetries::default();
        while facts.mergeability == Mergeability::Unknown && retries.pause().await {
            facts.mergeability = forge.mergeability(pull).await?;
        }
        Ok(())
    }
}

/// Returns the `/approve` comments that still stand, and then the forge's own reviews.
async fn read_reviews(
    forge: &dyn Forge,
    subject: &SubjectState,
    commands: &CommandSettings,
) -> Result<Vec<Review>, Fault> {
    let mut reviews = Vec::new();
    let Some(thread) = subject.thread() else { return Ok(reviews) };
    // Deleting an `/approve` comment, or editing it into something else, takes the approval back.
    for CommentApproval { comment, review } in &subject.header.approvals {
        let Some(comment) = comment else {
            reviews.push(review.clone());
            continue;
        };
        let current = forge.comment(&thread, *comment).await?;
        let command = current.and_then(|comment| Command::parse(&comment.body, &review.by, commands));
        if matches!(command, Some(Ok(Command::Approve(approve))) if approve.environment == review.environment) {
            reviews.push(review.clone());
        }
    }
    if matches!(subject.kind().approval_source(), ApprovalSource::Reviews) {
        reviews.extend(forge.reviews(&subject.id).await?);
    }
    Ok(reviews)
}
