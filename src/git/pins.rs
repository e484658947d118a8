//! Fetching the commit that a superproject pins into the submodule's mirror.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{Mirror, Upstream, complaint, run};
use crate::{domain::base::Sha, fault::Fault};

/// A host other than the forge holds up every root of the repository, so it gets less time.
const DEADLINE_ELSEWHERE: Duration = Duration::from_secs(5 * 60);
/// What git says when a server is up, and will not give what it is asked for.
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
/// What git says when a server gives out branches and tags, but no commit by its id.
const ONLY_BY_NAME: &str = "unadvertised object";

/// The latest failure for each commit, and when it came. The runs that were waiting for that fetch take its answer.
#[derive(Default)]
pub(super) struct Refusals(HashMap<Sha, (Instant, String)>);

impl Mirror {
    /// The inner error says why the commit cannot be had. The outer one is an outage of the forge or of this machine.
    pub async fn fetch_pin(&self, upstream: &Upstream, commit: &Sha) -> Result<Result<(), String>, Fault> {
        let asked_at = Instant::now();
        self.mark_as_used()?;
        if self.fetched.lock().await.contains(commit) {
            return Ok(Ok(()));
        }
        let mut refusals = self.refusals.lock().await;
        if let Some((_, said)) = refusals.0.get(commit).filter(|(at, _)| *at > asked_at) {
            return Ok(Err(said.clone()));
        }
        let mut fetched = self.fetched.lock().await;
        let result = if upstream.is_forge {
            self.fetch_unless_here(upstream, commit).await?
        } else {
            let in_time = tokio::time::timeout(DEADLINE_ELSEWHERE, self.fetch_unless_here(upstream, commit)).await;
            in_time.unwrap_or_else(|_| Ok(Err("the host did not answer in time".to_owned())))?
        };
        match &result {
            Ok(()) => _ = fetched.insert(commit.clone()),
            Err(said) => _ = refusals.0.insert(commit.clone(), (Instant::now(), said.clone())),
        }
        Ok(result)
    }

    async fn fetch_unless_here(&self, upstream: &Upstream, commit: &Sha) -> Result<Result<(), String>, Fault> {
        // Git writes a ref last, so the ref shows that all of the commit is here.
        let pin = format!("refs/pins/{commit}");
        let is_here = async || Ok::<_, Fault>(self.repository.commit(&pin).await?.as_ref() == Some(commit));
        if is_here().await? {
            return Ok(Ok(()));
        }
        self.remove_stale_locks();
        let by_id = format!("+{commit}:{pin}");
        let mut fetched = self.fetch_from(upstream, &[&by_id]).await?;
        if fetched.as_ref().is_err_and(|said| said.contains(ONLY_BY_NAME)) {
            fetched = self.fetch_from(upstream, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await?;
            run(self.repository.command(["update-ref", &pin, commit.as_str()])).await?;
        }
        if fetched.is_ok() && !is_here().await? {
            return Ok(Err(format!("the repository has no commit {commit}")));
        }
        Ok(fetched)
    }

    async fn fetch_from(&self, upstream: &Upstream, refspecs: &[&str]) -> Result<Result<(), String>, Fault> {
        let mut fetch = self.repository.command(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--"]);
        fetch.command.arg(&upstream.url).args(refspecs).envs(self.repository.git.for_submodule(upstream));
        let output = run(fetch).await?;
        if output.status.success() {
            return Ok(Ok(()));
        }
        let said = complaint(&output).replace('\n', " ");
        let is_refused = REFUSALS.iter().chain([&ONLY_BY_NAME]).any(|words| said.contains(words));
        match super::failure(&output) {
            outage @ Fault::Outage { .. } => Err(outage),
            Fault::Broken(_) if upstream.is_forge && !is_refused => Err(Fault::outage(said)),
            Fault::Broken(_) => Ok(Err(said)),
        }
    }
}
