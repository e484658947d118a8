//! Guards: an environment's limits on what one plan may do.

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::domain::terraform::{Action, Plan, address_suffixes};

#[derive(Clone, Debug)]
pub struct Guard {
    pub limit: GuardLimit,
    pub action: GuardAction,
}

#[derive(Clone, Debug)]
pub enum GuardLimit {
    /// Forbids destroying an address that matches, with or without its module prefixes.
    Destroying(Regex),
    Changes(usize),
    /// The largest allowed increase, in hundredths of the currency.
    MonthlyCost(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardAction {
    ExtraApprovals(usize),
    Refuse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub hundredths: i64,
    pub currency: String,
}

/// A guard that a plan has triggered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriggeredGuard {
    #[serde(rename = "breach")]
    pub violation: GuardViolation,
    #[serde(rename = "sanction")]
    pub action: GuardAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardViolation {
    Destroys(Vec<String>),
    Changes {
        found: usize,
        limit: usize,
    },
    Costs {
        found: Cost,
        limit: i64,
    },
    /// The engine gave no JSON for the plan, so the plan might do anything.
    Unreadable,
}

impl Guard {
    pub fn needs_cost(&self) -> bool {
        matches!(self.limit, GuardLimit::MonthlyCost(_))
    }

    /// A cost that is not known yet triggers no guard, because the gate waits for the cost anyway.
    pub fn check(&self, plan: &Plan, cost: Option<&Cost>) -> Option<TriggeredGuard> {
        if !plan.has_changes() {
            return None;
        }
        let violation = match &self.limit {
            GuardLimit::MonthlyCost(limit) => {
                GuardViolation::Costs { found: cost.filter(|cost| cost.hundredths > *limit)?.clone(), limit: *limit }
            }
            _ if !plan.has_json() => GuardViolation::Unreadable,
            GuardLimit::Destroying(pattern) => {
                let is_guarded = |address: &&String| address_suffixes(address).any(|rest| pattern.is_match(rest));
                let guarded: Vec<_> = plan.destroyed.iter().filter(is_guarded).cloned().collect();
                if guarded.is_empty() {
                    return None;
                }
                GuardViolation::Destroys(guarded)
            }
            GuardLimit::Changes(limit) => {
                let found = [Action::Add, Action::Change, Action::Replace, Action::Destroy]
                    .into_iter()
                    .map(|action| plan.counts().count(action))
                    .sum();
                if found <= *limit {
                    return None;
                }
                GuardViolation::Changes { found, limit: *limit }
            }
        };
        Some(TriggeredGuard { violation, action: self.action })
    }
}

/// The number of extra approvals that the strictest guard asks for. The numbers of several guards are not added.
pub fn extra_approvals(guards: &[TriggeredGuard]) -> usize {
    let extra = |guard: &TriggeredGuard| if let GuardAction::ExtraApprovals(count) = guard.action { count } else { 0 };
    guards.iter().map(extra).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{samples, terraform::ChangesDigest};

    #[test]
    fn a_pattern_finds_a_resource_in_any_module_and_instance() {
        let config = samples::config_of(
            "repos: [{id: /.*/, environments: [{name: dev, guards: [{destroy: ['aws_db_*', aws_vpc.main, \
             module.keep]}]}]}]",
        );
        let rules = config.rules_of(&samples::pull_id(1).repo, &samples::root_id("dev").into());
        for (address, is_guarded) in [
            ("aws_db_instance.a", true),
            (r#"module.a["x.y"].module.b[0].aws_db_instance.a"#, true),
            ("aws_vpc.main[0]", true),
            ("module.keep[1].null_resource.a", true),
            ("module.outer.module.keep.null_resource.a", true),
            ("aws_vpc.main2", false),
            ("module.keeper.null_resource.aws_db_a", false),
        ] {
            let plan = Plan { destroyed: vec![address.to_owned()], ..samples::plan(1, "") };
            assert_eq!(rules.guards()[0].check(&plan, None).is_some(), is_guarded, "{address}");
        }
        let unreadable = Plan { fingerprint: ChangesDigest::NoJson, ..samples::plan(1, "") };
        assert_eq!(rules.guards()[0].check(&unreadable, None).unwrap().violation, GuardViolation::Unreadable);
    }
}
