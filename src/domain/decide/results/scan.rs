//! The result of a scan for drift.

use crate::domain::{
    base::Serial,
    decide::SubjectTx,
    records::{Claim, Drift, RootLine, Run},
    terraform::{Root, StateLocation},
};

/// What a scan has seen of one root.
#[derive(Clone, Debug)]
pub enum ScanResult {
    Seen {
        state: Option<StateLocation>,
        drift: Option<Drift>,
    },
    /// The plan had no changes. The root is as the engine has reported it.
    Clean(Box<Root>),
    /// An apply has written the state since the default branch was read.
    Overtaken,
}

/// Whether an apply has written the state since the scan's code was read. The scan would take that apply for drift.
pub fn is_scan_overtaken(scan: &Run, state_written: Option<Serial>) -> bool {
    state_written.is_some_and(|written| written.0 > scan.request.id.0)
}

impl SubjectTx {
    pub fn finish_scan(&mut self, claim: &Claim, scan_result: &ScanResult) {
        let run = &claim.run;
        if !self.queue_tx.end_attempt(claim) {
            return;
        }
        let Some(monitor) = self.subject.header.kind.drift_monitor_mut() else { return };
        let is_held = |state: &Option<StateLocation>| {
            state
                .as_ref()
                .and_then(StateLocation::key)
                .is_some_and(|state| self.queue_tx.queue.holds.contains_key(state))
        };
        match scan_result {
            ScanResult::Clean(root) if !is_held(&root.state) => {
                monitor.record(&root.id, None);
                self.record_clean_plan(root, &run.request.head);
            }
            ScanResult::Seen { state: Some(StateLocation::Checkout), .. } => monitor.record(&run.root.id, None),
            ScanResult::Seen { state, drift } if !is_held(state) => monitor.record(&run.root.id, drift.clone()),
            _ => _ = monitor.skipped.insert(run.root.id.clone()),
        }
        self.queue_tx.write_line(run.report, &run.root.id, RootLine::Scanned);
        if matches!(scan_result, ScanResult::Overtaken) {
            self.request_scans(vec![run.root.clone()]);
        }
    }
}
