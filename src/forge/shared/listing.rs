//! The list of a repository's pull requests.

use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;

use super::Pull;
use crate::{
    domain::{
        base::{Repo, SubjectId, SubjectNumber},
        pull::ListedPull,
    },
    fault::Fault,
    forge::{
        PullPage,
        client::{Response, header},
    },
};

#[derive(Deserialize)]
struct Item {
    number: u64,
    closed_at: Option<Timestamp>,
    #[serde(flatten)]
    pull: Pull,
}

/// Returns `None` if the forge says that the page is unchanged.
pub fn read_page(response: &Response, repo: &Repo) -> Result<Option<PullPage>, Fault> {
    if response.status == StatusCode::NOT_MODIFIED {
        return Ok(None);
    }
    // Gitea lists a pull request that it cannot describe as null.
    let items: Vec<Item> = response.json::<Vec<Option<Item>>>()?.into_iter().flatten().collect();
    let listed = |Item { number, closed_at, pull }| {
        let updated_at = pull.updated_at;
        let pull = pull.into_pull_request(&SubjectId { repo: repo.clone(), number: SubjectNumber::Pull(number) });
        let has_ended = pull.has_ended();
        ListedPull { pull, updated_at, closed_at: has_ended.then(|| closed_at.unwrap_or(updated_at)) }
    };
    Ok(Some(PullPage {
        repository: items.first().map(|item| item.pull.base.repo.identity(repo)).transpose()?,
        pulls: items.into_iter().map(listed).collect(),
        etag: header(&response.headers, "etag").map(str::to_owned),
        has_next: response.has_next_page(),
    }))
}
