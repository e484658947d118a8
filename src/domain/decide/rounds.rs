//! Rounds. A round is the plans of one push or one `/plan`, with the comments that show them.

use std::collections::{BTreeMap, BTreeSet};

use super::SubjectTx;
use crate::domain::{
    base::{Login, ReportId},
    pull::{MAX_COMMENT_BYTES, PullRequest},
    records::{
        Effect, Job, Obstacle, OpenedComment, ReportHeading, RootLine, RootStatus, RunRequest, ShownPlan, Withdrawal,
    },
    terraform::{PlanArgs, Root, RootId},
};

/// A comment's table of roots may take this many bytes. Further roots go into another comment.
const TABLE_BYTES: usize = MAX_COMMENT_BYTES - 25_000;
/// The bytes that a row of the table takes beside its root's name.
const ROW_BYTES: usize = 70;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RoundCause<'a> {
    /// A push, an API request, or the apply of a lower layer.
    Automatic,
    /// This person's command.
    Command(&'a Login),
    Recheck,
}

/// The comment that shows a round.
#[derive(Clone, Copy)]
pub(super) enum RoundComment {
    New,
    /// The comment of the earlier head, all of whose plans stand.
    Renewed(OpenedComment),
    /// The comment that lists the round's roots as deferred.
    Listing(ReportId),
}

impl SubjectTx {
    pub(super) fn start_round(
        &mut self,
        pull: &PullRequest,
        cause: RoundCause<'_>,
        args: &PlanArgs,
        roots: Vec<(Root, Option<Obstacle>)>,
    ) {
        self.start_round_in(RoundComment::New, pull, cause, args, roots, BTreeMap::new());
    }

    pub(super) fn start_round_in(
        &mut self,
        comment: RoundComment,
        pull: &PullRequest,
        cause: RoundCause<'_>,
        args: &PlanArgs,
        roots: Vec<(Root, Option<Obstacle>)>,
        mut standing_plans: BTreeMap<RootId, ShownPlan>,
    ) {
        let ids: BTreeSet<&RootId> = roots.iter().map(|(root, _)| &root.id).collect();
        self.queue_tx
            .withdraw(&pull.id, &Withdrawal::Replaced, |run| run.job != Job::Scan && ids.contains(&run.root.id));
        self.remove_from_rounds(&ids, &Withdrawal::Replaced);
        let by = if let RoundCause::Command(by) = cause { Some(by) } else { None };
        let is_recheck = cause == RoundCause::Recheck;
        let request = RunRequest { is_recheck, ..self.new_request(pull, by, self.subject.header.preferences.plans) };
        let earlier = self.subject.header.previous_changes.iter().map(|(root, _)| root);
        let dropped = match cause {
            RoundCause::Automatic => earlier.filter(|root| !self.subject.entries.contains_key(root)).cloned().collect(),
            RoundCause::Command(_) | RoundCause::Recheck => Vec::new(),
        };
        // A root that is named to resolve an unclaimed file needs its entry before the unclaimed files are listed.
        for (root, _) in &roots {
            self.entry_for(root).status = RootStatus::Unplanned;
        }
        let heading = ReportHeading::Plans {
            head: pull.head.clone(),
            dropped,
            part: None,
            unclaimed: self.subject.unclaimed().into(),
            is_recheck,
        };
        let reports = self.reports_of_round(comment, heading, &roots);
        for ((root, obstacle), report) in roots.into_iter().zip(reports) {
            let kept = if obstacle.is_none() { standing_plans.remove(&root.id) } else { None };
            let status = match obstacle {
                None if kept.is_some() => RootStatus::Unplanned,
                None => RootStatus::Planning(self.enqueue(&request, report, root.clone(), Job::Plan(args.clone()))),
                Some(obstacle) => {
                    self.queue_tx.write_line(report, &root.id, RootLine::Unplannable(obstacle.clone()));
                    if let Obstacle::Cycle(cycle) = obstacle {
                        RootStatus::InCycle(cycle)
                    } else {
                        RootStatus::Unplanned
                    }
                }
            };
            let Some(entry) = self.subject.entries.get_mut(&root.id) else { continue };
            entry.root = root.clone();
            entry.status = status;
            entry.checks.clear();
            entry.plan_report = Some(report);

            if let Some(earlier) = kept {
                self.show_again(&request, report, root, earlier);
            }
        }
        self.mark_old_rounds_outdated();
    }

