//! Starts a drift scan at the tip of the default branch.

use super::Inbox;
use crate::{
    domain::{
        base::SubjectId,
        command::PlanScope,
        pull::PullRequest,
        records::{DriftMonitor, ScanRequest, SubjectState, Unplannable},
        terraform::Root,
    },
    fault::{Failure, Fault, split},
    store::{Acknowledgement, Delivery},
};

impl Inbox {
    pub(super) async fn start_scan(
        &self,
        id: &SubjectId,
        delivery: &Delivery,
        scan: &ScanRequest,
    ) -> Result<(), Fault> {
        if !self.config.current().serves(&id.repo) {
            return Err(Fault::broken("the repository is not in the server's --repo-allowlist"));
        }
        let tip = self.default_branch_tip(&self.store.subject(id).await?).await?;
        let roots = split(self.roots_to_scan(&tip, scan).await)?;
        let event = Acknowledgement::Event(delivery);
        self.store.with_subject(id, event, |tx| tx.start_scan(scan, &tip, roots.as_deref())).await
    }

    /// Returns the tip of the default branch, as the pull request that stands in for the drift monitor `subject`.
    pub(super) async fn default_branch_tip(&self, subject: &SubjectState) -> Result<PullRequest, Fault> {
        let mut pull =
            PullRequest { id: subject.id.clone(), ..self.fetcher.default_branch_of(&subject.id.repo).await? };
        if let Some(seen) = &subject.header.last_seen {
            pull.details = seen.details.clone();
        }
        Ok(pull)
    }

    async fn roots_to_scan(&self, tip: &PullRequest, scan: &ScanRequest) -> Result<Vec<Root>, Failure<Unplannable>> {
        let invocation = PlanScope::default().invoked_by(None);
        let trees = self.fetcher.fetch(tip).await?.trees(self.config.current().planning.checkout, &invocation).await?;
        let monitor = DriftMonitor::new(scan.environment.clone());
        let roots = trees.monitored_roots(&self.config.current(), &tip.id.repo, &monitor).map_err(Failure::User)?.named;
        let limit = self.config.current().planning.max_roots;
        if roots.len() > limit {
            return Err(Failure::User(Unplannable::TooManyRoots { found: roots.len(), limit }));
        }
        Ok(roots)
    }
}
