//! Whether GitHub would merge a pull request, but for our own `apply` status.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    domain::pull::PullRequest,
    fault::Fault,
    forge::{api::Api, common},
};

#[derive(Deserialize)]
struct Pull {
    mergeable_state: String,
}

const QUERY: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewDecision
    commits(last: 1) { nodes { commit { statusCheckRollup { contexts(first: 100) {
      pageInfo { hasNextPage }
      nodes {
        ... on StatusContext { name: context result: state isRequired(pullRequestNumber: $number) }
        ... on CheckRun { name result: conclusion isRequired(pullRequestNumber: $number) }
      }
    } } } } }
  } }
}";

pub async fn is_mergeable(rest: &Api, graphql: &Api, pull: &PullRequest, own_status: &str) -> Result<bool, Fault> {
    match rest.get(&common::pull_route(&pull.id)).await?.json::<Pull>()?.mergeable_state.as_str() {
        "clean" | "unstable" | "has_hooks" => Ok(true),
        "unknown" => Err(Fault::outage("GitHub has not yet worked out whether the pull request can be merged")),
        "blocked" => {
            let (owner, name) = pull.id.repo.full_name().split_once('/').unwrap_or_default();
            let query =
                json!({ "query": QUERY, "variables": { "owner": owner, "name": name, "number": pull.id.number } });
            let answer = graphql.send(Method::POST, "/graphql", Some(&query)).await?.found::<Value>()?;
            Ok(answer
                .is_some_and(|answer| is_blocked_only_by(&answer["data"]["repository"]["pullRequest"], own_status)))
        }
        _ => Ok(false),
    }
}

/// `blocked` gives no reason, so this looks for another one among the reviews and the required checks.
fn is_blocked_only_by(pull: &Value, own_status: &str) -> bool {
    let contexts = &pull["commits"]["nodes"][0]["commit"]["statusCheckRollup"]["contexts"];
    let required = contexts["nodes"].as_array().into_iter().flatten().filter(|check| check["isRequired"] == true);
    let mut unmet = required
        .filter(|check| !matches!(check["result"].as_str(), Some("SUCCESS" | "NEUTRAL" | "SKIPPED")))
        .peekable();
    matches!(pull["reviewDecision"].as_str(), None | Some("APPROVED"))
        && contexts["pageInfo"]["hasNextPage"] == false
        && unmet.peek().is_some()
        && unmet.all(|check| check["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(own_status)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_status_may_be_what_blocks() {
        let (ours, green, red) =
            (("plangate/apply", "PENDING", true), ("ci", "SUCCESS", true), ("ci", "FAILURE", true));
        for (review, checks, expected) in [
            (Some("APPROVED"), vec![ours, green], true),
            (None, vec![ours, ("lint", "FAILURE", false)], true),
            (Some("REVIEW_REQUIRED"), vec![ours], false),
            (Some("APPROVED"), vec![ours, red], false),
            (Some("APPROVED"), vec![green], false),
        ] {
            let nodes: Vec<_> = checks
                .iter()
                .map(|(name, result, required)| json!({ "name": name, "result": result, "isRequired": required }))
                .collect();
            let rollup = json!({ "contexts": { "pageInfo": { "hasNextPage": false }, "nodes": nodes } });
            let pull = json!({ "reviewDecision": review, "commits": { "nodes": [{ "commit": { "statusCheckRollup": rollup } }] } });
            assert_eq!(is_blocked_only_by(&pull, "plangate/apply"), expected, "{review:?} {checks:?}");
        }
    }
}