    /// Returns each root's comment. The last of them becomes the living comment.
    fn reports_of_round(
        &mut self,
        comment: RoundComment,
        heading: ReportHeading,
        roots: &[(Root, Option<Obstacle>)],
    ) -> Vec<ReportId> {
        match comment {
            RoundComment::Listing(report) => vec![report; roots.len()],
            RoundComment::Renewed(living) => {
                self.queue_tx.emit(Effect::SetHeading { report: living.report, heading });
                self.subject.header.living_comment = Some(living);
                vec![living.report; roots.len()]
            }
            RoundComment::New => {
                let reports = self.open_reports(&heading, roots.iter().map(|(root, _)| &root.id));
                if let Some(&report) = reports.last() {
                    self.subject.header.living_comment = Some(OpenedComment { report, at: self.queue_tx.now });
                }
                reports
            }
        }
    }

    /// Marks the plans of `roots` as withdrawn in the comments that stay current for other roots.
    pub(super) fn remove_from_rounds(&mut self, roots: &BTreeSet<&RootId>, why: &Withdrawal) {
        let (leaving, staying): (Vec<_>, Vec<_>) =
            self.subject.entries.values_mut().partition(|entry| roots.contains(&entry.root.id));
        let current: BTreeSet<_> = staying.iter().filter_map(|entry| entry.plan_report).collect();
        for entry in leaving {
            // The comment of an expired plan may already be deleted from the database.
            let is_recent = entry.plan().is_some_and(|plan| !plan.is_expired_at(self.queue_tx.now));
            if let Some(round) = entry.plan_report.take().filter(|round| is_recent && current.contains(round)) {
                if entry.plan().is_some_and(|plan| entry.first_shown(plan.id).is_some()) {
                    self.queue_tx.withdraw_shown_plan(round, &entry.root.id, why);
                } else {
                    self.queue_tx.write_line(round, &entry.root.id, RootLine::Withdrawn(why.clone()));
                }
            }
            entry.last_plan = None;
        }
    }

    /// Marks as outdated the comments that no longer show any root's latest plan.
    pub(super) fn mark_old_rounds_outdated(&mut self) {
        let current: BTreeSet<_> = self.subject.entries.values().filter_map(|entry| entry.plan_report).collect();
        for report in
            std::mem::replace(&mut self.subject.header.current_plan_reports, current.clone()).difference(&current)
        {
            self.queue_tx.emit(Effect::MarkOutdated(*report));
        }
    }

    /// Opens as few comments as can list all the roots, and returns each root's comment.
    pub(super) fn open_reports<'a>(
        &mut self,
        heading: &ReportHeading,
        roots: impl Iterator<Item = &'a RootId>,
    ) -> Vec<ReportId> {
        let mut used = 0;
        let part_of = |root: &RootId| {
            used += root.to_string().len() + ROW_BYTES;
            used / TABLE_BYTES
        };
        let parts: Vec<_> = roots.map(part_of).collect();
        let count = parts.chunk_by(usize::eq).count();
        if count > 0 {
            self.subject.header.apply_comment = None;
        }
        let open = |(index, part): (usize, &[usize])| {
            vec![self.queue_tx.open_report(&self.subject.id, heading.numbered(index + 1, count)); part.len()]
        };
        parts.chunk_by(usize::eq).enumerate().flat_map(open).collect()
    }
}
