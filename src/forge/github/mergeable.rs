//! What keeps GitHub from merging a pull request.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    domain::{approval::Mergeability, names::PullId, pull::PullRequest},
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

pub async fn of(rest: &Api, graphql: &Api, pull: &PullRequest) -> Result<Mergeability, Fault> {
    match rest.get(&common::pull_route(&pull.id)).await?.json::<Pull>()?.mergeable_state.as_str() {
        "clean" | "unstable" | "has_hooks" => Ok(Mergeability::Awaits(Vec::new())),
        "unknown" => Err(Fault::outage("GitHub has not yet worked out whether the pull request can be merged")),
        "blocked" => {
            let PullId { repo, number } = &pull.id;
            let variables = json!({ "owner": repo.owner(), "name": repo.name(), "number": number.on_the_forge() });
            let query = json!({ "query": QUERY, "variables": variables });
            let (answer, required) =
                tokio::try_join!(graphql.send(Method::POST, "/graphql", Some(&query)), required_checks(rest, pull))?;
            let answer = answer.found::<Value>()?.unwrap_or_default();
            Ok(explain(&answer["data"]["repository"]["pullRequest"], required))
        }
        _ => Ok(Mergeability::Blocked),
    }
}

/// By branch protection and by rulesets. The commit's own list lacks those that have not reported yet.
async fn required_checks(rest: &Api, pull: &PullRequest) -> Result<Vec<String>, Fault> {
    let (repo, base) = (common::repo_route(&pull.id.repo), common::segment(pull.base.as_str()));
    let branch: Value = rest.get(&format!("{repo}/branches/{base}")).await?.json()?;
    // Rulesets are not there on every plan and version of GitHub.
    let rules = rest.get(&format!("{repo}/rules/branches/{base}?per_page=100")).await?;
    let rules: Value = if rules.status.is_success() { rules.json()? } else { Value::Null };
    let by_rules = items(&rules)
        .flat_map(|rule| items(&rule["parameters"]["required_status_checks"]))
        .map(|check| &check["context"]);
    let names = items(&branch["protection"]["required_status_checks"]["contexts"]).chain(by_rules);
    Ok(names.filter_map(Value::as_str).map(str::to_owned).collect())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `blocked` gives no reason, so this looks for one among the reviews and the required checks.
fn explain(pull: &Value, mut unmet: Vec<String>) -> Mergeability {
    let contexts = &pull["commits"]["nodes"][0]["commit"]["statusCheckRollup"]["contexts"];
    unmet.retain(|name| {
        !items(&contexts["nodes"]).any(|check| {
            check["isRequired"] == true && check["name"].as_str().is_some_and(|own| own.eq_ignore_ascii_case(name))
        })
    });
    let is_unmet = |check: &&Value| {
        check["isRequired"] == true && !matches!(check["result"].as_str(), Some("SUCCESS" | "NEUTRAL" | "SKIPPED"))
    };
    unmet.extend(
        items(&contexts["nodes"]).filter(is_unmet).map(|check| check["name"].as_str().unwrap_or_default().to_owned()),
    );
    let is_explained = pull.is_object()
        && matches!(pull["reviewDecision"].as_str(), None | Some("APPROVED"))
        && contexts["pageInfo"]["hasNextPage"] != true
        && !unmet.is_empty();
    if is_explained { Mergeability::Awaits(unmet) } else { Mergeability::Blocked }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::status::{Stage, Statuses};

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
            let statuses = Statuses { name: "plangate".to_owned(), ..Statuses::default() };
            assert_eq!(
                statuses.let_through(Stage::Apply, &explain(&pull, Vec::new())),
                expected,
                "{review:?} {checks:?}"
            );
        }
    }
}
