//! Reads a merge request's approvals, and keeps the bot's notes in order with their system notes.

use std::{collections::HashMap, sync::Mutex};

use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{
    api::{Api, User, merge_request_route},
    merge_requests, notes,
    verdicts::{Approval, MAX_NOTE_DELAY, ReviewHistory},
};
use crate::{
    domain::{
        base::{SubjectId, SubjectNumber},
        pull::{Review, Thread, ThreadKind},
    },
    fault::{Fault, ShortRetries},
    system::sync::lock,
};

/// The first version of GitLab whose approvals have a time.
const DATED_SINCE: (u32, u32) = (18, 4);

/// Before GitLab 18.4, only its system note tells when an approval was given, and that note can be late. So the bot
/// writes nothing while such a note is missing. Otherwise an approval from before a plan could seem to come after it.
#[derive(Default)]
pub struct ApprovalNotes {
    are_needed: OnceCell<bool>,
    /// Since when each approval has lacked its note. One that was imported from another forge never gets one.
    missing_since: Mutex<HashMap<(SubjectId, u64), Timestamp>>,
}

async fn approvals(api: &Api, id: &SubjectId) -> Result<Vec<Approval>, Fault> {
    #[derive(Deserialize)]
    struct Approvals {
        approved_by: Vec<Approval>,
    }
    Ok(api.get(&format!("{}/approvals", merge_request_route(id))).await?.json::<Approvals>()?.approved_by)
}

impl ApprovalNotes {
    pub async fn reviews(&self, api: &Api, bot: &User, id: &SubjectId) -> Result<Vec<Review>, Fault> {
        let route = merge_request_route(id);
        let (reviewers_route, versions_route) = (format!("{route}/reviewers"), format!("{route}/versions"));
        // The approvals come first, so that the other lists cover the time of each.
        let approvals = approvals(api, id).await?;
        let mut bot_writes = Vec::new();
        if approvals.iter().any(|approval| approval.approved_at.is_none()) {
            self.are_all_written(api, id).await?;
            let thread = id.number.pull_number().map(|number| Thread {
                repo: id.repo.clone(),
                kind: ThreadKind::PullRequest,
                number,
            });
            let comments =
                notes::comments(api, &thread.ok_or_else(|| Fault::broken("this is no merge request"))?).await?;
            let own = comments.iter().filter(|note| note.author.id == bot.id);
            bot_writes.extend(own.flat_map(|note| [note.created_at, note.updated_at]));
        }
        let (merge_request, reviewers, system_notes, versions) = tokio::try_join!(
            merge_requests::read(api, id),
            api.list(&reviewers_route),
            notes::system_notes(api, id),
            api.list(&versions_route)
        )?;
        let author = merge_request.author.username;
        Ok(ReviewHistory { author, approvals, reviewers, system_notes, versions, bot_writes }.reviews(Timestamp::now()))
    }

    /// Call this before each write of a note.
    pub async fn await_all(&self, api: &Api, thread: &Thread) -> Result<(), Fault> {
        let id = SubjectId { repo: thread.repo.clone(), number: SubjectNumber::Pull(thread.number) };
        if thread.kind == ThreadKind::PullRequest
            && *self.are_needed.get_or_try_init(|| has_undated_approvals(api)).await?
            && !self.are_all_written(api, &id).await?
        {
            return Err(Fault::outage("GitLab has not recorded the time of an approval yet"));
        }
        Ok(())
    }

    /// Waits a few seconds for the notes that are missing.
    async fn are_all_written(&self, api: &Api, id: &SubjectId) -> Result<bool, Fault> {
        let mut retries = ShortRetries::default();
        loop {
            let mut approvals = approvals(api, id).await?;
            if !approvals.is_empty() {
                let system_notes = notes::system_notes(api, id).await?;
                approvals.retain(|approval| approval.awaits_its_note(&system_notes));
            }
            if !self.are_any_still_expected(id, &approvals) {
                return Ok(true);
            }
            if !retries.pause().await {
                return Ok(false);
            }
        }
    }

    fn are_any_still_expected(&self, id: &SubjectId, without_note: &[Approval]) -> bool {
        let (now, mut missing_since) = (Timestamp::now(), lock(&self.missing_since));
        missing_since.retain(|(known, user), _| known != id || without_note.iter().any(|one| one.user.id == *user));
        let since = without_note.iter().map(|one| *missing_since.entry((id.clone(), one.user.id)).or_insert(now));
        since.max().is_some_and(|since| now.duration_since(since) < MAX_NOTE_DELAY)
    }
}

async fn has_undated_approvals(api: &Api) -> Result<bool, Fault> {
    #[derive(Deserialize)]
    struct Instance {
        version: String,
    }
    let Instance { version } = api.get("/version").await?.json()?;
    let mut numbers = version.split('.').map_while(|number| number.parse().ok());
    Ok(numbers.next().zip(numbers.next()).is_none_or(|version| version < DATED_SINCE))
}
