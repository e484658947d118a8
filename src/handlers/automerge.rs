//! Asks the forge to merge a pull request once all of its roots are applied.

use crate::{
    domain::pull::{BranchAfterMerge, MergeMethod, MergeRefusal, PullRequest},
    fault::{Fault, ShortRetries},
    forge::Forge,
};

/// Merges by the first of `methods` that the repository allows. The inner error is the forge's refusal.
/// Returns `None` if the merge is to be tried again once the pipeline has ended.
pub async fn merge(
    forge: &dyn Forge,
    pull: &PullRequest,
    methods: &[MergeMethod],
    branch: BranchAfterMerge,
) -> Result<Option<Result<(), String>>, Fault> {
    let mut first_refusal = None;
    for &method in methods {
        let mut retries = ShortRetries::default();
        let mut outcome = forge.merge(pull, method, branch).await?;
        while matches!(outcome, Err(MergeRefusal::NotNow(_) | MergeRefusal::PipelineRuns)) && retries.pause().await {
            outcome = forge.merge(pull, method, branch).await?;
        }
        match outcome {
            Ok(()) => return Ok(Some(Ok(()))),
            Err(MergeRefusal::PipelineRuns) => return Ok(None),
            Err(MergeRefusal::Method(cause)) => first_refusal = first_refusal.or(Some(cause)),
            Err(MergeRefusal::NotNow(cause) | MergeRefusal::Final(cause)) => return Ok(Some(Err(cause))),
        }
    }
    Ok(Some(Err(first_refusal.unwrap_or_default())))
}
