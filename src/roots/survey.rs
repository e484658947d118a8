//! From the trees of a pull request to the roots that it should plan.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Index, Protected, Snapshot, changes::Diff, layers::Layers};
use crate::domain::{
    base::{Digest, Repo},
    command::{PlanScope, Selector},
    decide::AffectedRoots,
    pull::PullRequest,
    records::{DriftMonitor, NotStarted, SubjectState, Unplannable},
    rules::ServerConfig,
    terraform::{
        HookResult, InputScope, PlanArgs, Project, Root, RootChange, RootCondition, RootId, RootSetup, StateLocation,
        Workflow, Workspace,
    },
};

pub struct Trees {
    /// Without the pull request's change, and with it.
    pub before: Snapshot,
    pub after: Snapshot,
    /// `after`, or the base's tip once the pull request is merged.
    pub planned: Snapshot,
    pub default_branch: Snapshot,
    /// Then `before` is the default branch too, as it once was.
    pub base_is_default: bool,
    pub hooks: HookResult,
    /// The listed projects whose directory does not exist and never did.
    pub mistyped: BTreeSet<RootId>,
}

impl Trees {
    pub fn survey(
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
        let not_surely_read = LazyCell::new(|| diff.not_surely_read(&self.planned));
        // Code or settings that no root reads may be what a mistyped project is meant for.
        let may_be_meant =
            self.mistyped.iter().filter(|id| diff.adds_project(id) || unclaimed.has_code_or_settings()).cloned();
        changes.extend(changed.into_iter().chain(may_be_meant).map(|id| (id, RootChange::Changed)));
        let named = self.planned.named_by(&scope.roots, &changes.keys().cloned().collect());
        changes.extend(named.into_iter().map(|id| (id, RootChange::Named)));

        let ids: BTreeSet<RootId> = changes.keys().cloned().collect();
        let layers = Layers::new(&self.planned, &ids);
        let gone: Vec<_> = self.gone(&diff, subject, keeps_its_roots, &scope.args).collect();
        let present =
            changes.iter().filter(|(id, _)| gone.iter().all(|root| root.id != **id)).filter_map(|(id, change)| {
                Some(Root {
                    change: *change,
                    below: layers.below(id),
                    ..self.planned_root(id, &scope.args, config, &pull.id.repo)?
                })
            });
        let heirs = self.heirs(&gone);
        let (moved, removed): (Vec<_>, Vec<_>) =
            gone.iter().cloned().partition(|root| root.state_key().is_some_and(|state| heirs.has_writer(state)));
        let mut roots = self.governed(present.chain(removed).collect(), config, &pull.id.repo)?;
        let readers = self.planned.readers();
        for root in &mut roots {
            root.readers = root.state_key().and_then(|state| readers.get(state)).cloned().unwrap_or_default();
            if let RootCondition::IfWorkspaceExists { values, is_changed } = &mut root.condition {
                *is_changed = not_surely_read.contains(values);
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

    /// The roots that `asked` names, whatever has changed.
    pub fn survey_named(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        asked: &[Selector],
    ) -> Result<AffectedRoots, Unplannable> {
        self.survey_of(
            config,
            repo,
            asked.iter().flat_map(|asked| self.planned.named_by(asked, &BTreeSet::new())).collect(),
        )
    }

    fn survey_of(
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
            named: self.governed(ids.iter().filter_map(root).collect(), config, repo)?,
            cycles: self.cycles(&layers, &ids),
            preferences: self.planned.atlantis_yaml.preferences.clone(),
            ..AffectedRoots::default()
        })
    }

    /// All the roots of one environment. Those with drift count as affected.
    pub fn survey_watched(
        &self,
        config: &ServerConfig,
        repo: &Repo,
        monitor: &DriftMonitor,
    ) -> Result<AffectedRoots, Unplannable> {
        let mut survey = self.survey_of(config, repo, self.planned.roots.clone())?;
        let own = survey.named.into_iter().filter(|root| config.rules(repo, root).is_in(&monitor.environment));
        let (drifted, others): (Vec<_>, _) =
            own.partition(|root| monitor.findings.iter().any(|(id, _)| *id == root.id));
        (survey.affected, survey.named) =
            (drifted.into_iter().map(|root| Root { change: RootChange::Changed, ..root }).collect(), others);
        Ok(survey)
    }

    /// By the planned tree's projects. A pull request cannot hide a protected root from its change by editing those.
    fn changed(&self, diff: &Diff<'_>, config: &ServerConfig, repo: &Repo) -> BTreeSet<RootId> {
        let (planned, trusted) = (&*self.planned, &*self.default_branch);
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
        let guarded = trusted
            .roots
            .iter()
            .filter(may_be_hidden)
            .filter(|root| config.rules_of(repo, &trusted.rules_root(root)).is_protected());
        let guarded = guarded.filter(|root| !diff.affecting(root, trusted).is_empty());
        guarded.flat_map(|root| planned.successors_of(root, trusted)).chain(own.iter().cloned()).collect()
    }

    fn governed(&self, roots: Vec<Root>, config: &ServerConfig, repo: &Repo) -> Result<Vec<Root>, Unplannable> {
        let protected = Protected::find(&self.guardians(), config, repo, roots.iter().map(|root| &root.id.workspace));
        roots.into_iter().map(|root| self.with_trusted_recipe(protected.govern(root), config, repo)).collect()
    }

    /// A protected project is still one where the pull request takes it off the list and keeps its code.
    fn planned_root(&self, id: &RootId, args: &PlanArgs, config: &ServerConfig, repo: &Repo) -> Option<Root> {
        if self.mistyped.contains(id) {
            // Its plan fails, and says which directory is missing.
            return Some(self.planned.describe(id, args));
        }
        let is_struck_off = || {
            let is_guarded = self.default_branch.projects.contains_key(id)
                && config.rules_of(repo, &self.default_branch.rules_root(id)).is_protected();
            is_guarded && self.planned.successors_of(id, &self.default_branch).contains(id)
        };
        let root = self.planned.root(id, args);
        let mut root = root.or_else(|| is_struck_off().then(|| self.planned.root_listed_or_not(id, args))?)?;
        // The state still has what the unit took from a dependency that it gives up, and the plan will print that.
        let former = self.before.unit(id).into_iter().flat_map(|unit| &unit.dependency_units);
        let given_up =
            former.filter(|dir| !root.dependency_units.contains(dir) && self.planned.roots_in(dir).next().is_some());
        let given_up: Vec<_> = given_up.cloned().collect();
        root.dependency_units.extend(given_up);
        Some(root)
    }

    /// A protected root's workflow comes from the default branch or the server. The recipe then counts as an input.
    fn with_trusted_recipe(&self, mut root: Root, config: &ServerConfig, repo: &Repo) -> Result<Root, Unplannable> {
        let is_trusted_as_it_is = root.change == RootChange::Removed && self.base_is_default;
        if config.rules(repo, &root).is_protected() && !is_trusted_as_it_is {
            let listed = self.default_branch.projects_in(&root.id.dir);
            let siblings: Vec<_> = listed.filter(|project| project.id.workspace == root.id.workspace).collect();
            let own_workflow = root.setup.workflow.clone();
            root.setup.workflow = self.trusted_workflow(&root, &siblings)?;
            root.setup.own_workflow = None;
            if root.setup.workflow != own_workflow {
                // The code was evaluated with the pull request's workflow, and the trusted one may name other files.
                let named = self.default_branch.inputs(&root.id).among(&self.planned.tree);
                root.inputs = Digest::of([root.inputs.as_str(), self.planned.digest_of(named).as_str()]);
                (root.input_scope, root.plain_backend) = (InputScope::Open, None);
            }
            root.requirements = siblings.iter().fold(root.requirements, |all, project| all.and(&project.requirements));
        }
        if config.policies.enabled {
            self.trust_policing(&mut root);
        }
        if root.change != RootChange::Removed {
            // That depends on the command, since an apply can have hooks of its own.
            let setup = RootSetup { needs_hooks: false, ..root.setup.clone() };
            root.inputs = Digest::of([root.inputs.as_str(), &serde_json::to_string(&setup).unwrap_or_default()]);
        }
        Ok(root)
    }

    /// Whether and how policies judge a root is as the default branch has it. A new project gets the server's way.
    fn trust_policing(&self, root: &mut Root) {
        // A project that has only been given another name is still judged.
        let recipes =
            self.default_branch.in_place_of(&root.id).into_iter().map(|id| self.default_branch.configured_recipe(&id));
        let strictness = |setup: &RootSetup| {
            (setup.policy_check.is_on != Some(false), setup.policy_check.is_on, setup.policy_check.is_custom)
        };
        let trusted = recipes.max_by_key(strictness).unwrap_or_else(|| self.default_branch.atlantis_yaml.setup.clone());
        let is_the_servers = root.setup.own_workflow.is_none() && !self.default_branch.has_dir_of(&root.id);
        root.setup.policy_check = trusted.policy_check;
        if !is_the_servers && root.setup.workflow.policy_check != trusted.workflow.policy_check {
            Arc::make_mut(&mut root.setup.workflow).policy_check = trusted.workflow.policy_check.clone();
        }
    }

    /// `siblings` are the default branch's projects in the root's directory and workspace.
    fn trusted_workflow(&self, root: &Root, siblings: &[&Project]) -> Result<Arc<Workflow>, Unplannable> {
        let same = siblings.iter().find(|project| project.id == root.id);
        let unlisted: Vec<_> =
            siblings.iter().filter(|project| !self.planned.projects.contains_key(&project.id)).collect();
        match (same, &unlisted[..], &root.setup.own_workflow) {
            // The second has only been given another name.
            (Some(project), ..) | (None, &[project], _) => Ok(project.setup.workflow.clone()),
            (None, _, None) => Ok(root.setup.workflow.clone()),
            (None, _, Some(name)) => self
                .default_branch
                .atlantis_yaml
                .workflows
                .get(name)
                .cloned()
                .ok_or_else(|| Unplannable::UnreviewedWorkflow { root: root.id.clone(), workflow: name.clone() }),
        }
    }

    /// The root of a plan as it would be planned now.
    pub fn renew(&self, root: &Root, args: &PlanArgs, config: &ServerConfig, repo: &Repo) -> Result<Root, NotStarted> {
        let now = match root.change {
            RootChange::Removed => {
                let has_heir =
                    root.state_key().is_some_and(|state| self.heirs(std::slice::from_ref(root)).has_writer(state));
                if has_heir || !self.planned.has_deleted(&root.id, &root.condition) {
                    return Err(NotStarted::RootIsBack);
                }
                root.clone()
            }
            _ => {
                // Without its files, such a root would be planned with no backend and no values.
                if matches!(root.condition, RootCondition::WhileFilesExist(_)) && !self.planned.roots.contains(&root.id)
                {
                    return Err(NotStarted::RootGone);
                }
                let now = self.planned_root(&root.id, args, config, repo).ok_or(NotStarted::RootGone)?;
                let Root { change, state, readers, below, order, requirements, condition, .. } = root.clone();
                Root { change, state, readers, below, order, requirements, condition, ..now }
            }
        };
        let now = Protected::find(&self.guardians(), config, repo, [&root.id.workspace]).govern(now);
        self.with_trusted_recipe(now, config, repo).map_err(NotStarted::Unplannable)
    }

    /// A pull request that moves a protected root does not end its protection by being merged.
    fn guardians(&self) -> Vec<&Index> {
        let before = (!Arc::ptr_eq(&self.before.index, &self.default_branch.index)).then_some(&*self.before);
        [&*self.default_branch].into_iter().chain(before).collect()
    }

    /// The planned roots, also in the workspaces of those that are `gone`.
    fn heirs(&self, gone: &[Root]) -> Layers<'_> {
        let workspaces: BTreeSet<_> = gone.iter().map(|root| &root.id.workspace).collect();
        let in_workspace = |name: &Workspace| {
            self.planned.roots.iter().map(|root| RootId { workspace: name.clone(), ..root.clone() }).collect::<Vec<_>>()
        };
        Layers::new(&self.planned, &workspaces.into_iter().flat_map(in_workspace).collect())
    }

