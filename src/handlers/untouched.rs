//! Finding the plans that a push has left as good as they were.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::freshness::staleness;
use crate::{
    app::App,
    domain::{
        decide::{AffectedRoots, stands_after_push},
        pull::PullRequest,
        records::{RootLine, ShownPlan, SubjectState},
        terraform::{RootId, StateKey},
    },
    fault::Fault,
};

pub async fn plans(
    app: &App,
    subject: &SubjectState,
    pull: &PullRequest,
    survey: &AffectedRoots,
) -> Result<BTreeMap<RootId, ShownPlan>, Fault> {
    let (mut roots, mut rounds) = (BTreeSet::new(), BTreeSet::new());
    // A hook may count on each root's run.
    for root in survey.affected.iter().filter(|_| !app.config.for_repo(&pull.id.repo).has_hooks()) {
        let entry = subject.entries.get(&root.id).filter(|entry| stands_after_push(entry, root, Timestamp::now()));
        let Some((plan, round)) = entry.and_then(|entry| entry.plan().zip(entry.round)) else { continue };
        let Ok(engine) = app.toolbox.engines.get(&root.setup.engine).await else { continue };
        // It may read what a lower layer has made in ways that its code does not tell.
        let below: Vec<_> = root.below.iter().map(|lower| StateKey::of_unit(&pull.id.repo, &lower.dir)).collect();
        let is_overtaken = app.store.last_write(&below).await?.is_some_and(|written| written.0 > plan.id.0);
        if !is_overtaken && staleness(app, &pull.id.repo, plan, root, &engine.version).await?.is_none() {
            roots.insert(&root.id);
            rounds.insert(round);
        }
    }
    let mut untouched = BTreeMap::new();
    for round in rounds {
        for (root, line) in app.store.report(round, None).await?.lines {
            if let (true, RootLine::Planned(shown)) = (roots.contains(&root), line) {
                untouched.insert(root, *shown);
            }
        }
    }
    Ok(untouched)
}
