//! GitHub's answers to the bot's GraphQL queries. As on GitHub, a failure is an entry of `errors` inside a 200.

use axum::{
    Json,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    REPOSITORY,
    records::{Pull, Records},
    rest::{PAGE_SIZE, Shared},
};

const FORBIDDEN: &str = "Resource not accessible by personal access token";

pub async fn answer(State(site): Shared, Json(request): Json<Value>) -> Response {
    let mut records = site.records();
    if let Some(kind) = records.graphql_errors.pop_front() {
        let failure = json!({ "errors": [{ "type": kind, "message": "This query has failed." }] });
        return ([(header::RETRY_AFTER, "1")], Json(failure)).into_response();
    }
    let (operation, _) = request["query"].as_str().unwrap().strip_prefix("query ").unwrap().split_once('(').unwrap();
    let variables = &request["variables"];
    if operation == "Teams" {
        return Json(json!({ "data": { "organization": { "teams": teams(&records, variables) } } })).into_response();
    }

    assert_eq!(variables["owner"].as_str().zip(variables["name"].as_str()), REPOSITORY.split_once('/'));
    let pull = &records.pulls[&variables["number"].as_u64().unwrap()];
    let mut errors = Vec::new();
    let fields = match operation {
        "Reviews" => reviews(pull),
        "Threads" => json!({ "reviewThreads": page(vec![json!({ "isResolved": !pull.has_open_thread })], variables) }),
        "Checks" => {
            let contexts = page(checks(&records, pull), variables);
            let hidden = contexts["nodes"].as_array().unwrap().iter().filter(|node| node.is_null());
            errors.extend(hidden.map(|_| json!({ "type": "FORBIDDEN", "message": FORBIDDEN })));
            let rollup = if contexts["nodes"] == json!([]) { Value::Null } else { json!({ "contexts": contexts }) };
            json!({ "commits": { "nodes": [{ "commit": { "statusCheckRollup": rollup } }] } })
        }
        _ => panic!("the fake GitHub does not know the query {operation}"),
    };
    Json(json!({ "data": { "repository": { "pullRequest": fields } }, "errors": errors })).into_response()
}

fn teams(records: &Records, variables: &Value) -> Value {
    let own = records.teams.iter().filter(|(_, members)| members.iter().any(|member| variables["login"] == *member));
    page(own.map(|(slug, _)| json!({ "slug": slug })).collect(), variables)
}

/// `reviewDecision` is null whatever the rulesets ask for, as it can be on GitHub.
fn reviews(pull: &Pull) -> Value {
    let latest = pull
        .writers_latest_reviews()
        .map(|review| json!({ "state": review.state, "commit": { "oid": review.commit } }));
    json!({
        "reviewDecision": null,
        "latestOpinionatedReviews": { "nodes": latest.collect::<Vec<_>>() },
        "reviewRequests": { "nodes": [] },
        "baseRef": { "refUpdateRule": null },
    })
}

/// The list has the check runs that later ones have replaced, and lacks the required checks that have not reported.
fn checks(records: &Records, pull: &Pull) -> Vec<Value> {
    let is_required = |name: &String| records.protection.required_checks.contains(name);
    let statuses = records.statuses_of(pull).map(|status| {
        json!({
            "__typename": "StatusContext",
            "context": status.context,
            "state": status.state.to_uppercase(),
            "isRequired": is_required(&status.context),
        })
    });
    let runs = records.check_runs_of(pull).map(|run| {
        if records.token_is_fine_grained {
            return Value::Null;
        }
        json!({
            "__typename": "CheckRun",
            "databaseId": run.id,
            "name": run.name,
            "conclusion": run.conclusion,
            "isRequired": is_required(&run.name),
        })
    });
    statuses.chain(runs).collect()
}

fn page(nodes: Vec<Value>, variables: &Value) -> Value {
    let start: usize = variables["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let end = nodes.len().min(start + PAGE_SIZE);
    json!({ "nodes": nodes[start..end], "pageInfo": { "hasNextPage": end < nodes.len(), "endCursor": end.to_string() } })
}
