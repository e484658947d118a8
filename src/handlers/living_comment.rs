//! Keeps the top of a subject's latest plan comment up to date. It is worked out from the subject at each sync, so no
//! decision can forget it.

use jiff::{SignedDuration, Timestamp};

use super::Outbox;
use crate::{
    domain::{
        base::ReportId,
        decide::Progress,
        records::{Queue, Run, SubjectState},
    },
    fault::Fault,
    render::{self, Spelling},
};

/// While more is about to change, an edit waits this long, so that quick steps cost one write together.
const DELAY_WHILE_BUSY: SignedDuration = SignedDuration::from_secs(15);

impl Outbox {
    /// `not_due` are the reports that have changed and are to be sent later. Returns whether any report has changed.
    pub(super) async fn update_progress(
        &self,
        subject: &SubjectState,
        queue: &Queue,
        not_due: &[ReportId],
        now: Timestamp,
    ) -> Result<bool, Fault> {
        let is_busy =
            queue.runs_of(&subject.id).any(Run::is_under_way) || self.store.next_event(&subject.id).await?.is_some();
        let at = if is_busy { now.saturating_add(DELAY_WHILE_BUSY).unwrap_or(now) } else { now };
        let (living, stored) = (subject.living_report(), self.store.progress(&subject.id).await?);

        let mut changes: Vec<_> =
            stored.iter().filter(|(report, _)| Some(*report) != living).map(|(report, _)| (*report, None)).collect();
        // Progress looks at every root, so a busy round works it out only when its comment is sent.
        if let Some(report) = living.filter(|report| !(is_busy && not_due.contains(report))) {
            let config = self.config.current();
            let progress = Progress::of(subject, queue, &config, now);
            let text = progress.map(|progress| render::progress(&progress, Spelling::new(&config, &subject.id.repo)));
            let known = stored.iter().find(|(own, _)| *own == report).map(|(_, text)| text);
            if known != text.as_ref() || not_due.contains(&report) {
                changes.push((report, text));
            }
        }
        for (report, text) in &changes {
            self.store.set_progress(*report, text.as_deref(), at).await?;
        }
        Ok(!changes.is_empty())
    }
}
