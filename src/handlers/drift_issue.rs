//! Keeps a drift monitor's issue on the forge up to date.

use super::Outbox;
use crate::{
    domain::{
        base::{Digest, SubjectId},
        decide::SubjectTx,
        records::{DriftIssue, Job},
    },
    fault::Fault,
    forge::{IssueText, PostedIssue},
    render,
    store::Acknowledgement,
};

impl Outbox {
    /// Opens, edits or closes the issue, once no scan is under way.
    pub(super) async fn update_drift_issue(&self, id: &SubjectId) -> Result<(), Fault> {
        let (subject, queue) = self.store.snapshot(id).await?;
        let Some(monitor) = subject.kind().drift_monitor() else { return Ok(()) };
        if queue.runs_of(id).any(|run| run.job == Job::Scan) {
            return Ok(());
        }
        let forge = self.forges.of(&id.repo)?;
        let marker = format!("<!-- plangate:{} -->", id.number);
        let (title, body) = render::drift_issue(monitor, render::Spelling::new(&self.config.current(), &id.repo));
        let text = IssueText { title, body: format!("{marker}\n{body}"), is_open: !monitor.is_clear() };
        let text_digest = text.is_open.then(|| Digest::of([&text.title, &text.body]));
        if !monitor.in_doubt
            && text_digest.as_ref() == monitor.open_issue().and_then(|issue| issue.text_digest.as_ref())
            && monitor.notified == monitor.findings_digest()
        {
            return Ok(());
        }

        self.names.confirm(&id.repo).await?;
        // An earlier attempt may have opened the issue without getting the forge's answer.
        let unrecorded = if monitor.in_doubt { forge.find_issue(&id.repo, &marker).await? } else { None };
        let number = unrecorded.map(|issue| issue.number).or(monitor.open_issue().map(|issue| issue.number));
        let mut posted = match number {
            Some(number) => forge.edit_issue(&id.repo, number, &text).await?,
            None => None,
        };
        // A token that has lost its access for a moment gets the same answer as for a deleted issue.
        if posted.is_none()
            && let Some(number) = number
            && forge.find_issue(&id.repo, &marker).await?.is_some_and(|found| found.number == number)
        {
            return Err(Fault::broken("the forge lists the drift issue, but has not found it for an edit"));
        }
        if posted.is_none() && text.is_open {
            if !monitor.in_doubt {
                self.store.with_subject(id, Acknowledgement::None, mark_in_doubt).await?;
            }
            posted = Some(forge.open_issue(&id.repo, &text).await?);
        }
        let issue = posted.map(|PostedIssue { number, url, .. }| DriftIssue { number, url, text_digest });
        self.store.with_subject(id, Acknowledgement::None, |tx| tx.record_drift_issue(monitor, issue)).await
    }
}

fn mark_in_doubt(tx: &mut SubjectTx) {
    if let Some(monitor) = tx.subject.header.kind.drift_monitor_mut() {
        monitor.in_doubt = true;
    }
}
