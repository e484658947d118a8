//! Whether a pull request has the reviews that its base branch asks for.

use serde::Deserialize;

use super::{
    rules::{BranchRules, ReviewRule},
    variables,
};
use crate::{
    domain::{base::Sha, pull::PullRequest},
    fault::Fault,
    forge::github::{api::Api, graphql},
};

const REVIEWS: &str = "query Reviews($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewDecision
    latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { state commit { oid } } }
    reviewRequests(first: 100) { nodes { asCodeOwner requestedReviewer { __typename } } }
    baseRef { refUpdateRule { requiresConversationResolution } }
  } }
}";

const THREADS: &str = "query Threads($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) { pageInfo { hasNextPage endCursor } nodes { isResolved } }
  } }
}";

const REMEDY: &str = "give the bot Pull requests: write";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reviews {
    /// GitHub's own verdict, which can be null although a ruleset asks for reviews.
    review_decision: Option<String>,
    /// Each writer's latest approval or request for changes.
    latest_opinionated_reviews: Nodes<Review>,
    review_requests: Nodes<ReviewRequest>,
}

#[derive(Deserialize)]
struct Nodes<T> {
    nodes: Vec<T>,
}

#[derive(Deserialize)]
struct Review {
    state: String,
    commit: Option<Commit>,
}

#[derive(Deserialize)]
struct Commit {
    oid: Sha,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest {
    as_code_owner: bool,
    /// The reviewer is null for a team that the token may not see.
    requested_reviewer: Option<Reviewer>,
}

#[derive(Deserialize)]
struct Reviewer {
    #[serde(rename = "__typename")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    is_resolved: bool,
}

pub async fn are_sufficient(api: &Api, pull: &PullRequest, rules: &BranchRules) -> Result<bool, Fault> {
    let response = graphql::query(api, REVIEWS, &variables(&pull.id)).await?;
    // A token that cannot see teams gets an error for each requested team, and the rest of the answer.
    let reviews: Reviews = match graphql::read(&response.data, "/repository/pullRequest") {
        Ok(reviews) => reviews,
        Err(unreadable) => return response.complete(REMEDY).and(Err(unreadable)),
    };
    if !reviews.satisfy(&rules.reviews, &pull.head) {
        return Ok(false);
    }
    let classic = &response.data["repository"]["pullRequest"]["baseRef"]["refUpdateRule"];
    let threads_must_be_resolved = classic["requiresConversationResolution"] == true
        || rules.reviews.iter().any(|rule| rule.required_review_thread_resolution);
    if !threads_must_be_resolved {
        return Ok(true);
    }
    let threads =
        graphql::list::<ReviewThread>(api, THREADS, variables(&pull.id), "/repository/pullRequest/reviewThreads");
    Ok(threads.await?.complete(REMEDY)?.iter().all(|thread| thread.is_resolved))
}

impl Reviews {
    fn satisfy(&self, rules: &[ReviewRule], head: &Sha) -> bool {
        matches!(self.review_decision.as_deref(), None | Some("APPROVED"))
            && rules.iter().all(|rule| self.satisfy_rule(rule, head))
    }

    fn satisfy_rule(&self, rule: &ReviewRule, head: &Sha) -> bool {
        let reviews = &self.latest_opinionated_reviews.nodes;
        let approvals = || reviews.iter().filter(|review| review.state == "APPROVED");
        let is_head_approved = approvals().any(|review| review.commit.as_ref().is_some_and(|at| at.oid == *head));
        approvals().count() >= rule.required_approving_review_count
            && reviews.iter().all(|review| review.state != "CHANGES_REQUESTED")
            && (is_head_approved || !rule.require_last_push_approval)
            && (self.review_decision.is_some() || !self.lack_a_required_reviewer(rule))
    }

    /// Without GitHub's verdict, an open request is the only sign that a code owner or a required team has not reviewed.
    fn lack_a_required_reviewer(&self, rule: &ReviewRule) -> bool {
        let requires_teams = rule.required_reviewers.iter().any(|team| team.minimum_approvals > 0);
        self.review_requests.nodes.iter().any(|request| {
            let is_for_a_team = request.requested_reviewer.as_ref().is_none_or(|reviewer| reviewer.kind == "Team");
            (rule.require_code_owner_review && request.as_code_owner) || (requires_teams && is_for_a_team)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn reviews_are_judged_by_the_rulesets_where_github_gives_no_verdict() {
        let (head, older) = ("a".repeat(40), "b".repeat(40));
        let review = |state, oid| json!({ "state": state, "commit": { "oid": oid } });
        let (yes, old, no) =
            (review("APPROVED", &head), review("APPROVED", &older), review("CHANGES_REQUESTED", &head));
        let code_owner = json!({ "asCodeOwner": true, "requestedReviewer": { "__typename": "User" } });
        let team = json!({ "asCodeOwner": false, "requestedReviewer": { "__typename": "Team" } });
        let two = json!({ "required_approving_review_count": 2 });
        let last_push = json!({ "require_last_push_approval": true });
        let code_owners = json!({ "require_code_owner_review": true });
        let teams = json!({ "required_reviewers": [{ "minimum_approvals": 1 }] });
        for (decision, rule, reviews, requests, expected) in [
            (Value::Null, &two, vec![], vec![], false),
            (Value::Null, &two, vec![&yes], vec![], false),
            (json!("APPROVED"), &two, vec![&yes], vec![], false),
            (Value::Null, &two, vec![&yes, &old], vec![&code_owner, &team], true),
            (Value::Null, &two, vec![&yes, &old, &no], vec![], false),
            (json!("REVIEW_REQUIRED"), &two, vec![&yes, &old], vec![], false),
            (Value::Null, &last_push, vec![&old], vec![], false),
            (Value::Null, &last_push, vec![&yes], vec![], true),
            (Value::Null, &code_owners, vec![&yes], vec![&code_owner], false),
            (json!("APPROVED"), &code_owners, vec![&yes], vec![&code_owner], true),
            (Value::Null, &teams, vec![&yes], vec![&team], false),
            (Value::Null, &teams, vec![&yes], vec![&code_owner], true),
        ] {
            let answer = json!({
                "reviewDecision": decision,
                "latestOpinionatedReviews": { "nodes": reviews },
                "reviewRequests": { "nodes": requests },
            });
            let rules = [ReviewRule::deserialize(rule).unwrap()];
            let suffice = Reviews::deserialize(&answer).unwrap().satisfy(&rules, &head.parse().unwrap());
            assert_eq!(suffice, expected, "{rule} {answer}");
        }
    }
}
