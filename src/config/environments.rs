//! The `environments` of a `repos.yaml` entry.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    num::NonZeroUsize,
    sync::Arc,
};

use globset::{Glob, GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    calendar::{FreezeEntry, WindowEntry},
    checks::{self, CheckEntries},
    drift::DriftEntry,
    guards::GuardEntry,
    quotable::Quotable,
    yaml::{LineError, Spanned},
};
use crate::domain::{
    base::{Approver, EnvName, InvalidName, RepoPath},
    rules::{
        ApplyTrigger, ApprovalCovers, ApprovalSettings, Calendar, EmergencySettings, Environment, EnvironmentMembers,
        Exclusive, ProcessMode, QueueSettings, StageCredentials,
    },
    terraform::Workspace,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentEntry {
    /// The name for `-e` and `after`.
    name: Spanned<EnvName>,
    /// Globs of its roots' directories. A root belongs here if any of the three lists matches.
    #[serde(default)]
    dirs: Vec<Spanned<String>>,
    /// Its roots' workspaces.
    #[serde(default)]
    workspaces: Vec<Workspace>,
    /// Globs of its projects' names.
    #[serde(default)]
    projects: Vec<Spanned<String>>,
    /// Always needs an approval, and takes no workflow from a pull request. Default: `true` for `prod`.
    protected: Option<Quotable<bool>>,
    /// How many people must approve. Default: 1, or as `apply_requirements` says.
    approvals: Option<Spanned<Quotable<usize>>>,
    /// The logins and `@org/team`s who may approve. Default: anyone with write access.
    #[serde(default)]
    #[schemars(with = "Vec<Approver>")]
    approvers: Vec<ListedApprover>,
    /// Whether an approval is for one plan, for later plans with the same changes too, or also for the follow-up plans
    /// of dependent roots. Default: `plan` if protected, else `changes`.
    approval_covers: Option<Spanned<ApprovalCovers>>,
    /// Applies on `/apply` (the default), on `/apply` after the merge, or by itself at the merge.
    #[serde(default)]
    apply: ApplyTrigger,
    /// The name of a queue that repositories share. Default: a queue of its own.
    resource_group: Option<Spanned<String>>,
    /// Which waiting apply goes next. Default: `oldest_first`.
    #[serde(default)]
    process_mode: ProcessMode,
    /// With `state`, only runs on the same state wait for each other. Default: `group`.
    #[serde(default)]
    exclusive: Exclusive,
    /// The environments where a change must be applied first.
    #[serde(default)]
    after: Vec<Spanned<EnvName>>,
    /// How many plans run at once. Default: no limit.
    parallel_plans: Option<Quotable<NonZeroUsize>>,
    /// The hours in which applies may start. Default: always.
    #[serde(default)]
    windows: Vec<Spanned<WindowEntry>>,
    /// The periods in which no apply starts.
    #[serde(default)]
    freezes: Vec<Spanned<FreezeEntry>>,
    /// Separate cloud roles and variables for plans and applies.
    #[serde(default)]
    credentials: StageCredentials,
    /// Checks of its roots, which override the repository's.
    #[serde(default)]
    checks: CheckEntries,
    /// Limits on one plan. Each guard has one limit.
    #[serde(default)]
    guards: Vec<Spanned<GuardEntry>>,
    /// Turns scans for drift on.
    drift: Option<DriftEntry>,
    /// Allows `/apply --emergency`.
    emergency: Option<Spanned<EmergencyEntry>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EmergencyEntry {
    /// The logins and teams who may give it.
    by: Vec<Approver>,
    /// The approvals that it needs. Default: 1.
    approvals: Option<Quotable<usize>>,
}

impl EmergencyEntry {
    fn resolve(&self) -> Result<EmergencySettings, String> {
        match (&self.by[..], self.approvals.map_or(1, Quotable::get)) {
            ([], _) => Err("emergency names nobody: list people or teams under by".to_owned()),
            (_, 0) => Err("an emergency still needs an approval: write 1 or more".to_owned()),
            (by, approvals) => Ok(EmergencySettings { by: by.to_vec(), approvals }),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct ListedApprover {
    approver: Approver,
    /// On GitLab `@sre` may be a top-level group, and the file does not say which forge it is for.
    may_be_several: bool,
}

impl ListedApprover {
    /// How many approvals `listed` can give, if it names only people.
    pub fn most_approvals(listed: &[Self]) -> Option<usize> {
        let only_people = !listed.is_empty() && listed.iter().all(|one| !one.may_be_several);
        only_people.then(|| listed.iter().map(|one| &one.approver).collect::<BTreeSet<_>>().len())
    }
}

impl fmt::Display for ListedApprover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.approver {
            Approver::Person(name) if self.may_be_several => write!(f, "@{name}"),
            approver => approver.fmt(f),
        }
    }
}

impl TryFrom<String> for ListedApprover {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        Ok(Self { may_be_several: text.contains(['@', '/']), approver: text.try_into()? })
    }
}

/// The first settings of each `resource_group` anywhere in the file, with their line. Later uses of the group must
/// agree.
#[derive(Default)]
pub struct Groups(BTreeMap<String, (ProcessMode, Exclusive, u64)>);

pub fn resolve(entries: &[EnvironmentEntry], groups: &mut Groups) -> Result<Vec<Arc<Environment>>, LineError> {
    let resolve = |(index, entry): (usize, &EnvironmentEntry)| {
        if entries[..index].iter().any(|earlier| earlier.name.value.is(&entry.name.value)) {
            return Err(LineError::at(
                &entry.name,
                format!("the environment {} is listed twice: merge the two", entry.name.value),
            ));
        }
        entry.check_after(entries)?;
        groups.check_consistent(entry)?;
        entry.resolve().map(Arc::new)
    };
    entries.iter().enumerate().map(resolve).collect()
}

impl Groups {
    fn check_consistent(&mut self, entry: &EnvironmentEntry) -> Result<(), LineError> {
        let Some(name) = &entry.resource_group else { return Ok(()) };
        let (mode, exclusive, line) =
            *self.0.entry(name.value.to_lowercase()).or_insert((entry.process_mode, entry.exclusive, name.line));
        if (mode, exclusive) == (entry.process_mode, entry.exclusive) {
            return Ok(());
        }
        let key = if mode == entry.process_mode { "exclusive" } else { "process_mode" };
        Err(LineError::at(
            name,
            format!("the group {} has another {key} on line {line}: give both the same", name.value),
        ))
    }
}

impl EnvironmentEntry {
    fn resolve(&self) -> Result<Environment, LineError> {
        let protected = self.protected.map_or(self.name.value.is_prod(), Quotable::get);
        Ok(Environment {
            name: self.name.value.clone(),
            members: EnvironmentMembers {
                dirs: globs(&self.dirs, dir_glob)?,
                workspaces: self.workspaces.clone(),
                projects: globs(&self.projects, project_glob)?,
            },
            protected,
            approval: self.approval(protected)?,
            trigger: self.apply,
            emergency: LineError::check_optional(&self.emergency, EmergencyEntry::resolve)?,
            credentials: self.credentials.clone(),
            checks: checks::resolve(&self.checks)?,
            guards: LineError::check_each(&self.guards, GuardEntry::resolve)?,
            drift: self.drift.as_ref().map(DriftEntry::resolve).transpose()?,
            queueing: QueueSettings {
                group: self.resource_group.as_ref().map(|name| name.value.to_lowercase()),
                mode: self.process_mode,
                exclusive: self.exclusive,
                parallel_plans: self.parallel_plans.map(Quotable::get).map(NonZeroUsize::get),
            },
            after: self.after.iter().map(|name| name.value.clone()).collect(),
            calendar: Calendar {
                windows: LineError::check_each(&self.windows, WindowEntry::resolve)?,
                freezes: LineError::check_each(&self.freezes, FreezeEntry::resolve)?,
            },
        })
    }

    fn approval(&self, protected: bool) -> Result<ApprovalSettings, LineError> {
        let mut approvers: Vec<_> = self.approvers.iter().map(|listed| listed.approver.clone()).collect();
        approvers.sort();
        approvers.dedup();
        let check = |count: &Quotable<usize>| match count.get() {
            0 if protected => {
                Err("a protected environment needs an approval: write 1 or more, or protected: false".to_owned())
            }
            count if ListedApprover::most_approvals(&self.approvers).is_some_and(|most| count > most) => Err(format!(
                "approvals is {count}, and approvers names only {}: name more, or ask for fewer",
                approvers.len()
            )),
            count => Ok(count),
        };
        let count = LineError::check_optional(&self.approvals, check)?;
        let check_covers = |covers: &ApprovalCovers| match covers {
            ApprovalCovers::Layers if protected => {
                Err("in a protected environment every plan is reviewed: write plan or changes, or protected: false"
                    .to_owned())
            }
            _ => Ok(*covers),
        };
        let covers = LineError::check_optional(&self.approval_covers, check_covers)?;
        Ok(ApprovalSettings { count, approvers, covers })
    }

    fn check_after(&self, all: &[Self]) -> Result<(), LineError> {
        let listed = |name: &EnvName| all.iter().find(|entry| entry.name.value.is(name));
        for first in &self.after {
            if listed(&first.value).is_none() && !first.value.is_well_known() {
                return Err(LineError::at(
                    first,
                    format!("after names {}, which is not listed: list it, or fix the name", first.value),
                ));
            }
            let mut reached = vec![&first.value];
            for next in 0.. {
                let Some(name) = reached.get(next) else { break };
                if name.is(&self.name.value) {
                    return Err(LineError::at(
                        first,
                        format!("after {} leads back to {name}: remove one of them", first.value),
                    ));
                }
                let further = listed(name).into_iter().flat_map(|entry| &entry.after).map(|name| &name.value);
                reached.extend(further.filter(|name| !reached.contains(name)).collect::<Vec<_>>());
            }
        }
        Ok(())
    }
}

fn dir_glob(pattern: &str) -> Result<Glob, String> {
    let path: RepoPath = pattern.replace('\\', "/").parse().map_err(|error: InvalidName| error.to_string())?;
    GlobBuilder::new(path.as_str())
        .literal_separator(true)
        .case_insensitive(true)
        .build()
        .map_err(|error| error.to_string())
}

/// A project's name may contain a slash, so here `*` matches slashes too.
fn project_glob(pattern: &str) -> Result<Glob, String> {
    GlobBuilder::new(pattern).case_insensitive(true).build().map_err(|error| error.to_string())
}

fn globs(patterns: &[Spanned<String>], glob: fn(&str) -> Result<Glob, String>) -> Result<GlobSet, LineError> {
    let globs = LineError::check_each(patterns, |text| glob(text))?;
    GlobSet::new(globs)
        .map_err(|error| LineError { line: patterns.first().map_or(1, |first| first.line), cause: error.to_string() })
}

#[cfg(test)]
mod tests {
    use crate::config::parse_repos;

    #[test]
    fn a_wrong_entry_is_refused_with_its_line_and_cause() {
        for (second, cause) in [
            ("{name: b, aprovals: 2}", "unknown field `aprovals`"),
            ("{name: b, process_mode: fifo}", "unknown variant `fifo`"),
            ("{name: b, apply: merged}", "unknown variant `merged`"),
            ("{name: Stage}", "listed twice"),
            ("{name: prod, approvals: 0}", "needs an approval"),
            ("{name: b, approvals: 2, approvers: [one, One]}", "approvals is 2, and approvers names only 1"),
            ("{name: b, approvers: [a//c]}", "is not a login or a team"),
            ("{name: b, resource_group: Shared, process_mode: newest_first}", "another process_mode on line 4"),
            ("{name: prod, approval_covers: layers}", "every plan is reviewed"),
            ("{name: b, emergency: {by: []}}", "emergency names nobody"),
            ("{name: b, emergency: {by: [one], approvals: 0}}", "still needs an approval"),
            ("{name: b, after: [stag]}", "after names stag"),
            ("{name: b, after: [b]}", "leads back to b"),
            ("{name: b, dirs: ['a/[b']}", "unclosed character class"),
            ("{name: b, dirs: ['../b']}", "not a path inside the repository"),
            ("{name: b, parallel_plans: 0}", "nonzero"),
            (
                "{name: b, windows: [{from: '09:00', to: '17:00', timezone: Mars/Olympus}]}",
                "Mars/Olympus is not a time zone",
            ),
            ("{name: b, windows: [{from: '9am', to: '17:00'}]}", "9am is not a time"),
            ("{name: b, windows: [{days: [someday], from: '09:00', to: '17:00'}]}", "someday is not a day"),
            ("{name: b, windows: [{from: '09:00', to: '9:00'}]}", "opens and closes at the same time"),
            ("{name: b, freezes: [{from: 2027-01-02, to: 2026-12-24}]}", "ends before it begins"),
            ("{name: b, freezes: [{from: 2026-12-24T19, to: 2026-12-24T18}]}", "ends before it begins"),
            ("{name: b, freezes: [{from: 24.12.2026, to: 2027-01-02}]}", "24.12.2026 is not a date"),
        ] {
            let file = format!(
                "repos:\n- id: /.*/\n  environments:\n  - {{name: staging, resource_group: shared}}\n  - {second}\n"
            );
            let error = parse_repos("repos.yaml", file.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("repos.yaml:5: ") && error.contains(cause), "{second}: {error}");
        }
    }

    #[test]
    fn gitlabs_names_for_the_modes_are_the_same_modes() {
        let file = "repos: [{id: /.*/, environments: [
            {name: a, resource_group: g, process_mode: newest_ready_first}, {name: b, resource_group: g, process_mode: \
                    newest_first},
            {name: c, resource_group: h, process_mode: unordered}, {name: d, resource_group: h}]}]";
        assert_eq!(
            parse_repos("repos.yaml", file.as_bytes()).unwrap().repos[0].environments.as_ref().unwrap().len(),
            4
        );
    }
}
