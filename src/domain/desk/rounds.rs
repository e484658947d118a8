//! Starting a round of plans, and what becomes of the comments of earlier ones.

use std::collections::{BTreeMap, BTreeSet};

use super::Desk;
use crate::domain::{
    args::PlanArgs,
    board::Effect,
    docket::{Entry, OnMerge, Standing},
    gate::Obstacle,
    ids::ReportId,
    names::Login,
    plan::LIFETIME,
    pull::PullRequest,
    queue::Job,
    report::{Heading, Line, Shown, Withdrawal},
    root::{Root, RootId},
};

/// A comment's table gets this many bytes. More roots than that go on in another comment.
const TABLE_BYTES: usize = 40_000;
/// What a row costs beside its root's name.
const ROW_BYTES: usize = 70;

impl Desk {
    pub(super) fn start_round(
        &mut self,
        pull: &PullRequest,
        by: Option<&Login>,
        args: &PlanArgs,
        roots: Vec<(Root, Option<Obstacle>)>,
    ) {
        self.start_round_keeping(pull, by, args, roots, BTreeMap::new());
    }

    pub(super) fn start_round_keeping(
        &mut self,
        pull: &PullRequest,
        by: Option<&Login>,
        args: &PlanArgs,
        roots: Vec<(Root, Option<Obstacle>)>,
        mut untouched: BTreeMap<RootId, Shown>,
    ) {
        let ids: BTreeSet<&RootId> = roots.iter().map(|(root, _)| &root.id).collect();
        self.board.withdraw(&pull.id, &Withdrawal::Replaced, |run| run.job != Job::Scan && ids.contains(&run.root.id));
        self.leave_rounds(&ids, &Withdrawal::Replaced);
        let request = self.new_request(pull, by, self.docket.cover.preferences.plans);
        let earlier = self.docket.cover.previous.iter().map(|(root, _)| root).filter(|_| by.is_none());
        let dropped = earlier.filter(|root| !self.docket.entries.contains_key(root)).cloned().collect();
        // A root that is named to resolve an unclaimed file must be on the docket when those are listed.
        for (root, _) in &roots {
            self.docket.entries.entry(root.id.clone()).or_insert_with(|| Entry::new(root.clone())).standing =
                Standing::Unplanned;
        }
        let reports = self.open_reports(
            &Heading::Plans { head: pull.head.clone(), dropped, part: None, unclaimed: self.docket.unclaimed().into() },
            roots.iter().map(|(root, _)| &root.id),
        );
        for ((root, obstacle), report) in roots.into_iter().zip(reports) {
            let kept = untouched.remove(&root.id).filter(|_| obstacle.is_none());
            let standing = match obstacle {
                None if kept.is_some() => Standing::Unplanned,
                None => Standing::Planning(self.enqueue(&request, report, root.clone(), Job::Plan(args.clone()))),
                Some(obstacle) => {
                    self.board.write(report, &root.id, Line::Unplannable(obstacle.clone()));
                    if let Obstacle::Cycle(cycle) = obstacle { Standing::InCycle(cycle) } else { Standing::Unplanned }
                }
            };
            let Some(entry) = self.docket.entries.get_mut(&root.id) else { continue };
            (entry.root, entry.standing) = (root.clone(), standing);
            entry.checks.clear();
            if let Standing::Planning(run) = entry.standing {
                entry.last_run = Some(run);
            }
            entry.round = Some(report);
            // Whoever plans by hand after the merge applies by hand too.
            if by.is_some() {
                entry.on_merge = OnMerge::No;
            }
            if let Some(earlier) = kept {
                self.show_again(&request, report, root, earlier);
            }
        }
        self.retire_rounds();
    }

    /// A comment that stays current for other roots must not go on showing the plans of these.
    pub(super) fn leave_rounds(&mut self, roots: &BTreeSet<&RootId>, why: &Withdrawal) {
        let (leaving, staying): (Vec<_>, Vec<_>) =
            self.docket.entries.values_mut().partition(|entry| roots.contains(&entry.root.id));
        let current: BTreeSet<_> = staying.iter().filter_map(|entry| entry.round).collect();
        for entry in leaving {
            // The comment with an older one may be forgotten.
            let is_recent = entry.plan().is_some_and(|plan| self.board.now.duration_since(plan.made_at) < LIFETIME);
            if let Some(round) = entry.round.take().filter(|round| is_recent && current.contains(round)) {
                self.board.write(round, &entry.root.id, Line::Withdrawn(why.clone()));
            }
            entry.last_plan = None;
        }
    }

    /// Folds the comments none of whose plans is a root's latest any more.
    pub(super) fn retire_rounds(&mut self) {
        let current: BTreeSet<_> = self.docket.entries.values().filter_map(|entry| entry.round).collect();
        for report in std::mem::replace(&mut self.docket.cover.rounds, current.clone()).difference(&current) {
            self.board.emit(Effect::Outdate(*report));
        }
    }

    /// Opens as few comments as can name all the roots, and tells which one each root is in.
    pub(super) fn open_reports<'a>(
        &mut self,
        heading: &Heading,
        roots: impl Iterator<Item = &'a RootId>,
    ) -> Vec<ReportId> {
        let mut used = 0;
        let part_of = |root: &RootId| {
            used += root.to_string().len() + ROW_BYTES;
            used / TABLE_BYTES
        };
        let parts: Vec<_> = roots.map(part_of).collect();
        let count = parts.chunk_by(usize::eq).count();
        let open = |(index, part): (usize, &[usize])| {
            vec![self.board.open_report(&self.docket.pull, heading.numbered(index + 1, count)); part.len()]
        };
        parts.chunk_by(usize::eq).enumerate().flat_map(open).collect()
    }
}
