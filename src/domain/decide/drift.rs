//! Starting scans for drift, and recording what the drift issue says.

use std::collections::BTreeMap;

use super::SubjectTx;
use crate::domain::{
    base::SharedMap,
    pull::PullRequest,
    records::{
        BackgroundJob, DriftIssue, DriftMonitor, Effect, Job, ReportHeading, ScanRequest, SubjectKind, Unplannable,
        Withdrawal,
    },
    rules::NotificationTopic,
    terraform::{Concurrency, Root, RootId, StateLocation},
};

impl SubjectTx {
    /// Queues a scan of each root. `tip` is the default branch's tip, and `roots` are the environment's roots there.
    pub fn start_scan(&mut self, scan: &ScanRequest, tip: &PullRequest, roots: Result<&[Root], &Unplannable>) {
        // A plan that awaits approval on the issue keeps the commit that it was made for.
        self.subject.header.last_seen.get_or_insert_with(|| tip.clone());
        if self.subject.kind().drift_monitor().is_none() {
            self.subject.header.kind = SubjectKind::DriftMonitor(Box::new(DriftMonitor::new(scan.environment.clone())));
        }
        let Some(monitor) = self.subject.header.kind.drift_monitor_mut() else { return };
        monitor.unplannable = roots.err().cloned();
        monitor.scanned = Some((tip.head.clone(), self.queue_tx.now));
        let Ok(roots) = roots else { return };

        let roots: Vec<_> = roots.iter().filter(|root| root.state != Some(StateLocation::Checkout)).collect();
        let is_there = |id: &RootId| roots.iter().any(|root| root.id == *id);
        monitor.roots = roots.len();
        monitor.findings.retain(|(id, _)| is_there(id));
        monitor.skipped.retain(is_there);
        let asked = roots.into_iter().filter(|root| scan.roots.is_empty() || scan.roots.contains(&root.id));
        let is_held =
            |root: &&Root| root.state_key().is_some_and(|state| self.queue_tx.queue.holds.contains_key(state));
        let (held, mut due): (Vec<_>, Vec<_>) = asked.partition(is_held);
        monitor.skipped.extend(held.into_iter().map(|root| root.id.clone()));

        // Scans that still wait keep their place, or a frequent schedule would never reach the last roots.
        let waiting: Vec<_> =
            self.queue_tx.queue.runs_of(&tip.id).filter(|run| run.job == Job::Scan).map(|run| &run.root).collect();
        due.retain(|root| {
            !scan.roots.is_empty() || waiting.iter().all(|other| other.id != root.id || other.inputs != root.inputs)
        });
        if !due.is_empty() {
            self.queue_tx.withdraw(&tip.id, &Withdrawal::Replaced, |run| {
                run.job == Job::Scan && due.iter().any(|root| root.id == run.root.id)
            });
            let request = self.new_request(tip, None, Concurrency::Sequential);
            let report = self.queue_tx.open_report(&tip.id, ReportHeading::Scan);
            for root in due {
                self.enqueue(&request, report, root.clone(), Job::Scan);
            }
        }
    }

    /// Records that `issue` now shows the findings of `reported`, and queues notifications if those have changed.
    pub fn record_drift_issue(&mut self, reported: &DriftMonitor, issue: Option<DriftIssue>) {
        let (Some(monitor), Some(pull)) =
            (self.subject.header.kind.drift_monitor_mut(), &mut self.subject.header.last_seen)
        else {
            return;
        };
        monitor.issue = issue;
        monitor.in_doubt = false;
        pull.details.url = monitor.issue.as_ref().map(|issue| issue.url.clone()).unwrap_or_default();
        pull.details.number = monitor.issue.as_ref().map(|issue| issue.number);
        if std::mem::replace(&mut monitor.notified, reported.findings_digest()) != reported.findings_digest() {
            let monitor = Box::new(DriftMonitor { issue: monitor.issue.clone(), ..reported.clone() });
            for subscription in self
                .queue_tx
                .config
                .clone()
                .subscriptions
                .iter()
                .filter(|entry| entry.topic == NotificationTopic::Drift)
            {
                let job = BackgroundJob::NotifyOfDrift {
                    target: subscription.target.clone(),
                    pull: pull.clone(),
                    monitor: monitor.clone(),
                };
                self.queue_tx.emit(Effect::BackgroundJob(Box::new(job)));
            }
        }
        // Plans and approvals of a closed issue must not carry over to the next issue.
        if reported.is_clear() && self.queue_tx.queue.runs_of(&self.subject.id).all(|run| run.job == Job::Scan) {
            self.subject.entries = SharedMap::default();
            self.subject.header.approvals.clear();
            self.subject.header.waivers.clear();
            self.subject.header.pushes.clear();
        }
    }

    /// Asks for a scan of each of these roots whose environment has `drift`.
    pub(super) fn request_scans(&mut self, roots: Vec<Root>) {
        let mut scans: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for root in roots {
            let own = self.subject.kind().drift_monitor().map(|monitor| monitor.environment.clone());
            if let Some(environment) = own.or_else(|| self.rules(&root).drift_environment().cloned()) {
                scans.entry(environment).or_default().push(root.id);
            }
        }
        for (environment, roots) in scans {
            self.queue_tx.emit(Effect::RequestScan(self.subject.id.repo.clone(), ScanRequest { environment, roots }));
        }
    }

    /// Scans a root again once a command on the drift issue has applied it or planned it clean, to update the issue.
    pub(super) fn rescan_if_done(&mut self, root: &RootId) {
        if self.subject.kind().drift_monitor().is_some()
            && let Some(entry) = self.subject.entries.get(root)
            && entry.is_done()
        {
            self.request_scans(vec![entry.root.clone()]);
        }
    }
}
