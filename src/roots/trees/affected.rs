//! Finds the roots to plan for a pull request, an API request or a drift monitor.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{Trees, order::Order};
use crate::{
    domain::{
        base::Repo,
        command::{PlanScope, Selector},
        decide::AffectedRoots,
        pull::PullRequest,
        records::{DriftMonitor, RootEntry, SubjectState, Unplannable},
        rules::ServerConfig,
        terraform::{PlanArgs, Root, RootChange, RootCondition, RootId},
    },
    roots::{Diff, layers::Layers},
};

impl Trees {
    /// The roots that the pull request changes or deletes, those that it has applied to, and those that `scope` names.
    pub fn affected_roots(
        &self,
        config: &ServerConfig,
        pull: &PullRequest,
        subject: &SubjectState,
        scope: &PlanScope,
    ) -> Result<AffectedRoots, Unplannable> {
        let keeps_its_roots = pull.is_merged() && subject.is_current_for(pull);
        let mut changes = carried_roots(subject, keeps_its_roots);
        let diff = self.diff(config, &pull.id.repo);
        let changed = self.changed(&diff, config, &pull.id.repo);
        let unclaimed = diff.unclaimed(&self.planned, &changed);
        let possibly_unread = LazyCell::new(|| diff.possibly_unread(&self.planned));
        // Code or settings that no root reads may be what a mistyped project is meant for.
        let may_be_meant =
            self.mistyped.iter().filter(|id| diff.adds_project(id) || unclaimed.has_code_or_settings()).cloned();
        changes.extend(changed.into_iter().chain(may_be_meant).map(|id| (id, RootChange::Changed)));
        let named = self.planned.named_by(&scope.roots, &changes.keys().cloned().collect());
        changes.extend(named.iter().map(|id| (id.clone(), RootChange::Named)));

        let ids: BTreeSet<RootId> = changes.keys().cloned().collect();
        let known = self.known_states(Some(subject));
        let order = Order::of(self, &ids, &known);
        let deleted = self.deleted_roots(&diff, subject, keeps_its_roots, &scope.args);
        let present =
            changes.iter().filter(|(id, _)| deleted.iter().all(|root| root.id != **id)).filter_map(|(id, change)| {
                Some(Root {
                    change: *change,
                    below: order.below(id),
                    ..self.planned_root(id, &scope.args, config, &pull.id.repo)?
                })
            });
        let in_use = self.states_in_use(&deleted);
        let (moved, removed): (Vec<_>, Vec<_>) =
            deleted.iter().cloned().partition(|root| root.state_key().is_some_and(|state| in_use.contains_key(state)));
        let readers = order.affected_readers(subject, pull);
        let readers = readers.iter().filter(|id| !ids.contains(id)).filter_map(|id| {
            let root = self.planned_root(id, &PlanArgs::default(), config, &pull.id.repo)?;
            Some(Root { change: RootChange::ReadsChangedOutput, below: order.below_with(id, subject), ..root })
        });

        let mut roots = self.protect(present.chain(removed).chain(readers).collect(), config, &pull.id.repo)?;
        for root in &mut roots {
            root.readers = order.readers(root);
            if let RootCondition::IfWorkspaceExists { values, is_changed } = &mut root.condition {
                *is_changed = possibly_unread.contains(values);
            }
            // Whoever names a workspace means it, even if it does not exist yet. An edit is for a state that does.
            let is_meant = scope.roots.workspace.as_ref() == Some(&root.id.workspace) || scope.args.edit().is_some();
            if is_meant && root.condition.depends_on_the_backend() {
                root.condition = RootCondition::Always;
            }
        }
        let readers = roots
            .extract_if(.., |root| root.change == RootChange::ReadsChangedOutput && !ids.contains(&root.id))
            .collect();
        let (named, affected) = roots.into_iter().partition(|root| named.contains(&root.id));
        let only_when_asked =
            ids.iter().filter(|id| self.planned.projects.get(id).is_some_and(|project| !project.autoplan));
        Ok(AffectedRoots {
            affected,
            named,
            readers,
            behind_base: BTreeSet::new(),
            base_tip: Some(self.base_tip.clone()),
            moved: moved.into_iter().map(|root| root.id).collect(),
            cycles: self.cycles(&order.by_code, &ids),
            only_when_asked: only_when_asked.cloned().collect(),
            unclaimed,
            hooks: self.hooks,
            preferences: self.planned.atlantis_yaml.preferences.clone(),
        })
    }

    /// The roots that `asked` names, whether or not they have changed.
    pub fn named_roots(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        asked: &[Selector],
    ) -> Result<AffectedRoots, Unplannable> {
        self.as_named_roots(
            config,
            repo,
            asked.iter().flat_map(|asked| self.planned.named_by(asked, &BTreeSet::new())).collect(),
        )
    }

