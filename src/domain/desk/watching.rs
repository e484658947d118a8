//! Scans for drift: asking for them, and what their results lead to.

use std::collections::BTreeMap;

use super::Desk;
use crate::domain::{
    board::Effect,
    drift::{Drift, Issue, Scan, Watch},
    errand::{Errand, Topic},
    manifest::Pace,
    pull::PullRequest,
    queue::{Claim, Job},
    report::{Heading, Line, Unplannable, Withdrawal},
    root::{Root, RootId},
    state::StateHome,
};

/// What a scan has seen of one root.
#[derive(Clone, Debug)]
pub enum Sighting {
    Seen {
        state: Option<StateHome>,
        drift: Option<Drift>,
    },
    /// An apply has written the state since the default branch was read.
    Overtaken,
}

impl Desk {
    /// `tip` is the watch at the default branch's tip, and `roots` are all that the environment has there.
    pub fn start_scan(&mut self, scan: &Scan, tip: &PullRequest, roots: Result<&[Root], &Unplannable>) {
        // A plan that waits on the issue stays with the commit that it was asked for on.
        self.docket.cover.seen.get_or_insert_with(|| tip.clone());
        let watch = self.docket.cover.watch.get_or_insert_with(|| Watch::new(scan.environment.clone()));
        watch.obstacle = roots.err().cloned();
        watch.scanned = Some((tip.head.clone(), self.board.now));
        let Ok(roots) = roots else { return };

        let roots: Vec<_> = roots.iter().filter(|root| root.state != Some(StateHome::Checkout)).collect();
        let is_there = |id: &RootId| roots.iter().any(|root| root.id == *id);
        watch.roots = roots.len();
        watch.findings.retain(|(id, _)| is_there(id));
        watch.skipped.retain(is_there);
        let asked = roots.into_iter().filter(|root| scan.roots.is_empty() || scan.roots.contains(&root.id));
        let is_held = |root: &&Root| root.state_key().is_some_and(|state| self.board.queue.holds.contains_key(state));
        let (held, mut due): (Vec<_>, Vec<_>) = asked.partition(is_held);
        watch.skipped.extend(held.into_iter().map(|root| root.id.clone()));

        // A schedule that outruns its scans must not keep the last roots from ever having their turn.
        let waiting: Vec<_> =
            self.board.queue.runs_of(&tip.id).filter(|run| run.job == Job::Scan).map(|run| &run.root).collect();
        due.retain(|root| {
            !scan.roots.is_empty() || waiting.iter().all(|other| other.id != root.id || other.inputs != root.inputs)
        });
        if !due.is_empty() {
            self.board.withdraw(&tip.id, &Withdrawal::Replaced, |run| {
                run.job == Job::Scan && due.iter().any(|root| root.id == run.root.id)
            });
            let (request, report) =
                (self.new_request(tip, None, Pace::OneByOne), self.board.open_report(&tip.id, Heading::Scan));
            due.into_iter().for_each(|root| _ = self.enqueue(&request, report, root.clone(), Job::Scan));
        }
    }

    pub fn finish_scan(&mut self, claim: &Claim, sighting: &Sighting) {
        let (run, is_wanted) = (&claim.run, self.board.end_turn(claim));
        let Some(watch) = self.docket.cover.watch.as_mut().filter(|_| is_wanted) else { return };
        let is_held = |state: &Option<StateHome>| {
            state.as_ref().and_then(StateHome::key).is_some_and(|state| self.board.queue.holds.contains_key(state))
        };
        match sighting {
            Sighting::Seen { state: Some(StateHome::Checkout), .. } => watch.note(&run.root.id, None),
            Sighting::Seen { state, drift } if !is_held(state) => watch.note(&run.root.id, drift.clone()),
            _ => _ = watch.skipped.insert(run.root.id.clone()),
        }
        self.board.write(run.report, &run.root.id, Line::Scanned);
        if matches!(sighting, Sighting::Overtaken) {
            self.ask_for_scans(vec![run.root.clone()]);
        }
    }

    /// Records that the forge has `issue`, which tells of `told`. Others hear of that only if it is news.
    pub fn note_issue(&mut self, told: &Watch, issue: Option<Issue>) {
        let (Some(watch), Some(pull)) = (&mut self.docket.cover.watch, &mut self.docket.cover.seen) else { return };
        (watch.issue, watch.in_doubt) = (issue, false);
        pull.details.url = watch.issue.as_ref().map(|issue| issue.url.clone()).unwrap_or_default();
        pull.details.number = watch.issue.as_ref().map(|issue| issue.number);
        if std::mem::replace(&mut watch.told, told.gist()) != told.gist() {
            let watch = Box::new(Watch { issue: watch.issue.clone(), ..told.clone() });
            for subscription in
                self.board.policy.clone().subscriptions.iter().filter(|entry| entry.topic == Topic::Drift)
            {
                let errand = Errand::NotifyOfDrift {
                    target: subscription.target.clone(),
                    pull: pull.clone(),
                    watch: watch.clone(),
                };
                self.board.emit(Effect::Errand(Box::new(errand)));
            }
        }
        // What was planned or approved for one issue must not turn up on the next.
        if told.is_clear() && self.board.queue.runs_of(&self.docket.pull).all(|run| run.job == Job::Scan) {
            self.docket.entries.clear();
            self.docket.cover.approvals.clear();
            self.docket.cover.waivers.clear();
            self.docket.cover.pushes.clear();
        }
    }

    /// Has these roots scanned, where their environment is watched.
    pub(super) fn ask_for_scans(&mut self, roots: Vec<Root>) {
        let mut scans: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for root in roots {
            let own = self.docket.cover.watch.as_ref().map(|watch| watch.environment.clone());
            if let Some(environment) = own.or_else(|| self.rules(&root).watched_environment().cloned()) {
                scans.entry(environment).or_default().push(root.id);
            }
        }
        for (environment, roots) in scans {
            self.board.emit(Effect::Scan(self.docket.pull.repo.clone(), Scan { environment, roots }));
        }
    }

    /// A root that was mended, or turns out to need no mending, is looked at again.
    pub(super) fn confirm_mending(&mut self, root: &RootId) {
        if let Some(entry) =
            self.docket.entries.get(root).filter(|entry| self.docket.pull.is_a_watch() && entry.is_settled())
        {
            self.ask_for_scans(vec![entry.root.clone()]);
        }
    }
}
