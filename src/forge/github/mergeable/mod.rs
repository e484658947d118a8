//! What keeps GitHub from merging a pull request.
//!
//! Where plangate's own status is required, GitHub says `blocked` until the apply, and gives no reason. So this module
//! reads the base branch's rules, and judges the reviews and the checks against them.

mod checks;
mod reviews;
mod rules;

use serde::Deserialize;
use serde_json::{Value, json};

use self::rules::BranchRules;
use super::api::Api;
use crate::{
    domain::{
        base::SubjectId,
        pull::{Mergeability, PullRequest},
    },
    fault::Fault,
    forge::shared::pull_route,
};

#[derive(Deserialize)]
struct Pull {
    #[serde(default)]
    draft: bool,
    mergeable_state: String,
}

pub async fn mergeability(rest: &Api, graphql: &Api, pull: &PullRequest) -> Result<Mergeability, Fault> {
    let Pull { draft, mergeable_state } = rest.get(&pull_route(&pull.id)).await?;
    match mergeable_state.as_str() {
        _ if draft => Ok(Mergeability::Blocked),
        "clean" | "unstable" | "has_hooks" => Ok(Mergeability::Mergeable),
        "unknown" => Ok(Mergeability::Unknown),
        "blocked" => explain_block(rest, graphql, pull).await,
        _ => Ok(Mergeability::Blocked),
    }
}

async fn explain_block(rest: &Api, graphql: &Api, pull: &PullRequest) -> Result<Mergeability, Fault> {
    let rules = BranchRules::read(rest, pull).await?;
    let (reviews_suffice, unmet) =
        tokio::try_join!(reviews::are_sufficient(graphql, pull, &rules), checks::unmet(graphql, &pull.id, &rules))?;
    // If the reviews suffice and no check is unmet, then the block comes from a rule that this module does not know.
    Ok(if reviews_suffice && !unmet.is_empty() { Mergeability::AwaitsChecks(unmet) } else { Mergeability::Blocked })
}

/// The variables by which each query finds the pull request.
fn variables(SubjectId { repo, number }: &SubjectId) -> Value {
    json!({ "owner": repo.owner(), "name": repo.name(), "number": number.pull_number() })
}