    fn as_named_roots(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        ids: BTreeSet<RootId>,
    ) -> Result<AffectedRoots, Unplannable> {
        let known = self.known_states(None);
        let order = Order::of(self, &ids, &known);
        let root = |id| {
            Some(Root {
                change: RootChange::Named,
                below: order.below(id),
                condition: self.condition_of(id),
                ..self.planned.root(id, &PlanArgs::default())?
            })
        };
        Ok(AffectedRoots {
            named: self.protect(ids.iter().filter_map(root).collect(), config, repo)?,
            cycles: self.cycles(&order.by_code, &ids),
            preferences: self.planned.atlantis_yaml.preferences.clone(),
            ..AffectedRoots::default()
        })
    }

    /// All the roots of the monitor's environment. The roots with drift count as affected.
    pub fn monitored_roots(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        monitor: &DriftMonitor,
    ) -> Result<AffectedRoots, Unplannable> {
        let all = self.as_named_roots(
            config,
            repo,
            self.planned.roots.iter().chain(self.workspace_roots()).cloned().collect(),
        )?;
        let own = all.named.into_iter().filter(|root| config.rules(repo, root).is_in(&monitor.environment));
        let (drifted, others): (Vec<_>, _) =
            own.partition(|root| monitor.findings.iter().any(|(id, _)| *id == root.id));
        let affected = drifted.into_iter().map(|root| Root { change: RootChange::Changed, ..root }).collect();
        Ok(AffectedRoots { affected, named: others, ..all })
    }

    /// The roots that the change affects, according to the planned tree's projects. For a root that is protected or
    /// waited for, the default branch's projects count too, so that a pull request cannot hide its change by editing the
    /// list.
    fn changed(&self, diff: &Diff<'_>, config: &ServerConfig, repo: &Repo) -> BTreeSet<RootId> {
        let planned = &*self.planned;
        let trusted = &*self.default_branch;
        let own: BTreeSet<_> = diff
            .candidates(planned)
            .into_iter()
            .chain(self.workspace_roots())
            .filter(|root| !diff.affecting(root, planned).is_empty())
            .cloned()
            .collect();
        let may_be_hidden = |root: &&RootId| {
            !own.contains(root)
                && !trusted.condition(root).depends_on_the_backend()
                && !planned.has_deleted(root, &trusted.condition(root))
                && (trusted.projects.contains_key(root)
                    || planned.projects.contains_key(root)
                    || !planned.roots.contains(root))
        };
        let protected = diff
            .candidates(trusted)
            .into_iter()
            .filter(may_be_hidden)
            .filter(|root| config.guards_against_unlisting(repo, &trusted.rules_root(root)));
        let protected = protected.filter(|root| !diff.affecting(root, trusted).is_empty());
        let mut changed: BTreeSet<_> =
            protected.flat_map(|root| planned.successors_of(root, trusted)).chain(own.iter().cloned()).collect();
        changed.extend(self.earlier_readers(&changed, diff, config, repo));
        changed
    }

    /// The roots whose `when_modified` leaves out a changed file that they read, and that one of the `changed` roots
    /// would carry past them into a later environment.
    fn earlier_readers(
        &self,
        changed: &BTreeSet<RootId>,
        diff: &Diff<'_>,
        config: &ServerConfig,
        repo: &Repo,
    ) -> Vec<RootId> {
        let rules = |root: &RootId| config.rules_of(repo, &self.planned.rules_root(root));
        let mut carried: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for root in changed {
            for earlier in rules(root).after() {
                carried.entry(earlier.key().to_owned()).or_default().extend(diff.inputs_of(root, &self.planned));
            }
        }
        let is_passed_by = |root: &&RootId| {
            let files = rules(root).environment().and_then(|name| carried.get(name.key()));
            files.is_some_and(|files| !files.is_disjoint(&diff.inputs_of(root, &self.planned)))
        };
        let left_out = diff.candidates(&self.planned).into_iter().filter(|root| !changed.contains(root));
        left_out.filter(is_passed_by).cloned().collect()
    }

    /// The dependency cycles that stop roots from being planned. A cycle that the base already has stops nothing as
    /// long as only one of its roots changes, since a single root needs no order.
    fn cycles(&self, layers: &Layers<'_>, ids: &BTreeSet<RootId>) -> BTreeMap<RootId, Vec<RootId>> {
        let matters = |(id, cycle): &(RootId, Vec<RootId>)| {
            let is_in_cycle = |other: &RootId| ids.contains(other) && layers.below(other).contains(id);
            layers.below(id).iter().any(is_in_cycle) || Layers::new(&self.before, ids).cycle(id).as_ref() != Some(cycle)
        };
        ids.iter().filter_map(|id| Some((id.clone(), layers.cycle(id)?))).filter(matters).collect()
    }
}

/// The roots that stay affected although the pull request may no longer change their files.
fn carried_roots(subject: &SubjectState, keeps_its_roots: bool) -> BTreeMap<RootId, RootChange> {
    let change = |entry: &RootEntry| match entry.root.change {
        RootChange::Named | RootChange::ReadsChangedOutput if entry.applied.is_none() => entry.root.change,
        _ => RootChange::Reverted,
    };
    let carried = subject.entries.values().filter(|entry| entry.outlasts_pushes() || keeps_its_roots);
    carried.map(|entry| (entry.root.id.clone(), change(entry))).collect()
}
