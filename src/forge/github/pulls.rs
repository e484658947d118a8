//! Pull requests on GitHub, with their reviews and commit statuses.

use octocrab::{
    models::{self, pulls::ReviewState},
    params,
};

use super::api::{Api, PAGE_SIZE, status_error};
use crate::{
    domain::{
        base::{Repo, SubjectId},
        pull::{CommitStatus, MergeMethod, MergeRefusal, PullRequest, Review, StatusState, Verdict},
    },
    fault::Fault,
    forge::shared::{self, Pull, pull_number, pull_route},
};

/// octocrab's `PullRequest` is not used. It refuses a `mergeable_state` that it does not know and a requested team
/// without `privacy`, and then no command would work on that pull request.
pub async fn get(api: &Api, id: &SubjectId) -> Result<PullRequest, Fault> {
    Ok(api.get::<Pull>(&pull_route(id)).await?.into_pull_request(id))
}

pub async fn reviews(api: &Api, id: &SubjectId) -> Result<Vec<Review>, Fault> {
    let pulls = api.octocrab.pulls(id.repo.owner(), id.repo.name());
    let first_page = pulls.list_reviews(pull_number(id)?).per_page(PAGE_SIZE).send().await?;
    let mut reviews = Vec::new();
    for review in api.all_pages(first_page).await? {
        let verdict = match review.state {
            Some(ReviewState::Approved) => Verdict::Approved,
            Some(ReviewState::ChangesRequested) => Verdict::ChangesRequested,
            Some(ReviewState::Dismissed) => Verdict::Dismissed,
            _ => continue,
        };
        let (Some(user), Some(at)) = (review.user, review.submitted_at) else { continue };
        let by = user.login.parse().map_err(Fault::broken)?;
        let commit = review.commit_id.map(|commit| commit.parse()).transpose().map_err(Fault::broken)?;
        reviews.push(Review { by, verdict, commit, at, environment: None });
    }
    Ok(reviews)
}

pub async fn merge(api: &Api, pull: &PullRequest, method: MergeMethod) -> Result<Result<(), MergeRefusal>, Fault> {
    let method = match method {
        MergeMethod::Merge => params::pulls::MergeMethod::Merge,
        MergeMethod::Rebase => params::pulls::MergeMethod::Rebase,
        MergeMethod::Squash => params::pulls::MergeMethod::Squash,
    };
    let pulls = api.octocrab.pulls(pull.id.repo.owner(), pull.id.repo.name());
    match pulls.merge(pull_number(&pull.id)?).sha(pull.head.as_str()).method(method).send().await {
        Ok(_) => Ok(Ok(())),
        Err(error) => match status_error(&error) {
            Some(refused) => Ok(Err(shared::merge::refusal(refused))),
            None => Err(error.into()),
        },
    }
}

pub async fn set_status(api: &Api, repo: &Repo, status: &CommitStatus, link: Option<&str>) -> Result<(), Fault> {
    let state = match status.state {
        StatusState::Pending => models::StatusState::Pending,
        StatusState::Success => models::StatusState::Success,
        StatusState::Failure => models::StatusState::Failure,
        StatusState::Canceled => models::StatusState::Error,
    };
    let repos = api.octocrab.repos(repo.owner(), repo.name());
    let mut request = repos.create_status(status.commit.to_string(), state);
    request.target_url = link.map(str::to_owned);
    request.context(status.context.to_string()).description(shared::status_description(status)).send().await?;
    Ok(())
}
