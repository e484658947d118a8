//! The result of a root's checks.

use crate::domain::{
    decide::SubjectTx,
    records::Claim,
    rules::{CheckProgress, CheckResult},
};

impl SubjectTx {
    pub fn finish_checks(&mut self, claim: &Claim, results: &[CheckResult]) {
        let run = &claim.run;
        let Some(target) = run.job.check_target() else { return };
        if !self.queue_tx.end_attempt(claim) {
            return;
        }
        self.queue_tx.report_checks(run.report, &run.root.id, target, CheckProgress::Done(results.to_vec()));
        if let Some(entry) = self.subject.entries.get_mut(&run.root.id) {
            let summaries = results.iter().map(|result| (result.name.clone(), result.summary.clone()));
            entry.checks.insert(target, CheckProgress::Done(summaries.collect()));
        }
        self.resync_if_work_is_due();
    }
}
