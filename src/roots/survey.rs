//! From the trees of a pull request to the roots that it should plan.

use std::collections::BTreeSet;

use super::Index;
use crate::domain::{command::Scope, desk::Survey, docket::Docket, pull::PullRequest, root::RootId};

pub struct Trees {
    pub before: Index,
    pub after: Index,
    /// After the merge, the base's tip is planned in place of `after`.
    pub merged_since: Option<Index>,
}

impl Trees {
    pub fn survey(&self, pull: &PullRequest, docket: &Docket, scope: &Scope) -> Survey {
        let planned = self.merged_since.as_ref().unwrap_or(&self.after);
        let mut affected: BTreeSet<RootId> = self.after.affected_since(&self.before).into_keys().collect();
        let keeps_its_roots = pull.is_merged() && docket.describes(pull);
        let carried = docket.entries.values().filter(|entry| entry.applied.is_some() || keeps_its_roots);
        affected.extend(carried.map(|entry| entry.root.id.clone()));
        let named = planned.named_by(&scope.roots, &affected);
        let roots = |ids: BTreeSet<RootId>| ids.iter().filter_map(|id| planned.root(id, &scope.args)).collect();
        Survey { named: roots(named), affected: roots(affected) }
    }
}
