//! Finds the roots to plan for a pull request, an API request or a drift monitor.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use super::Trees;
use crate::{
    domain::{
        base::Repo,
        command::{PlanScope, Selector},
        decide::AffectedRoots,
        pull::PullRequest,
        records::{DriftMonitor, SubjectState, Unplannable},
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
        let carried = subject.entries.values().filter(|entry| entry.applied.is_some() || keeps_its_roots);
        let mut changes: BTreeMap<RootId, RootChange> =
            carried.map(|entry| (entry.root.id.clone(), RootChange::Reverted)).collect();
        let diff = Diff::between(&self.before, &self.after, config.for_repo(&pull.id.repo).file());
        let changed = self.changed(&diff, config, &pull.id.repo);
        let unclaimed = diff.unclaimed(&self.planned, &changed);
        let possibly_unread = LazyCell::new(|| diff.possibly_unread(&self.planned));
        // Code or settings that no root reads may be what a mistyped project is meant for.
        let may_be_meant =
            self.mistyped.iter().filter(|id| diff.adds_project(id) || unclaimed.has_code_or_settings()).cloned();
        changes.extend(changed.into_iter().chain(may_be_meant).map(|id| (id, RootChange::Changed)));
        let named = self.planned.named_by(&scope.roots, &changes.keys().cloned().collect());
        changes.extend(named.into_iter().map(|id| (id, RootChange::Named)));

        let ids: BTreeSet<RootId> = changes.keys().cloned().collect();
        let layers = Layers::new(&self.planned, &ids);
        let deleted = self.deleted_roots(&diff, subject, keeps_its_roots, &scope.args);
        let present =
            changes.iter().filter(|(id, _)| deleted.iter().all(|root| root.id != **id)).filter_map(|(id, change)| {
                Some(Root {
                    change: *change,
                    below: layers.below(id),
                    ..self.planned_root(id, &scope.args, config, &pull.id.repo)?
                })
            });
        let move_targets = self.move_targets(&deleted);
        let (moved, removed): (Vec<_>, Vec<_>) = deleted
            .iter()
            .cloned()
            .partition(|root| root.state_key().is_some_and(|state| move_targets.has_writer(state)));
        let mut roots = self.protect(present.chain(removed).collect(), config, &pull.id.repo)?;
        let readers = self.planned.readers();
        for root in &mut roots {
            root.readers = root.state_key().and_then(|state| readers.get(state)).cloned().unwrap_or_default();
            if let RootCondition::IfWorkspaceExists { values, is_changed } = &mut root.condition {
                *is_changed = possibly_unread.contains(values);
            }
            // Whoever names a workspace means it, even if it does not exist yet. An edit is for a state that does.
            let is_meant = scope.roots.workspace.as_ref() == Some(&root.id.workspace) || scope.args.edit().is_some();
            if is_meant && root.condition.depends_on_the_backend() {
                root.condition = RootCondition::Always;
            }
        }
        let (named, affected) = roots.into_iter().partition(|root| root.change == RootChange::Named);
        let only_when_asked =
            ids.iter().filter(|id| self.planned.projects.get(id).is_some_and(|project| !project.autoplan));
        Ok(AffectedRoots {
            affected,
            named,
            moved: moved.into_iter().map(|root| root.id).collect(),
            cycles: self.cycles(&layers, &ids),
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
        let layers = Layers::new(&self.planned, &ids);
        let root = |id| {
            Some(Root {
                change: RootChange::Named,
                below: layers.below(id),
                ..self.planned.root(id, &PlanArgs::default())?
            })
        };
        Ok(AffectedRoots {
            named: self.protect(ids.iter().filter_map(root).collect(), config, repo)?,
            cycles: self.cycles(&layers, &ids),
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
        let all = self.as_named_roots(config, repo, self.planned.roots.clone())?;
        let own = all.named.into_iter().filter(|root| config.rules(repo, root).is_in(&monitor.environment));
        let (drifted, others): (Vec<_>, _) =
            own.partition(|root| monitor.findings.iter().any(|(id, _)| *id == root.id));
        let affected = drifted.into_iter().map(|root| Root { change: RootChange::Changed, ..root }).collect();
        Ok(AffectedRoots { affected, named: others, ..all })
    }

    /// The roots that the change affects, according to the planned tree's projects. For a protected root the default
    /// branch's projects count too, so that a pull request cannot hide its change by editing the list.
    fn changed(&self, diff: &Diff<'_>, config: &ServerConfig, repo: &Repo) -> BTreeSet<RootId> {
        let planned = &*self.planned;
        let trusted = &*self.default_branch;
        let own: BTreeSet<_> =
            planned.roots.iter().filter(|root| !diff.affecting(root, planned).is_empty()).cloned().collect();
        let may_be_hidden = |root: &&RootId| {
            !own.contains(root)
                && !trusted.condition(root).depends_on_the_backend()
                && !planned.has_deleted(root, &trusted.condition(root))
                && (trusted.projects.contains_key(root)
                    || planned.projects.contains_key(root)
                    || !planned.roots.contains(root))
        };
        let protected = trusted
            .roots
            .iter()
            .filter(may_be_hidden)
            .filter(|root| config.rules_of(repo, &trusted.rules_root(root)).is_protected());
        let protected = protected.filter(|root| !diff.affecting(root, trusted).is_empty());
        protected.flat_map(|root| planned.successors_of(root, trusted)).chain(own.iter().cloned()).collect()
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
