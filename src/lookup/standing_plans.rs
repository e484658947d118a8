//! Finds the plans that still stand after a push, because the push has changed nothing that they depend on.

use std::collections::{BTreeMap, BTreeSet};

use super::Freshness;
use crate::{
    domain::{
        decide::{AffectedRoots, UnchangedPlan, unchanged_plans},
        records::{RootLine, ShownPlan, SubjectState},
        terraform::{RootId, StateKey},
    },
    fault::Fault,
};

impl Freshness {
    pub async fn standing_plans(
        &self,
        subject: &SubjectState,
        roots: &AffectedRoots,
    ) -> Result<BTreeMap<RootId, ShownPlan>, Fault> {
        let repo = &subject.id.repo;
        let mut standing = BTreeSet::new();
        let mut reports = BTreeSet::new();
        for unchanged in unchanged_plans(subject, roots, &self.config.current()) {
            let UnchangedPlan { plan, report, planned_root, current_root } = unchanged;
            let Ok(engine) = self.engine_tools.engines.get(&current_root.setup.engine).await else { continue };
            let below: Vec<_> = current_root.below.iter().map(|lower| StateKey::of_unit(repo, &lower.dir)).collect();
            let lower_layer_written = self.store.last_write(&below).await?;
            let inputs = self.inputs(repo, plan, planned_root, current_root, &engine.version).await?;
            if unchanged.stands(&inputs, lower_layer_written) {
                standing.insert(&current_root.id);
                reports.insert(report);
            }
        }
        let mut plans = BTreeMap::new();
        for report in reports {
            for (root, line) in self.store.findings(report, None).await?.lines {
                if let RootLine::Planned(shown) = line
                    && standing.contains(&root)
                {
                    plans.insert(root, *shown);
                }
            }
        }
        Ok(plans)
    }
}
