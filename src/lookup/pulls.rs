//! Reads the current state of a pull request.

use std::sync::Arc;

use crate::{
    config::LiveConfig,
    domain::{
        base::SubjectId,
        pull::PullRequest,
        records::{Event, SubjectKind, SubjectState},
    },
    fault::{Fault, ShortRetries},
    forge::Forges,
    store::Store,
};

/// Reads pull requests and their reviews from the forge.
pub struct PullReader {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub store: Arc<Store>,
}

impl PullReader {
    /// Like [`Self::current`], but gives the forge's API a few seconds to show the push that `event` announces. If it takes
    /// longer, the next poll finds the push.
    pub async fn current_after(&self, event: &Event, subject: &SubjectState) -> Result<PullRequest, Fault> {
        let mut retries = ShortRetries::default();
        loop {
            let pull = self.current(&subject.id).await?;
            if !subject.lags_behind(event, &pull) || !retries.pause().await {
                return Ok(pull);
            }
        }
    }

    /// Returns the pull request as the forge has it now. The other subjects come from the database: an API request
    /// changes only with the pull request that it names, and a drift monitor only with a `/plan`.
    pub async fn current(&self, id: &SubjectId) -> Result<PullRequest, Fault> {
        let forge = self.forges.of(&id.repo)?;
        if id.number.pull_number().is_some() {
            return forge.pull(id).await;
        }
        let header = self.store.subject(id).await?.header;
        let stored =
            header.last_seen.ok_or_else(|| Fault::broken("the API request or drift monitor is not in the database"))?;
        if let SubjectKind::ApiRequest(request) = &header.kind
            && let Some(linked) = &request.linked_pull
        {
            return Ok(request.updated_by(stored, &forge.pull(&linked.id).await?));
        }
        Ok(stored)
    }
}
