//! Guards: an environment's limits on what one plan may do.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::plan::{Action, Plan, ever_shorter};

#[derive(Clone, Debug)]
pub struct Guard {
    pub limit: Limit,
    pub sanction: Sanction,
}

#[derive(Clone, Debug)]
pub enum Limit {
    /// On an address, with its modules or without.
    Destroying(Regex),
    Changes(usize),
    /// In hundredths.
    MonthlyCost(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sanction {
    ExtraApprovals(usize),
    Refuse,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub hundredths: i64,
    pub currency: String,
}

/// A guard that a plan has set off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub breach: Breach,
    pub sanction: Sanction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breach {
    Destroys(Vec<String>),
    Changes {
        found: usize,
        limit: usize,
    },
    Costs {
        found: Cost,
        limit: i64,
    },
    /// The engine gives no JSON, so it may do anything.
    Unreadable,
}

impl Guard {
    pub fn needs_a_price(&self) -> bool {
        matches!(self.limit, Limit::MonthlyCost(_))
    }

    /// A cost that is not known yet sets off nothing. The gate waits for it.
    pub fn alarm(&self, plan: &Plan, cost: Option<&Cost>) -> Option<Alarm> {
        let tally = plan.tally.as_ref()?;
        let breach = match &self.limit {
            Limit::MonthlyCost(limit) => {
                Breach::Costs { found: cost.filter(|cost| cost.hundredths > *limit)?.clone(), limit: *limit }
            }
            _ if plan.fingerprint.is_none() => Breach::Unreadable,
            Limit::Destroying(pattern) => {
                let is_guarded = |address: &&String| ever_shorter(address).any(|rest| pattern.is_match(rest));
                Some(plan.destroyed.iter().filter(is_guarded).cloned().collect::<Vec<_>>())
                    .filter(|found| !found.is_empty())
                    .map(Breach::Destroys)?
            }
            Limit::Changes(limit) => {
                let found = [Action::Add, Action::Change, Action::Replace, Action::Destroy]
                    .into_iter()
                    .map(|action| tally.count(action))
                    .sum();
                (found > *limit).then_some(Breach::Changes { found, limit: *limit })?
            }
        };
        Some(Alarm { breach, sanction: self.sanction })
    }
}

/// The strictest guard decides. They do not add up.
pub fn extra_approvals(alarms: &[Alarm]) -> usize {
    let extra = |alarm: &Alarm| if let Sanction::ExtraApprovals(count) = alarm.sanction { count } else { 0 };
    alarms.iter().map(extra).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples;

    #[test]
    fn a_pattern_finds_a_resource_in_any_module_and_instance() {
        let policy = samples::policy_of(
            "repos: [{id: /.*/, environments: [{name: dev, guards: [{destroy: ['aws_db_*', aws_vpc.main, \
             module.keep]}]}]}]",
        );
        let rules = policy.rules_of(&samples::pull_id(1).repo, &samples::root_id("dev").into());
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
            assert_eq!(rules.guards()[0].alarm(&plan, None).is_some(), is_guarded, "{address}");
        }
        let unreadable = Plan { fingerprint: None, ..samples::plan(1, "") };
        assert_eq!(rules.guards()[0].alarm(&unreadable, None).unwrap().breach, Breach::Unreadable);
    }
}
