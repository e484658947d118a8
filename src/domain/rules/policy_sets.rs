//! Atlantis's policy sets, and their owners' waivers.

use std::{collections::BTreeSet, sync::Arc};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{ApprovalCovers, Check, CheckMode, CheckName, CheckTool, Finding, ServerConfig, Severity};
use crate::domain::{
    base::{Approver, Digest, Login, PlanId, Repo, Sha},
    pull::{PullRequest, ReviewFacts},
    terraform::{ChangesDigest, Plan, RootId},
};

#[derive(Clone, Debug, Default)]
pub struct Policies {
    /// The value of `--enable-policy-checks`.
    pub enabled: bool,
    pub sets: Vec<Arc<PolicySet>>,
    /// The set that a custom policy check reports under, if the server lists no set.
    pub fallback_set: Option<Arc<PolicySet>>,
    pub conftest_version: Option<semver::Version>,
}

#[derive(Debug)]
pub struct PolicySet {
    pub name: String,
    pub path: String,
    pub users: Vec<Login>,
    /// Names of teams, as `repos.yaml` has them.
    pub teams: Vec<String>,
    pub waivers_needed: usize,
    pub prevent_self_approve: bool,
    /// The `policy_item_regex`, if waivers are sticky. A sticky waiver also covers later plans, as long as the regex
    /// finds no new item in their failures.
    pub sticky: Option<Regex>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiver {
    pub by: Login,
    pub root: RootId,
    pub set: String,
    pub plan: PlanId,
    pub head: Sha,
    pub fingerprint: ChangesDigest,
    pub items: Vec<Digest>,
}

impl PolicySet {
    pub fn as_check(self: Arc<Self>) -> Check {
        let name = CheckName::PolicySet(self.name.clone());
        Check {
            name,
            tool: CheckTool::PolicySet(self),
            mode: CheckMode::Block,
            threshold: Severity::Error,
            args: Vec::new(),
        }
    }

    pub fn owners(&self, config: &ServerConfig, repo: &Repo) -> Vec<Approver> {
        let (current, names) = (config.repo_names.current(repo), config.forge_of(repo).team_names);
        let team = |name: &String| Approver::Team(names.team(name, &current));
        self.users.iter().cloned().map(Approver::Person).chain(self.teams.iter().map(team)).collect()
    }

    pub fn may_be_waived_by(
        &self,
        login: &Login,
        pull: &PullRequest,
        config: &ServerConfig,
        review_facts: &ReviewFacts,
    ) -> bool {
        review_facts.is_listed_in(login, &self.owners(config, &pull.id.repo))
            && !(self.prevent_self_approve && *login == pull.author)
    }

    pub(super) fn items_in(&self, failures: &[&Finding]) -> Vec<Digest> {
        let Some(pattern) = &self.sticky else { return Vec::new() };
        // A failure in which the regex finds nothing counts as one item.
        let items = |failure: &&Finding| {
            if pattern.is_match(&failure.full_message) {
                pattern.find_iter(&failure.full_message).map(|item| Digest::of([item.as_str()])).collect()
            } else {
                vec![Digest::of([&failure.full_message])]
            }
        };
        failures.iter().flat_map(items).collect()
    }

    /// The owners whose waivers cover `plan`. `items` are the digests of the plan's failed items.
    pub fn waived_by<'a>(
        &self,
        waivers: &'a [Waiver],
        root: &RootId,
        plan: &Plan,
        covers: ApprovalCovers,
        items: &[Digest],
    ) -> BTreeSet<&'a Login> {
        let is_covered = |waiver: &&Waiver| {
            (waiver.plan == plan.id && waiver.head == plan.head)
                || (covers != ApprovalCovers::Plan && plan.fingerprint.matches(&waiver.fingerprint))
                || (self.sticky.is_some() && !items.is_empty() && items.iter().all(|item| waiver.items.contains(item)))
        };
        waivers
            .iter()
            .filter(|waiver| waiver.root == *root && waiver.set == self.name)
            .filter(is_covered)
            .map(|waiver| &waiver.by)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::{self, login, root_id};

    #[test]
    fn a_waiver_covers_later_plans_only_if_the_rules_allow_it() {
        let items = |names: &str| names.chars().map(|name| Digest::of([name.to_string()])).collect::<Vec<_>>();
        let (first, everything) = (samples::plan(1, "same"), Regex::new(".+").unwrap());
        let waiver = Waiver {
            by: login("owner"),
            root: root_id("app"),
            set: "s".into(),
            plan: first.id,
            head: first.head,
            fingerprint: first.fingerprint,
            items: items("ab"),
        };
        for (plan, covers, sticky, failures, is_covered) in [
            (samples::plan(1, "same"), ApprovalCovers::Plan, false, "", true),
            (Plan { head: samples::sha('b'), ..samples::plan(1, "") }, ApprovalCovers::Plan, false, "", false),
            (samples::plan(2, "same"), ApprovalCovers::Plan, false, "", false),
            (samples::plan(2, "same"), ApprovalCovers::Changes, false, "", true),
            (samples::plan(2, "other"), ApprovalCovers::Changes, false, "", false),
            (samples::plan(2, "other"), ApprovalCovers::Plan, true, "a", true),
            (samples::plan(2, "other"), ApprovalCovers::Plan, true, "ac", false),
        ] {
            let sticky = sticky.then(|| everything.clone());
            let set = PolicySet {
                name: "s".into(),
                path: String::new(),
                users: vec![],
                teams: vec![],
                waivers_needed: 1,
                prevent_self_approve: false,
                sticky,
            };
            let count = |root| {
                set.waived_by(std::slice::from_ref(&waiver), &root_id(root), &plan, covers, &items(failures)).len()
            };
            assert_eq!((count("app"), count("data")), (is_covered.into(), 0), "{:?} {covers:?} {failures}", plan.id);
        }
    }
}