    /// The roots with a state that the pull request deletes, each with the code that last made its resources.
    fn gone(
        &self,
        diff: &Diff<'_>,
        subject: &SubjectState,
        keeps_its_roots: bool,
        args: &PlanArgs,
    ) -> impl Iterator<Item = Root> {
        let deleted = diff.deleted();
        let layers = (!deleted.is_empty()).then(|| Layers::new(&self.before, &deleted));
        let from_the_base = deleted
            .iter()
            .filter_map(|id| Some(Root { below: layers.as_ref()?.below(id), ..self.before.root(id, args)? }));
        let applied = subject
            .entries
            .values()
            .filter_map(|entry| Some(Root { source: entry.applied.clone()?, ..entry.root.clone() }));
        let known = subject
            .entries
            .values()
            .filter(|entry| keeps_its_roots && entry.root.change == RootChange::Removed)
            .map(|entry| entry.root.clone());
        let is_gone = |root: &Root| {
            self.planned.has_deleted(&root.id, &root.condition) && root.state != Some(StateLocation::Checkout)
        };
        let gone: BTreeMap<_, _> =
            from_the_base.chain(known).chain(applied).filter(is_gone).map(|root| (root.id.clone(), root)).collect();
        gone.into_values().map(|root| Root { change: RootChange::Removed, ..root })
    }

    /// A cycle that the base has already stops nothing as long as only one of its roots changes: one needs no order.
    fn cycles(&self, layers: &Layers<'_>, ids: &BTreeSet<RootId>) -> BTreeMap<RootId, Vec<RootId>> {
        let matters = |(id, cycle): &(RootId, Vec<RootId>)| {
            let on_the_way_round = |other: &RootId| ids.contains(other) && layers.below(other).contains(id);
            layers.below(id).iter().any(on_the_way_round)
                || Layers::new(&self.before, ids).cycle(id).as_ref() != Some(cycle)
        };
        ids.iter().filter_map(|id| Some((id.clone(), layers.cycle(id)?))).filter(matters).collect()
    }
}
