//! Finding the plans that a push has left as good as they were.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::freshness::freshness_inputs;
use crate::{
    app::App,
    domain::{
        decide::{AffectedRoots, UnchangedPlan, unchanged_plans},
        records::{RootLine, ShownPlan, SubjectState},
        terraform::{RootId, StateKey},
    },
    fault::Fault,
};

pub async fn plans(
    app: &App,
    subject: &SubjectState,
    survey: &AffectedRoots,
) -> Result<BTreeMap<RootId, ShownPlan>, Fault> {
    let (mut roots, mut rounds) = (BTreeSet::new(), BTreeSet::new());
    let repo = &subject.id.repo;
    for unchanged in unchanged_plans(subject, survey, &app.config, Timestamp::now()) {
        let UnchangedPlan { plan, report, planned_root, current_root } = unchanged;
        let Ok(engine) = app.engine_tools.engines.get(&current_root.setup.engine).await else { continue };
        let below: Vec<_> = current_root.below.iter().map(|lower| StateKey::of_unit(repo, &lower.dir)).collect();
        let lower_layer_written = app.store.last_write(&below).await?;
        let present = freshness_inputs(app, repo, plan, planned_root, current_root, &engine.version).await?;
        if unchanged.stands(&present, lower_layer_written) {
            roots.insert(&current_root.id);
            rounds.insert(report);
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
