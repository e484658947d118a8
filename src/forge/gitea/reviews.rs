//! Reviews on Gitea, and when each was given.
//!
//! A review's `submitted_at` is when it was begun. Its `updated_at` is when it was submitted, unless it has changed since,
//! as when a dismissal is undone. Only the pull request's timeline has the time of the submission itself.

use jiff::Timestamp;
use serde::Deserialize;

use super::api::Api;
use crate::{
    domain::{
        base::SubjectId,
        pull::{Review, Verdict},
    },
    fault::Fault,
    forge::{
        client::url_encode,
        shared::{User, pull_route, repo_route},
    },
};

#[derive(Deserialize)]
struct GiteaReview {
    id: u64,
    user: Option<User>,
    state: String,
    dismissed: bool,
    commit_id: String,
    submitted_at: Timestamp,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct TimelineEntry {
    #[serde(rename = "type")]
    kind: String,
    review_id: u64,
    created_at: Timestamp,
}

pub async fn list(api: &Api, pull: &SubjectId) -> Result<Vec<Review>, Fault> {
    let mut reviews = Vec::new();
    for review in api.list::<GiteaReview>(&format!("{}/reviews", pull_route(pull))).await? {
        // Where the time is in doubt, an approval takes the earlier time and a request for changes the later time.
        let (verdict, at) = match (review.state.as_str(), review.dismissed) {
            ("APPROVED" | "REQUEST_CHANGES", true) => (Verdict::Dismissed, review.submitted_at),
            ("APPROVED", false) => (Verdict::Approved, approved_at(api, pull, &review).await?),
            ("REQUEST_CHANGES", false) => (Verdict::ChangesRequested, review.updated_at),
            _ => continue,
        };
        if let Some(user) = review.user {
            reviews.push(Review {
                by: user.login,
                verdict,
                commit: review.commit_id.parse().ok(),
                at,
                environment: None,
            });
        }
    }
    Ok(reviews)
}

async fn approved_at(api: &Api, pull: &SubjectId, review: &GiteaReview) -> Result<Timestamp, Fault> {
    if review.updated_at == review.submitted_at {
        return Ok(review.submitted_at);
    }
    let since = url_encode(&review.updated_at.to_string());
    let route = format!("{}/issues/{}/timeline?since={since}&limit=50", repo_route(&pull.repo), pull.number);
    // Gitea writes an empty timeline as null.
    let entries: Option<Vec<TimelineEntry>> = api.get(&route).await?.json()?;
    let submission = entries.into_iter().flatten().find(|entry| entry.kind == "review" && entry.review_id == review.id);
    Ok(submission.map_or(review.submitted_at, |entry| entry.created_at))
}
