//! Which of a pull request's required checks have not passed.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{rules::BranchRules, variables};
use crate::{
    domain::{base::SubjectId, pull::UnmetCheck},
    fault::Fault,
    forge::github::{
        api::Api,
        graphql::{self, Response},
    },
};

/// An App needs a further permission to see workflows, so the query asks for workflows only if a ruleset requires one.
const QUERY: &str =
    "query Checks($owner: String!, $name: String!, $number: Int!, $workflows: Boolean!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    commits(last: 1) { nodes { commit { statusCheckRollup { contexts(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        __typename
        ... on StatusContext { context state isRequired(pullRequestNumber: $number) }
        ... on CheckRun {
          databaseId name conclusion isRequired(pullRequestNumber: $number)
          checkSuite @include(if: $workflows) { conclusion workflowRun { file { path } } }
        }
      }
    } } } } }
  } }
}";

const PATH: &str = "/repository/pullRequest/commits/nodes/0/commit/statusCheckRollup/contexts";

#[derive(Deserialize)]
#[serde(tag = "__typename")]
enum Check {
    StatusContext(Status),
    CheckRun(CheckRun),
}

/// GitHub lists only the latest commit status of each context.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    context: String,
    state: String,
    is_required: bool,
}

/// GitHub also lists the check runs that later runs have replaced. A later run has a higher id.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckRun {
    database_id: Option<u64>,
    name: String,
    conclusion: Option<String>,
    is_required: bool,
    check_suite: Option<CheckSuite>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckSuite {
    conclusion: Option<String>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    file: Option<WorkflowFile>,
}

#[derive(Deserialize)]
struct WorkflowFile {
    path: String,
}

/// A commit status and a check run of the same name must both pass.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Status,
    CheckRun,
    Workflow,
}

pub async fn unmet(api: &Api, pull: &SubjectId, rules: &BranchRules) -> Result<Vec<UnmetCheck>, Fault> {
    let mut variables = variables(pull);
    variables["workflows"] = (!rules.workflows.is_empty()).into();
    Ok(find_unmet(graphql::list(api, QUERY, variables, PATH).await?, rules))
}

fn find_unmet(Response { data: mut checks, forbidden }: Response<Vec<Check>>, rules: &BranchRules) -> Vec<UnmetCheck> {
    checks.sort_by_key(|check| match check {
        Check::StatusContext(_) => None,
        Check::CheckRun(run) => run.database_id,
    });
    let passed: BTreeMap<(Kind, &str), bool> = checks.iter().flat_map(|check| check.required_results(rules)).collect();
    let failing = passed.iter().filter(|(_, passed)| !**passed);
    let failing = failing.map(|((_, name), _)| UnmetCheck { name: (*name).to_owned(), is_hidden: false });

    let has_reported = |name: &String| passed.keys().any(|(_, reported)| reported.eq_ignore_ascii_case(name));
    let missing = rules.checks.iter().chain(&rules.workflows).filter(|name| !has_reported(name));
    let missing = missing.map(|name| UnmetCheck { name: name.clone(), is_hidden: forbidden.is_some() });
    failing.chain(missing).collect()
}

impl Check {
    /// The required checks and workflows that this status or check run reports on, each with its result.
    fn required_results(&self, rules: &BranchRules) -> Vec<((Kind, &str), bool)> {
        let mut results = Vec::new();
        match self {
            Self::StatusContext(Status { context, state, is_required }) => {
                if *is_required {
                    results.push(((Kind::Status, context.as_str()), state == "SUCCESS"));
                }
            }
            Self::CheckRun(run) => {
                if run.is_required {
                    results.push(((Kind::CheckRun, run.name.as_str()), passes(run.conclusion.as_deref())));
                }
                if let Some(CheckSuite { conclusion, workflow_run: Some(WorkflowRun { file: Some(file) }) }) =
                    &run.check_suite
                    && rules.workflows.contains(&file.path)
                {
                    results.push(((Kind::Workflow, file.path.as_str()), passes(conclusion.as_deref())));
                }
            }
        }
        results
    }
}

/// A check run that has not ended has no conclusion.
fn passes(conclusion: Option<&str>) -> bool {
    matches!(conclusion, Some("SUCCESS" | "NEUTRAL" | "SKIPPED"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(context: &str, state: &str) -> Value {
        json!({ "__typename": "StatusContext", "context": context, "state": state, "isRequired": true })
    }

    fn run(id: u64, conclusion: Option<&str>) -> Value {
        json!({ "__typename": "CheckRun", "databaseId": id, "name": "ci", "conclusion": conclusion, "isRequired": true })
    }

    fn unmet_among(checks: &[Value], rules: &BranchRules) -> Vec<String> {
        let response = Response { data: serde_json::from_value(json!(checks)).unwrap(), forbidden: None };
        find_unmet(response, rules).into_iter().map(|check| check.name).collect()
    }

    #[test]
    fn the_latest_run_of_each_required_check_decides() {
        let rules = BranchRules { checks: vec!["CI".to_owned()], ..BranchRules::default() };
        let (cancelled, passed) = (Some("CANCELLED"), Some("SUCCESS"));
        for (checks, expected) in [
            (vec![], vec!["CI"]),
            (vec![run(1, cancelled), run(2, passed)], vec![]),
            (vec![run(9_000_000_002, passed), run(9_000_000_001, cancelled)], vec![]),
            (vec![run(2, cancelled), run(1, passed)], vec!["ci"]),
            (vec![run(1, passed), run(2, None)], vec!["ci"]),
            (vec![run(1, passed), status("ci", "FAILURE")], vec!["ci"]),
            (vec![run(1, Some("SKIPPED")), status("plangate/apply", "PENDING")], vec!["plangate/apply"]),
        ] {
            assert_eq!(unmet_among(&checks, &rules), expected, "{checks:?}");
        }
    }

    #[test]
    fn a_required_workflow_must_have_passed_as_a_whole() {
        let path = ".github/workflows/scan.yml";
        let rules = BranchRules { workflows: vec![path.to_owned()], ..BranchRules::default() };
        let job = |id, workflow: Option<&str>| {
            let mut job = run(id, Some("SUCCESS"));
            job["checkSuite"] = json!({ "conclusion": workflow, "workflowRun": { "file": { "path": path } } });
            job
        };
        assert_eq!(unmet_among(&[], &rules), [path]);
        assert_eq!(unmet_among(&[job(1, None)], &rules), [path]);
        assert_eq!(unmet_among(&[job(1, Some("FAILURE")), job(2, Some("SUCCESS"))], &rules), [""; 0]);
    }
}
