//! What a branch's rulesets and its classic protection ask of a pull request.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::pull::PullRequest,
    fault::Fault,
    forge::{
        client::url_encode,
        github::api::{Api, if_visible},
        shared::repo_route,
    },
};

#[derive(Default)]
pub struct BranchRules {
    /// The names of the required checks. The commit's own list lacks the checks that have not reported yet.
    pub checks: Vec<String>,
    /// The paths of the required workflows of GitHub Actions.
    pub workflows: Vec<String>,
    /// The review rule of each ruleset that requires a pull request.
    pub reviews: Vec<ReviewRule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReviewRule {
    pub required_approving_review_count: usize,
    pub require_code_owner_review: bool,
    pub require_last_push_approval: bool,
    pub required_review_thread_resolution: bool,
    pub required_reviewers: Vec<RequiredTeam>,
}

/// A team that must approve changes to certain files. GitHub requests the team's review when those files change.
#[derive(Deserialize)]
pub struct RequiredTeam {
    pub minimum_approvals: usize,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Rule {
    PullRequest {
        #[serde(default)]
        parameters: ReviewRule,
    },
    RequiredStatusChecks {
        #[serde(default)]
        parameters: Checks,
    },
    Workflows {
        #[serde(default)]
        parameters: Workflows,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Checks {
    required_status_checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    context: String,
}

#[derive(Default, Deserialize)]
struct Workflows {
    workflows: Vec<Workflow>,
}

#[derive(Deserialize)]
struct Workflow {
    path: String,
}

impl BranchRules {
    /// Reads the rules of the pull request's base branch. octocrab's models lack both the protection and the parameters.
    pub async fn read(rest: &Api, pull: &PullRequest) -> Result<Self, Fault> {
        let repo = repo_route(&pull.id.repo);
        let base = url_encode(pull.base.as_str());
        let branch: Value = rest.get(&format!("{repo}/branches/{base}")).await?;
        let classic = branch["protection"]["required_status_checks"]["contexts"].as_array().into_iter().flatten();
        let mut rules = Self { checks: classic.filter_map(Value::as_str).map(Into::into).collect(), ..Self::default() };
        // Rulesets are not there on every plan and version of GitHub.
        let first_page = rest.first_page(&format!("{repo}/rules/branches/{base}")).await;
        let first_page = if_visible(first_page)?.unwrap_or_default();
        for rule in rest.all_pages(first_page).await? {
            match rule {
                Rule::PullRequest { parameters } => rules.reviews.push(parameters),
                Rule::RequiredStatusChecks { parameters } => {
                    rules.checks.extend(parameters.required_status_checks.into_iter().map(|check| check.context));
                }
                Rule::Workflows { parameters } => {
                    rules.workflows.extend(parameters.workflows.into_iter().map(|workflow| workflow.path));
                }
                Rule::Other => {}
            }
        }
        Ok(rules)
    }
}
