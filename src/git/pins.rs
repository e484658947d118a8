//! Fetches the commit that a superproject pins into the submodule's mirror.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{Mirror, Upstream, error_message, run};
use crate::{
    domain::base::Sha,
    fault::{Failure, Fault},
    system::sync::lock,
};

/// A slow host other than the forge delays every root of the repository, so it gets less time.
const OTHER_HOST_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// Parts of git's error output that mean that the server is up, and refuses the request.
const REFUSALS: [&str; 11] = [
    "couldn't find remote ref",
    "not our ref",
    "not found",
    "Authentication failed",
    "could not read Username",
    "is this a git repository",
    "returned error: 400",
    "returned error: 401",
    "returned error: 403",
    "returned error: 410",
    "returned error: 451",
];
/// Git prints this if a server gives out branches and tags, but no commit by its id.
const ONLY_BY_NAME: &str = "unadvertised object";

/// The time and reason of the latest refusal for each commit. The runs that were waiting for that fetch share its
/// result.
#[derive(Default)]
pub(super) struct Refusals(HashMap<Sha, (Instant, String)>);

impl Mirror {
    /// Fetches `commit` unless the mirror has it. [`Failure::User`] says why the upstream does not give the commit.
    pub async fn fetch_pinned_commit(&self, upstream: &Upstream, commit: &Sha) -> Result<(), Failure> {
        let asked_at = Instant::now();
        self.mark_as_used()?;
        if self.has_fetched(commit) {
            return Ok(());
        }
        let mut refusals = self.refusals.lock().await;
        if let Some((_, reason)) = refusals.0.get(commit).filter(|(at, _)| *at > asked_at) {
            return Err(Failure::User(reason.clone()));
        }
        let _turn = self.turns.wait().await;
        let result = if upstream.is_forge {
            self.fetch_if_missing(upstream, commit).await
        } else {
            let in_time = tokio::time::timeout(OTHER_HOST_TIMEOUT, self.fetch_if_missing(upstream, commit)).await;
            in_time.unwrap_or_else(|_| Err(Failure::User("the host did not answer in time".to_owned())))
        };
        match &result {
            Ok(()) => _ = lock(&self.integrity.fetched).insert(commit.clone()),
            Err(Failure::User(reason)) => _ = refusals.0.insert(commit.clone(), (Instant::now(), reason.clone())),
            Err(Failure::Fault(_)) => {}
        }
        result
    }

    async fn fetch_if_missing(&self, upstream: &Upstream, commit: &Sha) -> Result<(), Failure> {
        // Git writes a ref last, so the ref shows that all of the commit is here.
        let pin = format!("refs/pins/{commit}");
        let is_here = async || Ok::<_, Fault>(self.repository.commit(&pin).await?.as_ref() == Some(commit));
        if is_here().await? {
            return Ok(());
        }
        self.remove_stale_locks();
        match self.fetch_from(upstream, &[&format!("+{commit}:{pin}")]).await {
            Err(Failure::User(stderr)) if stderr.contains(ONLY_BY_NAME) => {
                let all_refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
                let fetched = self.fetch_from(upstream, &all_refs).await;
                // A fetch that was refused in part may still have brought the commit.
                if !matches!(fetched, Err(Failure::Fault(_))) {
                    run(self.repository.command(["update-ref", &pin, commit.as_str()])).await?;
                }
                fetched?;
            }
            fetched => fetched?,
        }
        if is_here().await? { Ok(()) } else { Err(Failure::User(format!("the repository has no commit {commit}"))) }
    }

    async fn fetch_from(&self, upstream: &Upstream, refspecs: &[&str]) -> Result<(), Failure> {
        let mut fetch = self.repository.command(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--"]);
        fetch.command.arg(&upstream.url).args(refspecs).envs(self.repository.git.for_submodule(upstream));
        let output = run(fetch).await?;
        if output.status.success() {
            return Ok(());
        }
        let reason = error_message(&output).replace('\n', " ");
        let is_refused = REFUSALS.iter().chain([&ONLY_BY_NAME]).any(|words| reason.contains(words));
        match super::failure(&output) {
            outage @ Fault::Outage { .. } => Err(outage.into()),
            Fault::Broken(_) if upstream.is_forge && !is_refused => Err(Fault::outage(reason).into()),
            Fault::Broken(_) => Err(Failure::User(reason)),
        }
    }
}
