//! Asks the forge to merge a pull request once all of its roots are applied.

use crate::{
    domain::pull::{BranchAfterMerge, MergeMethod, MergeRefusal, PullRequest},
    fault::{Failure, ShortRetries},
    forge::Forge,
};

/// Merges by the first of `methods` that the repository allows. `Failure::User` holds the forge's refusal.
/// Returns false if the merge is to be tried again once the pipeline has ended.
pub async fn merge(
    forge: &dyn Forge,
    pull: &PullRequest,
    methods: &[MergeMethod],
    branch: BranchAfterMerge,
) -> Result<bool, Failure> {
    let mut first_refusal = None;
    for &method in methods {
        let mut retries = ShortRetries::default();
        let mut outcome = forge.merge(pull, method, branch).await?;
        while matches!(outcome, Err(MergeRefusal::NotNow(_) | MergeRefusal::PipelineRuns)) && retries.pause().await {
            outcome = forge.merge(pull, method, branch).await?;
        }
        match outcome {
            Ok(()) => return Ok(true),
            Err(MergeRefusal::PipelineRuns) => return Ok(false),
            Err(MergeRefusal::Method(cause)) => first_refusal = first_refusal.or(Some(cause)),
            Err(MergeRefusal::NotNow(cause) | MergeRefusal::Final(cause)) => return Err(Failure::User(cause)),
        }
    }
    Err(Failure::User(first_refusal.unwrap_or_default()))
}
